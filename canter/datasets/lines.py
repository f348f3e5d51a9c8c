"""Reads RLlib's JSON lines as sample batches: mappings from a column's name to its values."""

import base64
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import lz4.frame
import numpy as np
import pydantic_core

from canter.common.errors import CanterError
from canter.common.inert_pickle import is_inert_anywhere, read_inert, values_of
from canter.datasets.memory import MEMORY_PER_CHARACTER, MemoryBudget, TooLargeError
from canter.datasets.parts import Part

OUR_START = '{"type":"SampleBatch","infos":[{"canter":'


class Batch:
    """One sample batch. A packed column is unpacked only when it is asked for."""

    def __init__(self, columns: dict[str, Any], budget: MemoryBudget, layout: str = "") -> None:
        """`layout` is that of nested values, where the file's format settles it."""
        self._columns, self._budget, self.layout = columns, budget, layout

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise CanterError(f"it has no column '{name}'")
        value = self._columns[name]
        return unpack(name, value, self._budget) if isinstance(value, str) else value

    def least_size(self) -> int:
        """A lower bound on the bytes that its steps take in memory, whatever the env's dtypes are."""
        return sum(_least_size(self[name]) for name in ("obs", "actions", "rewards") if name in self)

    @property
    def infos(self) -> list[dict[str, Any]]:
        """The steps' infos. Packed ones may hold any object, so they are never unpacked."""
        infos = self._columns.get("infos")
        return [info if isinstance(info, dict) else {} for info in infos] if isinstance(infos, list) else []


class Line(NamedTuple):
    place: str  # for messages
    batch: Batch
    characters: int
    stored: int  # the bytes that it takes in its file, compressed or not


def batches_in(part: Part, budget: MemoryBudget, note: Callable[[str], None]) -> Iterator[Line]:
    with part.open_text() as (text, tell):
        position = 0
        for number, line in enumerate(iter(lambda: text.readline(budget.longest_line), ""), 1):
            place = f"{part}, line {number}"
            if len(line) == budget.longest_line:
                raise budget.too_large(f"{place}, which is one batch,", len(line) * MEMORY_PER_CHARACTER)
            # Files that were joined have a byte order mark at each start.
            if not (stripped := line.removeprefix("\ufeff").strip()):
                continue
            try:
                content = pydantic_core.from_json(stripped)
            except ValueError as error:
                is_cut_off = not line.endswith("\n") and str(error).startswith("EOF")
                if is_cut_off and OUR_START.startswith(stripped[: len(OUR_START)]):
                    cause = "from a recording that was killed or is going on"
                    note(f"{place} is half an episode, {cause}. It is left out.")
                    return
                problem = str(error).replace("line 1 column", "column")
                raise CanterError(
                    f"{place} is not valid JSON: {problem}. Each line must be one whole sample batch."
                ) from None
            with errors_at(place):
                batch = Batch(_columns_of(content), budget)
            before, position = position, tell()
            yield Line(place, batch, len(line), position - before)


@contextlib.contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Prefix any `CanterError` with the place in the data where it arose."""
    try:
        yield
    except CanterError as error:
        raise CanterError(f"{place}: {str(error).rstrip('.')}.") from None


def _columns_of(content: Any) -> dict[str, Any]:
    match content:
        case {"type": "SampleBatch"}:
            return dict(content)
        case {"type": "MultiAgentBatch", "policy_batches": dict(policies)} if len(policies) > 1:
            raise CanterError(f"it holds the steps of several policies ({', '.join(policies)}), and Canter learns one")
        case {"type": "MultiAgentBatch", "policy_batches": dict(policies)} if policies:
            (only,) = policies.values()
            if isinstance(only, dict):
                return only
    raise CanterError('it is not a sample batch, which is an object with "type": "SampleBatch" and columns')


def _least_size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_least_size, value.values()))
    if isinstance(value, list | tuple):
        is_row = value and isinstance(value[0], int | float)
        return len(value) * _least_size(value[0]) if is_row else sum(map(_least_size, value))
    return np.size(value) * (4 if np.asarray(value).dtype.kind == "f" else 1)


def unpack(name: str, text: str, budget: MemoryBudget) -> Any:
    try:
        packed = base64.b64decode(text, validate=True)
        # It takes three times its size: as bytes, as an array, and as the copy that is kept.
        budget.check_size(name, 3 * (lz4.frame.get_frame_info(packed)["content_size"] or len(packed)))
        value = values_of(read_inert(lz4.frame.decompress(packed)))
    except TooLargeError:
        raise
    except Exception as error:  # unpickling can raise nearly anything
        raise CanterError(f"{name} is text, and no packed column ({error})") from None
    if is_inert_anywhere(value):
        raise CanterError(f"{name} is a pickle of more than NumPy arrays of numbers. Opening it could run code")
    return value

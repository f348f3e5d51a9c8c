"""Reads RLlib's JSON lines as sample batches: mappings from a column's name to its values."""

import base64
import codecs
import contextlib
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import lz4.frame
import pydantic_core

from canter.errors import CanterError
from canter.runs.inert_pickle import is_inert_anywhere, read_inert, values_of

SUFFIXES = (".json", ".jsonl", ".zip")
OUR_FIRST_BYTES = b'{"type":"SampleBatch","infos":[{"canter":'


class Batch:
    """Only the columns that are asked for are unpacked."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self._columns = columns

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise CanterError(f"it has no column '{name}'")
        value = self._columns[name]
        return _unpack(name, value) if isinstance(value, str) else value

    @property
    def infos(self) -> list[dict[str, Any]]:
        """Packed ones may hold any object, and are left alone."""
        infos = self._columns.get("infos")
        return [info if isinstance(info, dict) else {} for info in infos] if isinstance(infos, list) else []


def batches_in(file: Path, note: Callable[[str], None]) -> Iterator[tuple[str, Batch]]:
    """Each with its place, for messages."""
    try:
        if file.suffix.lower() != ".zip":
            with file.open("rb") as lines:
                yield from _batches(str(file), lines, note)
            return
        with zipfile.ZipFile(file) as archive:
            members = [Path(name) for name in archive.namelist() if name.lower().endswith(SUFFIXES[:2])]
            for member in sorted(member for member in members if not member.name.startswith(".")):
                with archive.open(member.as_posix()) as packed_lines:
                    yield from _batches(f"{file} ({member})", packed_lines, note)
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise CanterError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}.") from None


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    try:
        yield
    except CanterError as error:
        raise CanterError(f"{place}: {str(error).rstrip('.')}.") from None


def _batches(name: str, lines: Iterable[bytes], note: Callable[[str], None]) -> Iterator[tuple[str, Batch]]:
    for number, line in enumerate(lines, 1):
        if not (text := line.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        place = f"{name}, line {number}"
        try:
            content = pydantic_core.from_json(text)
        except ValueError as error:
            is_cut_off = not line.endswith(b"\n") and str(error).startswith("EOF")
            if is_cut_off and OUR_FIRST_BYTES.startswith(text[: len(OUR_FIRST_BYTES)]):
                note(f"{place} is half an episode, from a recording that was killed or is going on. It is left out.")
                return
            problem = str(error).replace("line 1 column", "column")
            raise CanterError(f"{place} is no JSON: {problem}. Each line must be one whole sample batch.") from None
        with naming(place):
            batch = Batch(_columns_of(content))
        yield place, batch


def _columns_of(content: Any) -> dict[str, Any]:
    match content:
        case {"type": "SampleBatch"}:
            return dict(content)
        case {"type": "MultiAgentBatch", "policy_batches": dict(policies)} if len(policies) > 1:
            raise CanterError(f"it holds the steps of several policies ({', '.join(policies)}), and Canter learns one")
        case {"type": "MultiAgentBatch", "policy_batches": dict(policies)} if policies:
            return _columns_of(
                isinstance(only := next(iter(policies.values())), dict) and only | {"type": "SampleBatch"}
            )
    raise CanterError('it is no sample batch, which is an object with "type": "SampleBatch" and columns')


def _unpack(name: str, text: str) -> Any:
    try:
        value = values_of(read_inert(lz4.frame.decompress(base64.b64decode(text, validate=True))))
    except Exception as error:  # unpickling can raise nearly anything
        raise CanterError(f"{name} is text, and no packed column ({error})") from None
    if is_inert_anywhere(value):
        raise CanterError(f"{name} is a pickle of more than NumPy arrays of numbers. Opening it could run code")
    return value

"""Reads RLlib's Parquet files as sample batches. A row is a piece of an episode in msgpack, or else one step."""

import contextlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from canter.common.errors import CanterError
from canter.common.extras import import_if_present, missing_extra
from canter.datasets.lines import Batch, Line, errors_at, unpack
from canter.datasets.memory import MemoryBudget
from canter.datasets.parts import Part

EPISODE_COLUMN = "item"
STEP_COLUMNS = ("eps_id", "obs", "actions", "rewards", "new_obs", "terminateds", "truncateds", "dones", "t")
BYTES_PER_BATCH = 2**20
WRITE_FOLDER = re.compile(r"(run-\d+)-\d+")  # RLlib makes one for each write of each worker
Row = dict[str, Any]


def batches_in(part: Part, budget: MemoryBudget, first_row: int = 0) -> Iterator[Line]:
    """Yield the batches from `first_row` on."""
    start, bytes_per_row = first_row, part.size / max(_count_rows(part), 1)
    for rows in _rows_in(part, budget, first_row):
        has_episodes = EPISODE_COLUMN in rows[0]
        for chosen in [[row] for row in rows] if has_episodes else [rows]:
            end = start + len(chosen)
            place = f"{part}, row {end}" if len(chosen) == 1 else f"{part}, rows {start + 1} to {end}"
            with errors_at(place):
                columns = _episode_columns(chosen[0][EPISODE_COLUMN]) if has_episodes else _step_columns(rows, budget)
            stored = math.ceil(bytes_per_row * (end if start == first_row else len(chosen)))
            yield Line(place, Batch(columns, budget, layout="by_step"), stored, stored)
            start = end


def repeated_rows(parts: Sequence[Part], budget: MemoryBudget) -> dict[Part, int]:
    """Count the rows at the start of each file that an earlier file has too.

    Without `output_max_rows_per_file`, each write of an RLlib worker begins with all the rows of its last one.
    """
    repeated: dict[Part, int] = {}
    last_writes: dict[PurePath, list[Part]] = {}
    for folder, files in itertools.groupby(parts, lambda part: part.name.parent):
        if name := WRITE_FOLDER.fullmatch(folder.name):
            write, worker = list(files), folder.with_name(name[1])
            earlier, last_writes[worker] = last_writes.get(worker, []), write
            count = sum(map(_count_rows, earlier))
            if count and all(_row_at(earlier, at, budget) == _row_at(write, at, budget) for at in (0, count - 1)):
                for part in write:
                    repeated[part] = min(count, _count_rows(part))
                    count -= repeated[part]
    return repeated


def _row_at(parts: Sequence[Part], index: int, budget: MemoryBudget) -> str | None:
    for part in parts:
        if index < (count := _count_rows(part)):
            return repr(next(_rows_in(part, budget, index))[0])
        index -= count
    return None


def _count_rows(part: Part) -> int:
    with _opened(part) as file:
        return int(file.metadata.num_rows)


def _rows_in(part: Part, budget: MemoryBudget, first_row: int) -> Iterator[list[Row]]:
    with _opened(part) as file:
        names = [name for name in (EPISODE_COLUMN, *STEP_COLUMNS) if name in file.schema_arrow.names]
        if not names:
            raise CanterError(f"{part} has neither RLlib's episodes nor its columns, such as obs and actions.")
        sizes = [file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups)]
        budget.check_size(f"a row group of {part}", max(sizes, default=0))
        rows_per_batch = max(BYTES_PER_BATCH * file.metadata.num_rows // max(sum(sizes), 1), 1)
        for batch in file.iter_batches(rows_per_batch, columns=names):
            kept, first_row = batch.slice(min(first_row, len(batch))), max(first_row - len(batch), 0)
            if len(kept):
                columns = [_values(kept[name], kept.schema.field(name)) for name in names]
                yield [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


@contextlib.contextmanager
def _opened(part: Part) -> Iterator[Any]:
    arrow, parquet = _import("pyarrow"), _import("pyarrow.parquet")
    with part.open() as (content, _):
        try:
            yield parquet.ParquetFile(content)
        except arrow.ArrowException as error:
            raise CanterError(f"cannot read {part} as Parquet: {str(error).rstrip('.')}.") from None


def _values(column: Any, field: Any) -> list[Any]:
    """Ray stores an array as a flat list, with its shape beside it. One of its own types would unpickle."""
    shape, metadata = getattr(column.type, "shape", None), field.metadata or {}
    if metadata.get(b"ARROW:extension:name", b"").startswith(b"ray.data.arrow_tensor"):
        with contextlib.suppress(KeyError, ValueError):
            shape = json.loads(metadata[b"ARROW:extension:metadata"])
    values: list[Any] = getattr(column, "storage", column).to_pylist()
    with contextlib.suppress(TypeError, ValueError):  # the check against the env's spaces then says what is wrong
        return values if shape is None else list(np.reshape(values, (len(values), *shape)))
    return values


def _step_columns(rows: list[Row], budget: MemoryBudget) -> dict[str, Any]:
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for name in columns.keys() & {"obs", "actions", "new_obs"}:
        columns[name] = [unpack(name, each, budget) if isinstance(each, str) else each for each in columns[name]]
    return columns


def _episode_columns(packed: bytes) -> dict[str, Any]:
    """Read the state of a `SingleAgentEpisode`. A piece that continues an episode starts with steps to look back on."""
    try:
        state = _import("msgpack").unpackb(packed, object_hook=_as_array, strict_map_key=False)
        observations, actions, rewards = (
            state[name]["data"][state[name]["lookback"] :] for name in ("observations", "actions", "rewards")
        )
        is_last = np.arange(len(rewards)) == len(rewards) - 1
        return {
            "obs": observations[:-1],
            "new_obs": observations[1:],
            "actions": actions,
            "rewards": rewards,
            "terminateds": is_last & bool(state["is_terminated"]),
            "truncateds": is_last & bool(state["is_truncated"]),
            "eps_id": [state["id_"]] * len(rewards),
            "t": state["t_started"] + np.arange(len(rewards)),
        }
    except (LookupError, TypeError, ValueError) as error:
        raise CanterError(f"it is not one agent's episode as RLlib packs it ({error!r})") from None


def _as_array(fields: dict[Any, Any]) -> Any:
    """Decode msgpack-numpy's arrays of numbers. Its own decoder would unpickle those of objects."""
    if b"nd" not in fields or fields.get(b"kind"):
        return fields
    return np.frombuffer(fields[b"data"], fields[b"type"]).reshape(fields.get(b"shape", ()))


def _import(name: str) -> Any:
    if (module := import_if_present(name)) is None:
        raise missing_extra("a Parquet file", "parquet")
    return module

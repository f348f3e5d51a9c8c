"""Stores a resume checkpoint's replay buffer as an npz of its filled rows, never holding it in memory twice."""

import pickle
from pathlib import Path
from typing import IO, Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from canter.common.files import atomic_write
from canter.common.inert_pickle import read_inert, values_of
from canter.common.reading import Archive, reading
from canter.runs.replay_buffer import COLUMNS, HER_COLUMNS, SKILL_COLUMNS

CHUNK = 2**24


def estimated_file_size(buffer: ReplayBuffer) -> int:
    return sum(array.nbytes for array in _arrays(buffer).values())


def write_buffer(path: Path, buffer: ReplayBuffer) -> None:
    arrays = _arrays(buffer) | {f"numbers/{name}": np.array(value) for name, value in _numbers(buffer).items()}
    if (infos := _infos(buffer)) is not None:  # dicts of whatever the env put in them
        arrays["infos"] = np.frombuffer(pickle.dumps(infos.tolist()), np.uint8)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_buffer(path: Path, buffer: ReplayBuffer) -> None:
    """Fill `buffer`, which must be new and of the saved buffer's class and size."""
    with reading(path), Archive(path) as archive:

        def load(name: str) -> np.ndarray:
            return np.load(archive.nested(f"{name}.npy"), allow_pickle=False)

        for name in _numbers(buffer):
            setattr(buffer, name, load(f"numbers/{name}").item())
        for name, array in _arrays(buffer).items():
            with archive.open(f"{name}.npy") as member:
                _read_into(array, member)
        if (infos := _infos(buffer)) is not None:
            infos.flat[:] = [values_of(info) for row in read_inert(load("infos").tobytes()) for info in row]


def _arrays(buffer: ReplayBuffer) -> dict[str, np.ndarray]:
    """Return views of the filled part of all the buffer's arrays, including those of a user's subclass."""
    arrays = {}
    for name, value in vars(buffer).items():
        has_rows = name in (*COLUMNS, *HER_COLUMNS, *SKILL_COLUMNS) and not name.startswith("_")
        for key, array in value.items() if isinstance(value, dict) else [("", value)]:
            if isinstance(array, np.ndarray) and array.dtype != object:
                # optimize_memory_usage keeps the next observation in one more row.
                arrays[f"arrays/{name}/{key}".rstrip("/")] = array[: buffer.size() + 1] if has_rows else array
    return arrays


def _numbers(buffer: ReplayBuffer) -> dict[str, Any]:
    return {name: value for name, value in vars(buffer).items() if isinstance(value, int | float | np.number)}


def _infos(buffer: Any) -> np.ndarray | None:
    return buffer.infos[: buffer.size()] if getattr(buffer, "copy_info_dict", False) else None


def _read_into(array: np.ndarray, member: IO[bytes]) -> None:
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    # Format 2 kept scalars without an axis, and integers in the env's dtype.
    if array.shape not in (shape, (*shape, 1)) or dtype.kind not in "biuf":
        raise ValueError(f"{member.name} is {dtype} {shape}, and the run needs {array.dtype} {array.shape}")
    values, count = array.reshape(-1, copy=False), CHUNK // dtype.itemsize
    for start in range(0, values.size, count):
        part = values[start : start + count]
        part[:] = np.frombuffer(member.read(part.size * dtype.itemsize), dtype, part.size)

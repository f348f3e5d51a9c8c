"""Stores a resume checkpoint's replay buffer as an npz of its filled rows, never holding it in memory twice."""

import math
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from canter.common.files import atomic_write
from canter.common.frame_array import FrameArray
from canter.common.inert_pickle import read_inert, values_of
from canter.common.reading import Archive, reading
from canter.runs.frame_file import Known, copy_rows, read_frames, size_of_frames, write_frames
from canter.runs.replay_buffer import COLUMNS, HER_COLUMNS, SKILL_COLUMNS

CHUNK = 2**24


def estimated_file_size(buffer: ReplayBuffer) -> int:
    plain, shared = _by_kind(_arrays(buffer))
    return sum(array.nbytes for array in plain.values()) + size_of_frames(shared.values())


def write_buffer(path: Path, buffer: ReplayBuffer) -> None:
    arrays, shared = _by_kind(_arrays(buffer))
    arrays |= {f"numbers/{name}": np.array(value) for name, value in _numbers(buffer).items()}
    if (infos := _infos(buffer)) is not None:  # dicts of whatever the env put in them
        arrays["infos"] = np.frombuffer(pickle.dumps(infos.tolist()), np.uint8)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **arrays)
        if shared:
            with zipfile.ZipFile(file, "a") as archive:
                write_frames(archive, shared)


def read_buffer(path: Path, buffer: ReplayBuffer) -> None:
    """Fill `buffer`, which must be new and of the saved buffer's class and size."""
    with reading(path), Archive(path) as archive:

        def load(name: str) -> np.ndarray:
            return np.load(archive.nested(f"{name}.npy"), allow_pickle=False)

        for name in _numbers(buffer):
            setattr(buffer, name, load(f"numbers/{name}").item())
        arrays, known = _arrays(buffer), Known()
        for name in arrays.keys() - read_frames(archive, arrays):
            with archive.open(f"{name}.npy") as member:
                _read_into(arrays[name], member, known)
        if (infos := _infos(buffer)) is not None:
            infos.flat[:] = [values_of(info) for row in read_inert(load("infos").tobytes()) for info in row]


def _arrays(buffer: ReplayBuffer) -> dict[str, Any]:
    """Return views of the filled part of all the buffer's arrays, including those of a user's subclass."""
    arrays: dict[str, Any] = {}
    for name, value in vars(buffer).items():
        has_rows = name in (*COLUMNS, *HER_COLUMNS, *SKILL_COLUMNS) and not name.startswith("_")
        for key, array in value.items() if isinstance(value, dict) else [("", value)]:
            path = f"arrays/{name}/{key}".rstrip("/")
            if isinstance(array, FrameArray):
                arrays[path] = array.first(buffer.size() + 1)
            elif isinstance(array, np.ndarray) and array.dtype != object:
                # optimize_memory_usage keeps the next observation in one more row.
                arrays[path] = array[: buffer.size() + 1] if has_rows else array
    return arrays


def _by_kind(arrays: dict[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, FrameArray]]:
    shared = {name: array for name, array in arrays.items() if isinstance(array, FrameArray)}
    return {name: array for name, array in arrays.items() if name not in shared}, shared


def _numbers(buffer: ReplayBuffer) -> dict[str, Any]:
    return {name: value for name, value in vars(buffer).items() if isinstance(value, int | float | np.number)}


def _infos(buffer: Any) -> np.ndarray | None:
    return buffer.infos[: buffer.size()] if getattr(buffer, "copy_info_dict", False) else None


def _read_into(array: np.ndarray | FrameArray, member: IO[bytes], known: Known) -> None:
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    # Format 2 kept scalars without an axis, and integers in the env's dtype.
    if array.shape not in (shape, (*shape, 1)) or dtype.kind not in "biuf":
        raise ValueError(f"{member.name} is {dtype} {shape}, and the run needs {array.dtype} {array.shape}")
    if isinstance(array, FrameArray):
        size = math.prod(shape[1:]) * dtype.itemsize
        copy_rows((np.frombuffer(member.read(size), dtype).reshape(shape[1:]) for _ in range(shape[0])), array, known)
        return
    values, count = array.reshape(-1, copy=False), CHUNK // dtype.itemsize
    for start in range(0, values.size, count):
        part = values[start : start + count]
        part[:] = np.frombuffer(member.read(part.size * dtype.itemsize), dtype, part.size)

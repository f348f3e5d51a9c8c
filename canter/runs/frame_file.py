"""Stores a replay buffer's `FrameArray`s with each frame once, and converts between them and plain arrays."""

import itertools
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from canter.common.frame_array import FrameArray, FrameLayout, RecentFrames
from canter.common.inert_pickle import Inert
from canter.common.machine import usable_memory
from canter.common.reading import Archive

FORMAT_VERSION = 1
CONTENT = "frames/content.bin"  # of an npz: all distinct frames, one after another
Known = dict[bytes, bytes]  # the frames that have been read so far


def size_of_frames(arrays: Iterable[FrameArray]) -> int:
    arrays = list(arrays)
    return sum(map(len, _distinct(arrays))) + sum(array.frames.nbytes for array in arrays)


def write_frames(archive: zipfile.ZipFile, arrays: Mapping[str, FrameArray]) -> None:
    """Add the arrays to an npz: the distinct frames, and for each array the numbers of its own."""
    numbers = {frame: number for number, frame in enumerate(_distinct(arrays.values()))}
    tables = {"version": np.array(FORMAT_VERSION), "sizes": np.fromiter(map(len, numbers), np.int64)}
    for name, array in arrays.items():
        flat = np.fromiter(map(numbers.__getitem__, array.frames.flat), np.int64)
        tables |= {f"{name}/numbers": flat.reshape(array.frames.shape), f"{name}/axis": np.array(array.layout.axis)}
    for name, table in tables.items():
        with archive.open(f"frames/{name}.npy", "w", force_zip64=True) as member:
            np.save(member, table)
    with archive.open(CONTENT, "w", force_zip64=True) as member:
        member.writelines(numbers)


def read_frames(archive: Archive, targets: Mapping[str, Any]) -> set[str]:
    """Fill those of the arrays, of either kind, that the npz holds as frames. Returns their names."""

    def load(name: str) -> np.ndarray:
        return np.load(archive.nested(f"frames/{name}.npy"), allow_pickle=False)

    names = {name for name in targets if f"frames/{name}/numbers.npy" in archive.namelist()}
    if not names:
        return names
    if (version := load("version").item()) != FORMAT_VERSION:
        raise ValueError(f"its frames have format {version}, and this Canter reads format {FORMAT_VERSION}")
    sizes = load("sizes").tolist()
    if min(sizes) < 1 or sum(sizes) != archive.getinfo(CONTENT).file_size:
        raise ValueError("its frames are incomplete")
    with archive.open(CONTENT) as member:
        frames = np.array([member.read(size) for size in sizes], object)
    known: Known = {}
    for name in names:
        target, numbers = targets[name], load(f"{name}/numbers")
        layout = FrameLayout(target.shape[2:], target.dtype, load(f"{name}/axis").item(), numbers.shape[-1])
        if numbers.shape[:-1] != target.shape[:2]:
            raise ValueError(f"{name} has {numbers.shape[:-1]} entries, and the run needs {target.shape[:2]}")
        copy_rows(_checked(frames[numbers], layout), target, known)
    return names


def unpickled_frames(record: Inert) -> FrameArray:
    """Rebuild an array from the recipe that `FrameArray.__reduce__` wrote, without running it."""
    swapped, shape = record.args
    flat, (_, count, lines, _) = swapped.args[0].args
    joined, dtype = flat.args
    axis = list(itertools.accumulate(shape[2:], lambda product, side: product * side, initial=1)).index(lines)
    layout = FrameLayout(tuple(shape[2:]), np.dtype(str(dtype)), axis, count)
    return _checked(np.fromiter(joined.args[1], object).reshape(*shape[:2], count), layout)


def stored_like(ours: Any, column: Any, known: Known) -> Any:
    """Convert a column, of any length, to the kind of array that `ours` is."""
    if isinstance(ours, FrameArray):
        copy_rows(column, converted := ours.empty_like(len(column)), known)
        return converted
    if column.nbytes > usable_memory():
        raise ValueError(f"as plain arrays, its images need over {column.nbytes:,} bytes")
    return np.array(column)


def copy_rows(rows: Any, target: Any, known: Known) -> None:
    """Fill either kind of array, one row at a time, and share each frame with an equal one in `known`."""
    if isinstance(rows, FrameArray) and isinstance(target, FrameArray) and _are_cut_alike(rows.layout, target.layout):
        target.frames[:] = rows.frames
        return
    for number, row in enumerate(rows):
        if isinstance(target, FrameArray):
            frames = target.layout.split(np.asarray(row, target.dtype))
            target.frames[number].flat = np.array([known.setdefault(frame, frame) for frame in frames], object)
        else:
            target[number] = row


def _are_cut_alike(one: FrameLayout, other: FrameLayout) -> bool:
    return (one.dtype, one.lines, one.count) == (other.dtype, other.lines, other.count)


def _checked(frames: np.ndarray, layout: FrameLayout) -> FrameArray:
    size = layout.frame_bytes
    if not frames.size or not all(type(frame) is bytes and len(frame) == size for frame in frames.flat):
        raise ValueError(f"its frames are not those of images of the shape {layout.shape}")
    array = FrameArray((0, 0), layout, RecentFrames())
    array.frames = frames
    return array


def _distinct(arrays: Iterable[FrameArray]) -> dict[bytes, None]:
    return dict.fromkeys(itertools.chain.from_iterable(array.frames.flat for array in arrays))

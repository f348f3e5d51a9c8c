"""An array of images that stores each frame once, however many stacks it is part of."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class FrameLayout(NamedTuple):
    """How an observation is cut into frames: into `count` equal parts along `axis`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axis: int
    count: int  # type: ignore[assignment]

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize // self.count

    @property
    def lines(self) -> int:
        """The number of separate stretches of an observation that make up one frame."""
        return math.prod(self.shape[: self.axis])

    def split(self, observations: np.ndarray) -> list[bytes]:
        parts = observations.reshape(-1, self.lines, self.count, math.prod(self.shape) // self.lines // self.count)
        return [frame.tobytes() for stack in parts.swapaxes(1, 2) for frame in stack]

    def join(self, frames: np.ndarray) -> np.ndarray:
        """Build observations from an array of `bytes`, whose last axis runs over the frames of one."""
        values = np.frombuffer(bytearray().join(frames.ravel().tolist()), self.dtype)
        stacks = values.reshape(-1, self.count, self.lines, math.prod(self.shape) // self.lines // self.count)
        return stacks.swapaxes(1, 2).reshape(*frames.shape[:-1], *self.shape)


class RecentFrames:
    """The frames that were stored last. A frame is shared only if all its bytes equal those of one of them."""

    def __init__(self) -> None:
        self._known: dict[bytes, bytes] = {}

    def share(self, frames: list[bytes]) -> list[bytes]:
        earlier, self._known = self._known, {}
        return [self._known.setdefault(frame, earlier.get(frame, frame)) for frame in frames]


class FrameArray(NDArrayOperatorsMixin):
    """Stands in for a replay buffer's array of steps x envs x the observation's shape.

    Each entry refers to its frames as `bytes`, so Python frees a frame when the last entry with it is overwritten.
    Reading gives a copy. Where NumPy would give a view, the copy is read-only, so that a write to it is not lost.

    :param rows: The number of steps and of envs.
    :param layout: How an observation is cut into frames.
    :param recent: Shared with the other array that holds the same frames.
    """

    def __init__(self, rows: tuple[int, ...], layout: FrameLayout, recent: RecentFrames) -> None:
        self.layout, self._recent = layout, recent
        self.frames = np.empty((*rows, layout.count), object)
        self.frames.fill(bytes(layout.frame_bytes))

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.frames.shape[:2], *self.layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.layout.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the plain array that this stands for."""
        return self.size * self.dtype.itemsize

    def empty_like(self, steps: int) -> "FrameArray":
        return FrameArray((steps, self.frames.shape[1]), self.layout, self._recent)

    def first(self, steps: int) -> "FrameArray":
        """Return a view of the first steps."""
        view = self.empty_like(0)
        view.frames = self.frames[:steps]
        return view

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        entries, within = self._locate(key)
        values = self.layout.join(self.frames[entries])[within]
        if isinstance(values, np.ndarray) and all(map(_is_basic, key if isinstance(key, tuple) else (key,))):
            values.flags.writeable = False
        return values

    def __setitem__(self, key: Any, value: Any) -> None:
        entries, within = self._locate(key)
        frames = self.frames[entries]
        shape = *frames.shape[:-1], *self.layout.shape
        values = np.empty(shape, self.dtype) if within is ... else self.layout.join(frames)
        values[within] = value
        self.frames[entries] = np.array(self._recent.share(self.layout.split(values)), object).reshape(frames.shape)

    def _locate(self, key: Any) -> tuple[Any, Any]:
        """Split an index into one that picks entries, and one into the array that those entries make."""
        key = key if isinstance(key, tuple) else (key,)
        used, axes = 0, 0
        while used < len(key) and axes < 2 and key[used] is not None and key[used] is not ...:
            part = np.asarray(key[used])
            used, axes = used + 1, axes + (part.ndim if part.dtype == bool else 1)
        first, rest = key[:used], key[used:]
        if axes <= 2 and all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in rest):
            return first, ...
        if used and np.asarray(key[0]).dtype != bool:  # pick the steps, and leave the rest of the index to NumPy
            if isinstance(key[0], slice):
                return key[0], (slice(None), *key[1:])
            steps, places = np.unique(np.arange(len(self))[key[0]], return_inverse=True)
            return steps, (places.reshape(np.shape(key[0])), *key[1:])
        return (), key

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = self.layout.join(self.frames).astype(dtype or self.dtype, copy=False)
        values.flags.writeable = bool(copy)
        return values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        def plain(values: Any) -> tuple[Any, ...]:
            return tuple(np.asarray(each) if isinstance(each, FrameArray) else each for each in values)

        if "out" in kwargs:
            kwargs["out"] = plain(kwargs["out"])
        return getattr(ufunc, method)(*plain(inputs), **kwargs)

    def __getattr__(self, name: str) -> Any:
        """NumPy's other methods, such as `mean` and `reshape`, work on a read-only copy of the whole array."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __deepcopy__(self, memo: dict[int, Any]) -> "FrameArray":
        twin = FrameArray((0, 0), self.layout, memo.setdefault(id(self._recent), RecentFrames()))
        twin.frames = self.frames.copy()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a recipe for a plain array. It names only NumPy and builtins, and holds each frame once."""
        layout = self.layout
        data = _Call(bytearray.join, bytearray(), self.frames.ravel().tolist())
        by_frame = self.frames.size // layout.count, layout.count, layout.lines, -1
        stacks = _Call(np.reshape, _Call(np.frombuffer, data, layout.dtype.str), by_frame)
        return np.reshape, (_Call(np.swapaxes, stacks, 1, 2), self.shape)


class _Call:
    """Becomes the function's result when it is unpickled."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _is_basic(part: Any) -> bool:
    return part is None or part is ... or isinstance(part, slice | int | np.integer)

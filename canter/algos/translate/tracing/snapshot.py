"""Remembers parts of a program's state, and tells whether they are still the same. An agent asks at every step."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from operator import call, is_
from types import CellType
from typing import Any

import numpy as np
import torch
from torch import Tensor

MISSING = object()


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Enclose work on tensors that is no part of the module that is being traced."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


class Snapshot:
    """Each part is added with a path, by which a message names it."""

    def __init__(self) -> None:
        self._paths: dict[tuple[int, str], str] = {}  # of the entries of dicts, which the next three lists go with
        self._getters: list[Callable[[str, Any], Any]] = []
        self._keys: list[str] = []
        self._values: list[Any] = []
        self._cells: list[tuple[CellType, Any, str]] = []
        self._containers: list[tuple[Any, list[Any], str]] = []
        self._arrays: dict[object, tuple[np.ndarray, bytes, str]] = {}
        self._tensors: dict[int, tuple[Tensor, object, str]] = {}

    def add_entry(self, table: Any, key: str, path: str) -> None:
        if (id(table), key) not in self._paths:
            self._paths[id(table), key] = path
            self._getters.append(table.get)
            self._keys.append(key)
            self._values.append(table.get(key, MISSING))

    def add_cell(self, cell: CellType, path: str) -> None:
        self._cells.append((cell, cell.cell_contents, path))

    def add_container(self, container: Any, path: str) -> None:
        self._containers.append((container, _items(container), path))

    def add_array(self, array: np.ndarray, path: str) -> None:
        self._arrays.setdefault((array.ctypes.data, array.shape, array.strides), (array, array.tobytes(), path))

    def add_tensor(self, tensor: Tensor, path: str) -> None:
        """Note where a tensor's values lie. Those that are read follow by `add_values`, since a table may be large."""
        with unrecorded():
            self._tensors.setdefault(id(tensor), (tensor, (tensor.data_ptr(), tensor.shape), path))

    def add_values(self, tensor: Tensor, view: Tensor) -> None:
        self.add_tensor(tensor, "buffer")
        with unrecorded():
            self.add_array((view if view.numel() < tensor.numel() else tensor).numpy(), self._tensors[id(tensor)][2])

    def change(self) -> str | None:
        """Return the path of a part that has changed."""
        values = list(map(call, self._getters, self._keys, itertools.repeat(MISSING)))
        if not all(map(is_, values, self._values)):
            for value, before, path in zip(values, self._values, self._paths.values(), strict=True):
                if value is not before and not _is_equal_number(value, before):
                    return path
        for cell, value, path in self._cells:
            if cell.cell_contents is not value and not _is_equal_number(cell.cell_contents, value):
                return path
        for container, items, path in self._containers:
            if len(now := _items(container)) != len(items) or not all(map(is_, now, items)):
                return path
        for array, contents, path in self._arrays.values():
            if array.tobytes() != contents:
                return path
        for tensor, place, path in self._tensors.values():
            if (tensor.data_ptr(), tensor.shape) != place:
                return path
        return None

    def restore(self) -> None:
        """Undo what code can change without assigning to an attribute or a global."""
        for cell, value, _ in self._cells:
            cell.cell_contents = value
        for container, items, _ in self._containers:
            container.clear()
            if isinstance(container, dict):
                container.update(dict(zip(items[: len(items) // 2], items[len(items) // 2 :], strict=True)))
            else:
                (container.update if isinstance(container, set) else container.extend)(items)
        for array, contents, _ in self._arrays.values():
            if array.tobytes() != contents:
                np.copyto(array, np.frombuffer(contents, array.dtype).reshape(array.shape))


def _is_equal_number(now: Any, before: Any) -> bool:
    return type(now) is type(before) and type(now) in (int, float) and bool(now == before)


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)

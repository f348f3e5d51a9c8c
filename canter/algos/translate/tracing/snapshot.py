"""Remembers parts of a program's state, and tells whether they are still the same. An agent asks at every step."""

from operator import is_
from types import CellType
from typing import Any

import numpy as np
from torch import Tensor

from canter.algos.translate.tracing.recorder import unrecorded

MISSING = object()


class Snapshot:
    """Each part is added with a path, by which a message names it."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, str], tuple[Any, str, Any, str]] = {}
        self._cells: list[tuple[CellType, Any, str]] = []
        self._containers: list[tuple[Any, list[Any], str]] = []
        self._arrays: dict[int, tuple[Any, tuple[Any, ...], str]] = {}

    def add_entry(self, table: Any, key: str, path: str) -> None:
        self._entries.setdefault((id(table), key), (table, key, table.get(key, MISSING), path))

    def add_cell(self, cell: CellType, path: str) -> None:
        self._cells.append((cell, cell.cell_contents, path))

    def add_container(self, container: Any, path: str) -> None:
        self._containers.append((container, _items(container), path))

    def add_array(self, array: np.ndarray | Tensor, path: str) -> None:
        if id(array) not in self._arrays:
            with unrecorded():
                self._arrays[id(array)] = array, _contents(array), path

    def change(self) -> str | None:
        """Return the path of a part that has changed."""
        for table, key, value, path in self._entries.values():
            if table.get(key, MISSING) is not value and not _is_equal_number(table.get(key), value):
                return path
        for cell, value, path in self._cells:
            if cell.cell_contents is not value and not _is_equal_number(cell.cell_contents, value):
                return path
        for container, items, path in self._containers:
            if len(now := _items(container)) != len(items) or not all(map(is_, now, items)):
                return path
        for array, contents, path in self._arrays.values():
            if _contents(array) != contents:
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
            if _contents(array) != contents:
                shape, dtype, data = contents
                np.copyto(_as_numpy(array), np.frombuffer(data, dtype).reshape(shape))


def _is_equal_number(now: Any, before: Any) -> bool:
    return type(now) is type(before) and type(now) in (int, float) and bool(now == before)


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _as_numpy(array: np.ndarray | Tensor) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


def _contents(array: np.ndarray | Tensor) -> tuple[Any, ...]:
    values = _as_numpy(array)
    return values.shape, values.dtype, values.tobytes()

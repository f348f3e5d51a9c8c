"""Undoes a step or a reset for some envs of a vector env that keeps its state in NumPy arrays."""

import enum
import types
from collections.abc import Container, Iterator, Sequence
from numbers import Number
from pathlib import PurePath
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

GENERATORS = (np.random.Generator, np.random.RandomState)
CONSTANTS = (Number, str, bytes, type(None), np.generic, np.dtype, enum.Enum, PurePath, gym.Space, EnvSpec)
CODE = (type, types.FunctionType, types.MethodType, types.ModuleType)
CONTAINERS = (dict, list, tuple)


class _SavedArray(NamedTuple):
    array: np.ndarray
    values: np.ndarray


class Rollback:
    """A copy of the attributes of some layers of a vector env.

    :param count: The number of envs. An array's axis of that length is taken to be the envs'.
    :param axis: Which to take where several axes have that length: 0 for the first, or -1 for the last.
    :param ignored: The names of attributes that are never put back.
    """

    def __init__(self, layers: Sequence[Any], count: int, axis: int, ignored: Container[str] = ()) -> None:
        self._count, self._axis = count, axis
        self._saved = [
            (vars(layer), {name: _saved(value) for name, value in vars(layer).items() if name not in ignored})
            for layer in layers
        ]
        self._writes: list[_SavedArray] = []

    def restore(self, keep: np.ndarray) -> None:
        """Put everything back, except the envs of the mask `keep`. Random generators go on, and repeat no draw."""
        for attributes, saved in self._saved:
            self._merged(saved, attributes, keep)
        # Last, and into the arrays that the env had, since some may be views of others.
        for array, values in self._writes:
            array[...] = values

    def _merged(self, old: Any, new: Any, keep: np.ndarray) -> Any:
        if type(old) is _SavedArray:
            return self._merged_array(old, new, keep)
        if type(old) is dict:
            new = new if type(new) is dict else {}
            for key, part in old.items():
                if part is not new.get(key):
                    new[key] = self._merged(part, new.get(key), keep)
            return new
        if type(old) in CONTAINERS:
            if type(new) is not type(old) or len(new) != len(old):
                return type(old)(self._merged(part, None, keep) for part in old)
            holds_batches = any(type(part) is _SavedArray and self._count in part.array.shape for part in old)
            kept = keep if len(old) == self._count and not holds_batches else [False] * len(old)
            return type(old)(b if k else self._merged(a, b, keep) for a, b, k in zip(old, new, kept, strict=True))
        return old

    def _merged_array(self, old: _SavedArray, new: Any, keep: np.ndarray) -> np.ndarray:
        array, values = old
        if isinstance(new, np.ndarray) and new.shape == array.shape and self._count in array.shape:
            axis = [axis for axis, length in enumerate(array.shape) if length == self._count][self._axis]
            if new.dtype != values.dtype:
                values = values.astype(np.result_type(values, new))
            rows = (slice(None),) * axis + (keep,)
            values[rows] = new[rows]
        if values.dtype != array.dtype or not array.flags.writeable:
            return values
        self._writes.append(old)
        return array


def can_roll_back(layer: Any) -> bool:
    """Whether all of a layer's state is in sight: arrays and numbers, and no simulator or other object."""
    kinds = (np.ndarray, *GENERATORS, *CONSTANTS, *CODE)
    return all(isinstance(part, kinds) and getattr(part, "dtype", "") != np.dtype(object) for part in state_of(layer))


def state_of(layer: Any) -> Iterator[Any]:
    """Yield each value that a layer holds, also inside dicts, lists and tuples."""
    pending = [value for name, value in vars(layer).items() if name != "env"]
    while pending:
        if type(value := pending.pop()) in CONTAINERS:
            pending += value.values() if isinstance(value, dict) else value
        else:
            yield value


def _saved(value: Any) -> Any:
    if type(value) is dict:
        return {key: _saved(part) for key, part in value.items()}
    if type(value) in CONTAINERS:
        return type(value)(map(_saved, value))
    return _SavedArray(value, value.copy()) if isinstance(value, np.ndarray) else value

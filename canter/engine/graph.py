"""A layer that runs a list of array operations, which were recorded from a torch module's `forward`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from canter.engine.layers import Array, Arrays, Carry, Layer, namespace
from canter.engine.operations import operation

MAX_PLANS = 32


@dataclass(frozen=True)
class Value:
    """The value at this place in the list of the inputs, the parameters and the results of the steps."""

    index: int


@dataclass(frozen=True)
class Rows:
    """A multiple of the batch size."""

    factor: int


@dataclass(frozen=True)
class Constant:
    data: bytes
    dtype: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: np.ndarray | np.generic) -> "Constant":
        return cls(array.tobytes(), array.dtype.name, array.shape)


class Step(NamedTuple):
    operation: str
    arguments: tuple[Any, ...]  # each is a `Value`, a `Constant`, or plain data that may hold `Rows`


class _Plan(NamedTuple):
    """A graph for one batch size and one kind of array."""

    values: list[Any]  # with all that is known in advance
    calls: list[tuple[int, Callable[..., Array], Callable[[list[Any]], Any]]]  # where to store, what to call, with what


@dataclass(frozen=True)
class Graph(Layer):
    """Its output is the result of its last step."""

    keys: tuple[str, ...] | None  # of the input, if that is a dict
    weights: tuple[str, ...]
    steps: tuple[Step, ...]

    @np.errstate(all="ignore")  # torch, too, gives infinities without a warning
    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        given = [x] if self.keys is None else [x[key] for key in self.keys]
        given += map(params.__getitem__, self.weights)
        # Either the inputs or the parameters may be NumPy's while the others are JAX's.
        xp = namespace(given[-1] if type(given[0]) is np.ndarray else given[0])
        known, calls = self._plans.get((xp, len(given[0]))) or self._plan(xp, len(given[0]))
        values = given + known
        for place, function, arguments in calls:
            values[place] = function(*arguments(values))
        return values[len(given) + len(self.steps) - 1]

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.keys, self.weights, self.steps))  # JAX asks at every burst

    @functools.cached_property
    def _plans(self) -> dict[tuple[Any, int], _Plan]:
        return {}

    def _plan(self, xp: Any, rows: int) -> _Plan:
        """Look the functions up, and compute all that depends on neither the inputs nor the parameters."""
        first = (1 if self.keys is None else len(self.keys)) + len(self.weights)
        values: list[Any] = [None] * (first + len(self.steps))
        unknown, calls = set(range(first)), list[Any]()
        for place, (name, arguments) in enumerate(self.steps, first):
            places = []
            for argument in arguments:
                places.append(argument.index if isinstance(argument, Value) else len(values))
                values.append(for_batch(argument, rows))
            getter = itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))
            if unknown.isdisjoint(places):
                values[place] = np.asarray(operation(np, name)(*getter(values)))
            else:
                unknown.add(place)
                calls.append((place, operation(xp, name), getter))
        if len(self._plans) >= MAX_PLANS:
            self._plans.clear()
        self._plans[xp, rows] = plan = _Plan(values[first:], calls)
        return plan


def for_batch(argument: Any, rows: int) -> Any:
    """Return a step's argument as its operation takes it, for a batch of this size."""
    if isinstance(argument, Constant):
        return np.frombuffer(argument.data, argument.dtype).reshape(argument.shape)
    if isinstance(argument, tuple):
        return tuple(for_batch(each, rows) for each in argument)
    return argument.factor * rows if isinstance(argument, Rows) else argument

"""What the stages of a graph share during one step of the bare env."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

MASKS, NOISE = "action_masks", "action_noise"
# Gives an observation to everything further from the env, and returns the action that comes back.
Ask = Callable[[Any], Any]


class Layout:
    """The graph's inputs beside the observation. A stage adds its own by using them, in a first run."""

    def __init__(self, taken: Iterable[str]) -> None:
        # An example of each, with a batch of one.
        self.given: dict[str, np.ndarray] = {}
        self.state: dict[str, np.ndarray] = {}
        self._taken = set(taken)
        self._names: dict[tuple[int, str], str] = {}

    def name_for(self, owner: object, label: str) -> str:
        """The label, with a number if another input has it."""
        if (id(owner), label) not in self._names:
            names = itertools.chain([label], (f"{label}_{number}" for number in itertools.count(2)))
            name = next(name for name in names if not {name, f"next_{name}"} & self._taken)
            self._names[id(owner), label] = name
            self._taken |= {name, f"next_{name}"}
        return self._names[id(owner), label]


class Step:
    def __init__(self, layout: Layout, values: dict[str, Tensor]) -> None:
        self._layout, self.values = layout, values
        # What a rate limit nearer to the env was last asked for, and what was sent. Real wrappers use `info` for it.
        self.limited: tuple[Tensor, Tensor] | None = None

    def given(self, name: str, example: np.ndarray) -> Tensor:
        """An input that the caller fills at each step."""
        if name not in self.values:
            self._layout.given[name], self.values[name] = example, torch.tensor(example)
        return self.values[name]

    def recall(self, owner: object, label: str, shape: Iterable[int], dtype: torch.dtype = torch.float32) -> Tensor:
        """What the owner kept at the last step, or zeros at the start of an episode."""
        name = self._layout.name_for(owner, label)
        if name not in self.values:
            self.values[name] = torch.zeros(1, *shape, dtype=dtype)
            self._layout.state[name] = self.values[name].numpy().copy()
        return self.values[name]

    def keep(self, owner: object, label: str, value: Tensor) -> Tensor:
        self.values[self._layout.name_for(owner, label)] = value
        return value

    def count(self, owner: object) -> Tensor:
        """The owner's steps before this one, as a column."""
        steps = self.recall(owner, "steps", [1])
        self.keep(owner, "steps", steps + 1)
        return steps

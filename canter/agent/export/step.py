"""The inputs and the state that the stages of a graph share during one step of the bare env."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

MASKS, NOISE = "action_masks", "action_noise"
# Passes an observation through the remaining stages to the policy, and returns the action that comes back.
Act = Callable[[Any], Any]


class Layout:
    """The graph's inputs besides the observation. Each stage adds its own by using them in a first forward pass."""

    def __init__(self, taken: Iterable[str]) -> None:
        # An example of each input, with a batch of one. The caller fills `given`, and feeds `state` back.
        self.given: dict[str, np.ndarray] = {}
        self.state: dict[str, np.ndarray] = {}
        self._taken = set(taken)
        self._names: dict[tuple[int, str], str] = {}

    def name_for(self, owner: object, label: str) -> str:
        """Name an owner's input after `label`, with a number added if that name is taken."""
        if (id(owner), label) not in self._names:
            names = itertools.chain([label], (f"{label}_{number}" for number in itertools.count(2)))
            name = next(name for name in names if not {name, f"next_{name}"} & self._taken)
            self._names[id(owner), label] = name
            self._taken |= {name, f"next_{name}"}
        return self._names[id(owner), label]


class Step:
    def __init__(self, layout: Layout, values: dict[str, Tensor]) -> None:
        self._layout, self.values = layout, values
        # The last action that a rate limit nearer the env got, and the one it sent. Real wrappers pass it in `info`.
        self.limited: tuple[Tensor, Tensor] | None = None

    def given(self, name: str, example: np.ndarray) -> Tensor:
        """Return an input that the caller fills at each step."""
        if name not in self.values:
            self._layout.given[name], self.values[name] = example, torch.tensor(example)
        return self.values[name]

    def recall(self, owner: object, label: str, shape: Iterable[int], dtype: torch.dtype = torch.float32) -> Tensor:
        """Return the state that `keep` stored at the last step, or zeros at the start of an episode."""
        name = self._layout.name_for(owner, label)
        if name not in self.values:
            self.values[name] = torch.zeros(1, *shape, dtype=dtype)
            self._layout.state[name] = self.values[name].numpy().copy()
        return self.values[name]

    def keep(self, owner: object, label: str, value: Tensor) -> Tensor:
        self.values[self._layout.name_for(owner, label)] = value
        return value

    def count(self, owner: object) -> Tensor:
        """Count this step, and return the number of earlier ones as a column."""
        steps = self.recall(owner, "steps", [1])
        self.keep(owner, "steps", steps + 1)
        return steps

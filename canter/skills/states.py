"""Observations as rows of numbers, which is how the skills' models see them."""

import itertools
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.common.spaces import describe, leaves_of, nest

GOAL = "desired_goal"


class StateLayout:
    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space, self._leaves = space, leaves_of(space)
        if not all(isinstance(leaf.space, spaces.Box) and len(leaf.path) < 2 for leaf in self._leaves):
            raise CanterError(f"skill models need a Box or a Dict of them as the observation, not {describe(space)}.")
        edges = itertools.pairwise([0, *itertools.accumulate(leaf.size for leaf in self._leaves)])
        self.slices = {leaf.name: slice(*ends) for leaf, ends in zip(self._leaves, edges, strict=True)}
        self.names = [f"{leaf.name or 'observation'}_{index}" for leaf in self._leaves for index in range(leaf.size)]
        self.can_change = np.array([leaf.name != GOAL for leaf in self._leaves for _ in range(leaf.size)])

    def row(self, observation: Any) -> np.ndarray:
        return np.concatenate([np.ravel(leaf.of(observation)) for leaf in self._leaves], dtype=np.float32)

    def observation(self, row: np.ndarray) -> Any:
        return nest(self._space, [row[self.slices[leaf.name]].reshape(leaf.space.shape) for leaf in self._leaves])

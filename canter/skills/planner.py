"""Look-ahead search (Agarwal, Muelling and Fragkiadaki, 2019): a tree of sampled skills, grown through their models."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np


class Option(NamedTuple):
    skill: int
    parameters: np.ndarray


class World(Protocol):
    """What the planner needs to know about the task. Each state is one row of an array."""

    def draw(self, state: np.ndarray, count: int) -> list[Option]: ...

    def predict(self, states: np.ndarray, options: Sequence[Option]) -> tuple[np.ndarray, np.ndarray]:
        """Return the state after each option, and the option's probability of success."""

    def score(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each state's score, where higher is better, and whether it is at the goal."""


def plan(world: World, state: np.ndarray, depth: int, width: int, least_success: float) -> Option | None:
    """Return the first option of the best path, or None if no option has a chance of at least `least_success`.

    A path may end at any node, and the shorter wins a tie. The search ends with the first level that reaches the goal.
    """
    states, firsts = state[None], list[Option]()  # the nodes of one level, and the first option on the way to each
    best, best_score = None, -np.inf
    for level in range(depth):
        options = [option for each in states for option in world.draw(each, width)]
        successors, chances = world.predict(states.repeat(width, axis=0), options)
        kept = np.flatnonzero(chances >= least_success)
        if not len(kept):
            break
        states, firsts = successors[kept], [firsts[child // width] if level else options[child] for child in kept]
        scores, has_arrived = world.score(states)
        if has_arrived.any():
            return firsts[int(np.where(has_arrived, scores, -np.inf).argmax())]
        if scores.max() > best_score:
            best, best_score = firsts[int(scores.argmax())], scores.max()
    return best

"""Detects an agent that repeats the same action over and over."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.common.spaces import leaves_of

DEFAULT_TOLERANCE = 1e-3


class StuckRule(NamedTuple):
    actions: int  # how many equal actions in a row count as stuck
    tolerance: float  # in the env's units


def stuck_rule(after: int | None, tolerance: float | None) -> StuckRule | None:
    if tolerance is not None and not after:
        raise CanterError("--stuck-tolerance needs --stuck-after.")
    return StuckRule(after, DEFAULT_TOLERANCE if tolerance is None else tolerance) if after else None


class StuckDetector:
    """Watches one episode. Continuous actions count as equal within the tolerance, and discrete ones exactly."""

    def __init__(self, rule: StuckRule, space: spaces.Space[Any]) -> None:
        self._leaves = leaves_of(space)
        self._recent: deque[np.ndarray] = deque(maxlen=rule.actions)
        tolerances = [0 if leaf.is_integer_valued else rule.tolerance for leaf in self._leaves]
        self._tolerances = np.repeat(tolerances, [leaf.size for leaf in self._leaves])

    def is_stuck_after(self, action: Any) -> bool:
        recent = self._recent
        recent.append(np.concatenate([np.ravel(leaf.of(action)) for leaf in self._leaves], dtype=float))
        # Compare the oldest and the newest first, which is quick and nearly always decides.
        return len(recent) == recent.maxlen and self._are_same([recent[0], recent[-1]]) and self._are_same(list(recent))

    def _are_same(self, actions: list[np.ndarray]) -> bool:
        return bool((np.ptp(actions, axis=0) <= self._tolerances).all())

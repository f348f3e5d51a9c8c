"""The waypoints of an episode, and which one is next."""

import math
from collections.abc import Sequence

import numpy as np

Point = tuple[float, float]

REACHED_WITHIN = 0.4  # metres
LEG_LENGTHS = (1.3, 1.7)
SHARPEST_TURN = math.pi / 2
N_WAYPOINTS = 100


def sample_waypoints(rng: np.random.Generator) -> list[Point]:
    """Sample a route from the origin. Its first leg has any bearing, and the others turn up to 90 degrees."""
    turns = rng.uniform(-SHARPEST_TURN, SHARPEST_TURN, N_WAYPOINTS)
    turns[0] = rng.uniform(-math.pi, math.pi)
    legs = rng.uniform(*LEG_LENGTHS, N_WAYPOINTS) * np.exp(1j * turns.cumsum())
    return [(point.real, point.imag) for point in legs.cumsum().tolist()]


class Route:
    def __init__(self, waypoints: Sequence[Point]) -> None:
        self.waypoints = waypoints
        self.reached = 0
        self._not_yet_left: set[int] = set()

    @property
    def target(self) -> Point:
        return self.waypoints[self.reached % len(self.waypoints)]

    def visit(self, position: Point) -> None:
        """Advance if `position` is at the target.

        A waypoint counts again only after it was left, or a robot that stood on
        a route of one point would score at every step.
        """
        self._not_yet_left = {index for index in self._not_yet_left if self._is_at(index, position)}
        index = self.reached % len(self.waypoints)
        if self._is_at(index, position) and index not in self._not_yet_left:
            self._not_yet_left.add(index)
            self.reached += 1

    def _is_at(self, index: int, position: Point) -> bool:
        return math.dist(self.waypoints[index], position) <= REACHED_WITHIN

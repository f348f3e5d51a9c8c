"""What both render modes share: a visual copy of the robot, and the tiles of the floor.

The copy has its own PyBullet world, so that rendering never disturbs the physics.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from canter.envs.bullet import Bullet, Vector
from canter.envs.legged.state import RobotState
from canter.envs.legged.terrain import TILE, Flat

Goal = TypeVar("Goal")
Point = tuple[float, float]
Colour = tuple[int, int, int]

TILE_COLOURS = ((186, 203, 219), (160, 181, 202))
RISER_COLOUR = (110, 125, 145)
TARGET_COLOUR = (0, 165, 80)
CAMERA_YAW, CAMERA_PITCH = 25, -22


class Figure(NamedTuple):
    """A robot as the views need it. Points are in the trunk's frame."""

    load: Callable[[Bullet], tuple[int, list[int], list[int]]]  # gives the body, its motors, and hips, knees and feet
    scale: float  # its size, where Aida's is 1
    trunk_corners: np.ndarray
    trunk_outline: np.ndarray  # from above
    leg_radius: float  # no part of a leg is farther from the line through its joints
    foot_radius: float


class View(ABC, Generic[Goal]):
    def __init__(self, terrain: Flat, figure: Figure, bullet: Bullet) -> None:
        self._terrain, self._figure, self._bullet = terrain, figure, bullet
        self._body, self._motors, self._leg_links = figure.load(bullet)

    @abstractmethod
    def show(self, state: RobotState, goal: Goal, seconds: float) -> np.ndarray | None:
        """Render the robot and its goal, `seconds` into an episode."""

    def close(self) -> None:
        self._bullet.close()

    def _pose(self, state: RobotState) -> None:
        self._bullet.resetBasePositionAndOrientation(self._body, state.position, state.quaternion)
        for motor, angle in zip(self._motors, state.angles, strict=True):
            self._bullet.resetJointState(self._body, motor, angle)

    def _floor(self, around: Point, tiles_each_way: int) -> Iterator[tuple[Colour, list[Vector]]]:
        """Yield a chequered patch of the terrain as coloured quads, with their corners anticlockwise."""
        columns, rows = (range(round(at / TILE) - tiles_each_way, round(at / TILE) + tiles_each_way) for at in around)
        for column, row in itertools.product(columns, rows):
            tile, next_tile = self._corners(column, row), self._corners(column + 1, row)
            yield TILE_COLOURS[(column + row) % 2], tile
            if next_tile[0][2] - tile[1][2] > 0.01:
                yield RISER_COLOUR, [tile[1], next_tile[0], next_tile[3], tile[2]]

    def _corners(self, column: int, row: int) -> list[Vector]:
        # Heights are taken just inside the tile, so that a step stays sharp.
        corners = ((column + u, row + v, column + u * 0.9999) for u, v in ((0, 0), (1, 0), (1, 1), (0, 1)))
        return [(x * TILE, y * TILE, self._terrain.height(inside * TILE, y * TILE)) for x, y, inside in corners]

"""The ground of each `area`: its height at a point, and its body in the simulator."""

import math
from typing import Literal

import numpy as np
import pybullet

from canter.envs.bullet import Bullet

Area = Literal["flat", "step", "uneven"]
TILE = 0.5  # the side of a grid cell, in metres


class Flat:
    def height(self, x: float, y: float) -> float:
        return 0.0

    def build(self, bullet: Bullet) -> list[int]:
        """Add the ground to the world and return its body ids."""
        return [bullet.createMultiBody(0, bullet.createCollisionShape(pybullet.GEOM_PLANE))]


class Step(Flat):
    """A kerb across the world, a little ahead of the start."""

    EDGE = 1.0
    HEIGHT = 0.06
    HALF_WIDTH = 50.0

    def height(self, x: float, y: float) -> float:
        return self.HEIGHT if x >= self.EDGE else 0.0

    def build(self, bullet: Bullet) -> list[int]:
        box = bullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=(self.HALF_WIDTH, self.HALF_WIDTH, 0.5))
        centre = (self.EDGE + self.HALF_WIDTH, 0, self.HEIGHT - 0.5)
        return [*super().build(bullet), bullet.createMultiBody(0, box, basePosition=centre)]


class Uneven(Flat):
    """Bumps and hollows on a grid, the same in every episode, and level around the start."""

    AMPLITUDE = 0.05
    MIDDLE = 128

    def __init__(self) -> None:
        side = 2 * self.MIDDLE + 1
        self._heights = np.random.default_rng(0).uniform(-self.AMPLITUDE, self.AMPLITUDE, (side, side))
        start = slice(self.MIDDLE - 1, self.MIDDLE + 2)
        self._heights[start, start] = 0

    def height(self, x: float, y: float) -> float:
        last = 2 * self.MIDDLE - 1e-6
        u, column = math.modf(min(max(x / TILE + self.MIDDLE, 0), last))
        v, row = math.modf(min(max(y / TILE + self.MIDDLE, 0), last))
        (near, right), (above, far) = self._heights[int(row) : int(row) + 2, int(column) : int(column) + 2].tolist()
        # Bullet cuts each cell into two triangles along u + v = 1.
        if u + v <= 1:
            return float(near + u * (right - near) + v * (above - near))
        return float(far + (1 - u) * (above - far) + (1 - v) * (right - far))

    def build(self, bullet: Bullet) -> list[int]:
        shape = bullet.createCollisionShape(
            pybullet.GEOM_HEIGHTFIELD,
            meshScale=(TILE, TILE, 1),
            heightfieldData=self._heights.ravel().tolist(),
            numHeightfieldRows=len(self._heights),
            numHeightfieldColumns=len(self._heights),
        )
        # Bullet centres a heightfield between its lowest and highest points.
        middle = (self._heights.min() + self._heights.max()) / 2
        return [bullet.createMultiBody(0, shape, basePosition=(0, 0, middle))]


TERRAINS: dict[Area, type[Flat]] = {"flat": Flat, "step": Step, "uneven": Uneven}

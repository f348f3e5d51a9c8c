"""The agent's camera, which circles the table, and the panel that may occlude its view."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pybullet
from gymnasium import spaces

from canter.envs.bullet import NO_SHAPE, UPRIGHT, Bullet

TARGET = (0, 0, 0.06)
DISTANCE = 0.7
FIELD_OF_VIEW = 42
# The camera's angles are its azimuth and elevation, in degrees.
START, LOWEST, HIGHEST = np.array([0.0, 50.0]), np.array([-60, 20]), np.array([60, 80])
MAX_TURN = 15
NEAR, FAR = 0.3, 1.2  # metres
PROJECTION = pybullet.computeProjectionMatrixFOV(FIELD_OF_VIEW, 1, NEAR, FAR)
LIGHT = (0.6, -0.2, 1)
HALF_PANEL, PANEL_AT, PANEL_SHIFT = (0.003, 0.04, 0.2), 0.24, 0.05
PROPS = {  # visual boxes, by their half extents and colour
    "table": ((0.25, 0.25, 0.005), (0.8, 0.74, 0.62, 1)),
    "marker": ((0.02, 0.02, 0.02), (0.05, 0.75, 0.2, 1)),
    "panel": (HALF_PANEL, (0.45, 0.3, 0.55, 1)),
}
OUT_OF_SIGHT = (0, 0, -5)


class Camera:
    """Renders RGB or depth images. The props are in place only while it renders, and have no collision shapes."""

    def __init__(self, bullet: Bullet, kind: Literal["rgb", "depth"], size: int, has_panel: bool) -> None:
        self._bullet, self._kind, self._size, self._has_panel = bullet, kind, size, has_panel
        if kind == "rgb":
            self.space: spaces.Box = spaces.Box(0, 255, (size, size, 3), np.uint8)
        else:
            self.space = spaces.Box(NEAR, FAR, (size, size, 1), np.float32)
        self.angles = START
        self._positions: dict[str, Sequence[float]] = {}
        self._props = {name: self._box(*prop) for name, prop in PROPS.items()}

    @property
    def panel(self) -> np.ndarray | None:
        """The four corners of the occluding panel, if there is one."""
        corners = np.array([(0, -1, -1), (0, -1, 1), (0, 1, 1), (0, 1, -1)]) * HALF_PANEL
        return corners + self._positions["panel"] if "panel" in self._positions else None

    def reset(self, rng: np.random.Generator, marker: np.ndarray | None) -> None:
        self.angles = START
        self._positions = {"table": (0, 0, -0.005)}
        if marker is not None:
            self._positions["marker"] = marker.tolist()
        if self._has_panel:
            self._positions["panel"] = PANEL_AT, rng.uniform(-PANEL_SHIFT, PANEL_SHIFT), HALF_PANEL[2]

    def turn(self, action: np.ndarray) -> None:
        self.angles = (self.angles + MAX_TURN * action).clip(LOWEST, HIGHEST)

    def render(self) -> np.ndarray:
        azimuth, elevation = map(math.radians, self.angles)
        level = math.cos(elevation)
        direction = level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)
        view = pybullet.computeViewMatrix(TARGET + DISTANCE * np.array(direction), TARGET, (0, 0, 1))
        self._place(self._positions)
        *_, rgba, depths, _ = self._bullet.getCameraImage(
            *(self._size, self._size, view, PROJECTION),
            lightDirection=LIGHT,
            lightSpecularCoeff=0.0,
            renderer=pybullet.ER_TINY_RENDERER,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
        )
        self._place(dict.fromkeys(self._positions, OUT_OF_SIGHT))
        if self._kind == "rgb":
            return np.array(rgba, np.uint8).reshape(self._size, self._size, 4)[..., :3].copy()
        metres = NEAR * FAR / (FAR - (FAR - NEAR) * np.array(depths).reshape(self.space.shape))
        return np.asarray(metres.astype(np.float32).clip(self.space.low, self.space.high))

    def _box(self, half: Sequence[float], colour: Sequence[float]) -> int:
        shape = self._bullet.createVisualShape(pybullet.GEOM_BOX, halfExtents=half, rgbaColor=colour)
        return int(self._bullet.createMultiBody(0, NO_SHAPE, shape, OUT_OF_SIGHT))

    def _place(self, positions: dict[str, Sequence[float]]) -> None:
        for name, position in positions.items():
            self._bullet.resetBasePositionAndOrientation(self._props[name], position, UPRIGHT)

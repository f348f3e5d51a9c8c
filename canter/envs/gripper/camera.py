"""What the agent sees: a camera that circles the table, and a panel that may stand in its way."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pybullet
from gymnasium import spaces

from canter.envs.bullet import Bullet

TARGET, DISTANCE, FIELD_OF_VIEW = (0, 0, 0.06), 0.7, 42
# In degrees: around the table from the x axis, and above it.
START, LOWEST, HIGHEST, LARGEST_TURN = np.array([0.0, 50.0]), np.array([-60, 20]), np.array([60, 80]), 15
NEAR, FAR = 0.3, 1.2  # metres
LENS = pybullet.computeProjectionMatrixFOV(FIELD_OF_VIEW, 1, NEAR, FAR)
HALF_PANEL, PANEL_AT, PANEL_SHIFT = (0.003, 0.04, 0.2), 0.24, 0.05
PROPS = {  # half their size, and their colour
    "table": ((0.25, 0.25, 0.005), (0.8, 0.74, 0.62, 1)),
    "marker": ((0.02, 0.02, 0.02), (0.05, 0.75, 0.2, 1)),
    "panel": (HALF_PANEL, (0.45, 0.3, 0.55, 1)),
}
UPRIGHT, OUT_OF_SIGHT = (0, 0, 0, 1), (0, 0, -5)


class Camera:
    """Its props are there only while it looks, and nothing collides with them."""

    def __init__(self, bullet: Bullet, kind: Literal["rgb", "depth"], size: int, has_panel: bool) -> None:
        self._bullet, self._kind, self._size, self.angles = bullet, kind, size, START
        self.space = (
            spaces.Box(0, 255, (size, size, 3), np.uint8)
            if kind == "rgb"
            else spaces.Box(NEAR, FAR, (size, size, 1), np.float32)
        )
        self._has_panel, self._places = has_panel, dict[str, Any]()
        self._props = {name: self._box(*looks) for name, looks in PROPS.items()}

    @property
    def panel(self) -> np.ndarray | None:
        """Its four corners."""
        corners = np.array([(0, -1, -1), (0, -1, 1), (0, 1, 1), (0, 1, -1)]) * HALF_PANEL
        return corners + self._places["panel"] if "panel" in self._places else None

    def reset(self, rng: np.random.Generator, marker: np.ndarray | None) -> None:
        self.angles, self._places = START, {"table": (0, 0, -0.005)}
        if marker is not None:
            self._places["marker"] = marker.tolist()
        if self._has_panel:
            self._places["panel"] = PANEL_AT, rng.uniform(-PANEL_SHIFT, PANEL_SHIFT), HALF_PANEL[2]

    def turn(self, shares: np.ndarray) -> None:
        self.angles = (self.angles + LARGEST_TURN * shares).clip(LOWEST, HIGHEST)

    def look(self) -> np.ndarray:
        around, above = map(math.radians, self.angles)
        direction = math.cos(above) * math.cos(around), math.cos(above) * math.sin(around), math.sin(above)
        view = pybullet.computeViewMatrix(TARGET + DISTANCE * np.array(direction), TARGET, (0, 0, 1))
        self._place(self._places)
        *_, rgba, depths, _ = self._bullet.getCameraImage(
            *(self._size, self._size, view, LENS),
            lightDirection=(0.6, -0.2, 1),
            lightSpecularCoeff=0.0,
            renderer=pybullet.ER_TINY_RENDERER,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
        )
        self._place(dict.fromkeys(self._places, OUT_OF_SIGHT))
        if self._kind == "rgb":
            return np.array(rgba, np.uint8).reshape(self._size, self._size, 4)[..., :3].copy()
        metres = NEAR * FAR / (FAR - (FAR - NEAR) * np.array(depths).reshape(self.space.shape))
        return np.asarray(metres.astype(np.float32).clip(self.space.low, self.space.high))

    def _box(self, half: Sequence[float], colour: Sequence[float]) -> int:
        shape = self._bullet.createVisualShape(pybullet.GEOM_BOX, halfExtents=half, rgbaColor=colour)
        return int(self._bullet.createMultiBody(0, -1, shape, OUT_OF_SIGHT))

    def _place(self, places: dict[str, Any]) -> None:
        for name, position in places.items():
            self._bullet.resetBasePositionAndOrientation(self._props[name], position, UPRIGHT)

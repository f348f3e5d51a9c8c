"""`human` rendering: PyBullet's window, following the robot in real time."""

import math
import time
from abc import abstractmethod

import numpy as np
import pybullet

from canter.envs.bullet import Bullet, Vector
from canter.envs.legged.state import RobotState
from canter.envs.legged.terrain import Flat
from canter.envs.legged.view import CAMERA_PITCH, CAMERA_YAW, Colour, Figure, Goal, Point, View

TILES_EACH_WAY = 30
FLOOR_REBUILD_DISTANCE = 8.0
MAX_LAG_SECONDS = 0.25


class Window(View[Goal]):
    def __init__(self, terrain: Flat, figure: Figure) -> None:
        bullet = Bullet(window=True)
        bullet.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, False)
        bullet.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, False)  # or each part waits for a frame
        super().__init__(terrain, figure, bullet)
        bullet.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, True)
        self._first_camera = 1.8 * figure.scale, CAMERA_YAW, CAMERA_PITCH
        bullet.resetDebugVisualizerCamera(*self._first_camera, (0, 0, 0.4 * figure.scale))
        self._floor_parts: list[int] = []
        self._floor_centre = (math.inf, math.inf)
        self._clock_start = -math.inf

    def show(self, state: RobotState, goal: Goal, seconds: float) -> None:
        bullet, (x, y, _) = self._bullet, state.position
        if math.dist((x, y), self._floor_centre) > FLOOR_REBUILD_DISTANCE:
            self._lay_floor((x, y))
        now = time.perf_counter()
        if seconds == 0 or now > self._clock_start + seconds + MAX_LAG_SECONDS:
            self._clock_start = now - seconds
        time.sleep(max(self._clock_start + seconds - now, 0))

        self._pose(state)
        self._mark(state, goal)
        yaw, pitch, distance = bullet.getDebugVisualizerCamera()[8:11]  # the user may have moved it
        # Until the window has drawn its first frame, it reports zeros.
        camera = (distance, yaw, pitch) if distance else self._first_camera
        bullet.resetDebugVisualizerCamera(*camera, (x, y, 0.4 * self._figure.scale))

    @abstractmethod
    def _mark(self, state: RobotState, goal: Goal) -> None:
        """Move the bodies that show the goal."""

    def _lay_floor(self, centre: Point) -> None:
        by_colour: dict[Colour, list[list[Vector]]] = {}
        for colour, quad in self._floor(centre, TILES_EACH_WAY):
            by_colour.setdefault(colour, []).append(quad)
        old_parts, self._floor_centre = self._floor_parts, centre
        self._floor_parts = [self._add_mesh(colour, quads) for colour, quads in by_colour.items()]
        for part in old_parts:
            self._bullet.removeBody(part)

    def _add_mesh(self, colour: Colour, quads: list[list[Vector]]) -> int:
        triangles = np.array(quads)[:, [[0, 1, 3], [1, 2, 3]]].reshape(-1, 3, 3)
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return self._add(
            pybullet.GEOM_MESH,
            colour,
            vertices=triangles.reshape(-1, 3).tolist(),
            normals=normals.repeat(3, axis=0).tolist(),
            indices=list(range(3 * len(triangles))),
        )

    def _add(self, kind: int, colour: Colour, **geometry: object) -> int:
        rgba = [*(channel / 255 for channel in colour), 1]
        shape = self._bullet.createVisualShape(kind, rgbaColor=rgba, specularColor=(0, 0, 0), **geometry)
        return int(self._bullet.createMultiBody(baseVisualShapeIndex=shape))

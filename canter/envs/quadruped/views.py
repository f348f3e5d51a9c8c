"""The quadruped and its command, in both render modes. PyBullet draws it, whichever simulator moves it."""

import itertools
import math
import warnings
from pathlib import Path

import numpy as np
import pybullet
from PIL import Image, ImageDraw

from canter.envs.aida.model import CALF_LENGTH, THIGH_LENGTH
from canter.envs.aida.views import FIGURE as AIDA_FIGURE
from canter.envs.bullet import UPRIGHT, Bullet
from canter.envs.legged.camera import ROUNDED_SQUARE, Camera
from canter.envs.legged.state import RobotState
from canter.envs.legged.terrain import Flat
from canter.envs.legged.view import TARGET_COLOUR, Figure, View
from canter.envs.legged.window import Window
from canter.envs.quadruped import model
from canter.envs.quadruped.arguments import RobotArguments
from canter.envs.quadruped.bodies import outline
from canter.envs.quadruped.bullet_robot import FLAGS
from canter.envs.quadruped.commands import Command
from canter.envs.quadruped.description import AIDA, digest_of, find_urdf, mesh_files
from canter.envs.quadruped.setup import Setup
from canter.envs.quadruped.urdf import UrdfError, parse_urdf

AIDA_LEG_LENGTH = THIGH_LENGTH + CALF_LENGTH
SECONDS_SHOWN = 1.0  # of the path that the command asks for
DOTS = 12


def open_view(render_mode: str, setup: Setup, arguments: RobotArguments, terrain: Flat) -> View[Command]:
    is_aida = arguments.urdf == AIDA and (setup.anatomy.forward, setup.anatomy.up) == ("x", "z")
    figure = AIDA_FIGURE if is_aida else _figure(setup, _visual_meshes(arguments))
    return (CommandWindow if render_mode == "human" else CommandCamera)(terrain, figure)


def _visual_meshes(arguments: RobotArguments) -> dict[str, Path] | None:
    """A run's description has only the collision meshes. The others must still be beside its URDF."""
    path, stored = find_urdf(arguments.urdf), arguments.description
    if stored and not stored.digests:
        return {}
    try:
        if path is None:
            raise UrdfError("the file is missing.")
        files = mesh_files(parse_urdf(stored.urdf if stored else path.read_text("utf-8-sig")), path)
        if stored and (changed := [name for name, file in files.items() if digest_of(file) != stored.digests[name]]):
            raise UrdfError(f"the mesh '{changed[0]}' has changed.")
    except UrdfError as error:
        warnings.warn(f"{arguments.urdf}: {error} The robot is drawn with its collision shapes.", stacklevel=2)
        return None
    return files


def _figure(setup: Setup, meshes: dict[str, Path] | None) -> Figure:
    anatomy = setup.anatomy

    def load(bullet: Bullet) -> tuple[int, list[int], list[int]]:
        with model.urdf_file(anatomy, visual=True, meshes=meshes) as path:
            body = bullet.loadURDF(path, useFixedBase=True, flags=FLAGS)
        along_legs = [name for name in model.LINKS if name.endswith(("thigh", "calf", "foot"))]
        return body, bullet.joint_ids(body, model.MOTORS), bullet.joint_ids(body, along_legs)

    outlines = [outline(shape, anatomy.hulls)[0] for shape in anatomy.trunk.collisions]
    points = np.vstack([*outlines, *(leg.pivots[0] for leg in anatomy.legs)])
    middle, half, length = (points.max(axis=0) + points.min(axis=0)) / 2, np.ptp(points, axis=0) / 2, anatomy.leg_length
    # Visual shapes often stick out of the collision shapes.
    corners = middle + np.array([*itertools.product((-1, 1), repeat=3)]) * (half + 0.35 * length)
    scale = max(length / AIDA_LEG_LENGTH, half.max() / 0.5)
    return Figure(load, scale, corners, (middle + ROUNDED_SQUARE * half) * (1, 1, 0), 0.3 * length, 0.06 * length)


def _path(state: RobotState, command: Command) -> np.ndarray:
    """Poses along the path that the command asks for, as rows of x, y and yaw."""
    seconds = np.linspace(0, SECONDS_SHOWN, DOTS + 1)
    yaws = math.atan2(state.forward[1], state.forward[0]) + command.turn * seconds
    moves = complex(command.forward, command.left) * np.exp(1j * yaws) * seconds[1]
    places = complex(*state.position[:2]) + moves.cumsum() - moves
    return np.column_stack([places.real, places.imag, yaws])


class CommandCamera(Camera[Command]):
    def _paint_scene(self, image: Image.Image, state: RobotState, legs: np.ndarray, goal: Command) -> None:
        """Paint dots along the commanded path, and a chevron where the robot's nose should be after it."""
        draw, path, scale = ImageDraw.Draw(image, "RGBA"), _path(state, goal), self._figure.scale
        if any(goal):
            self._paint(draw, self._on_ground(path[:, None] + 0.018 * scale * ROUNDED_SQUARE[::4]), TARGET_COLOUR)
            (x, y, yaw), chevron = path[-1], np.array([0.22, -0.1 + 0.14j, 0, -0.1 - 0.14j]) * scale
            corners = complex(x, y) + chevron * np.exp(1j * yaw)
            self._paint(
                draw, self._on_ground(np.column_stack([corners.real, corners.imag, corners.real])), TARGET_COLOUR
            )
        self._paint_shadow(image, state, legs)
        self._paint_robot(image, state, legs)


class CommandWindow(Window[Command]):
    def __init__(self, terrain: Flat, figure: Figure) -> None:
        super().__init__(terrain, figure)
        self._dots = [self._add(pybullet.GEOM_SPHERE, TARGET_COLOUR, radius=0.018 * figure.scale) for _ in range(4)]

    def _mark(self, state: RobotState, goal: Command) -> None:
        for dot, (x, y, _) in zip(self._dots, _path(state, goal)[DOTS // 4 :: DOTS // 4].tolist(), strict=True):
            self._bullet.resetBasePositionAndOrientation(dot, (x, y, self._terrain.height(x, y)), UPRIGHT)

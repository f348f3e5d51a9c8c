"""Aida and her next waypoint, in both render modes."""

import math

import numpy as np
import pybullet
from PIL import Image, ImageDraw

from canter.envs.aida import model
from canter.envs.aida.route import REACHED_WITHIN, Point
from canter.envs.aida.visuals import shells
from canter.envs.bullet import UPRIGHT, Bullet
from canter.envs.legged.camera import ROUNDED_SQUARE, UNIT_CIRCLE, Camera
from canter.envs.legged.state import RobotState
from canter.envs.legged.terrain import Flat
from canter.envs.legged.view import TARGET_COLOUR, Figure
from canter.envs.legged.window import Window

POLE_HEIGHT = 0.7
MAX_DOTS = 30


def _load(bullet: Bullet) -> tuple[int, list[int], list[int]]:
    body = model.load(bullet, visual=True)
    return body, model.link_ids(bullet, body, *model.JOINTS), model.link_ids(bullet, body, "hip", "knee", "ankle")


FIGURE = Figure(
    _load,
    scale=1,
    trunk_corners=np.concatenate([shell.corners for shell in shells("trunk", 0, 0)]),
    trunk_outline=ROUNDED_SQUARE * (0.42, 0.14, 0) + (0.05, 0, 0),
    leg_radius=0.1,
    foot_radius=model.FOOT_RADIUS,
)


class AidaCamera(Camera[Point]):
    def __init__(self, terrain: Flat) -> None:
        super().__init__(terrain, FIGURE)

    def _paint_scene(self, image: Image.Image, state: RobotState, legs: np.ndarray, goal: Point) -> None:
        draw, (x, y, _) = ImageDraw.Draw(image, "RGBA"), state.position
        pole = self._on_ground(np.array([(*goal, 0.0)]))[0]
        circle = self._on_ground(pole + REACHED_WITHIN * UNIT_CIRCLE)
        self._paint(draw, circle, fill=(*TARGET_COLOUR, 90), outline=TARGET_COLOUR)
        self._paint_trail(draw, pole, np.array([x, y, 0]))
        self._paint_shadow(image, state, legs)
        pole_is_behind = self._project(pole)[2] > self._project(np.array(state.position))[2]
        if pole_is_behind:
            self._paint_flag(draw, pole)
        self._paint_robot(image, state, legs)
        if not pole_is_behind:
            self._paint_flag(draw, pole)

    def _paint_trail(self, draw: ImageDraw.ImageDraw, target: np.ndarray, robot: np.ndarray) -> None:
        """Paint dots from the robot to the target, which may be out of the frame."""
        distance = math.dist(target[:2], robot[:2])
        along = np.arange(distance, REACHED_WITHIN, -0.15)[:MAX_DOTS, None, None]
        dots = target + (robot - target) * along / distance + 0.02 * UNIT_CIRCLE[::4]
        self._paint(draw, self._on_ground(dots), TARGET_COLOUR)

    def _paint_flag(self, draw: ImageDraw.ImageDraw, foot: np.ndarray) -> None:
        top = POLE_HEIGHT
        outline = [(-0.007, 0), (-0.007, top), (0.22, top - 0.07), (0.007, top - 0.14), (0.007, 0)]
        self._paint(draw, foot + np.array(outline) @ [self._view[:3, 0], (0, 0, 1)], TARGET_COLOUR)


class AidaWindow(Window[Point]):
    def __init__(self, terrain: Flat) -> None:
        super().__init__(terrain, FIGURE)
        self._marker = [
            self._add(pybullet.GEOM_CYLINDER, TARGET_COLOUR, radius=REACHED_WITHIN, length=0.01),
            self._add(pybullet.GEOM_CYLINDER, TARGET_COLOUR, radius=0.012, length=2 * POLE_HEIGHT),
        ]

    def _mark(self, state: RobotState, goal: Point) -> None:
        for part in self._marker:
            self._bullet.resetBasePositionAndOrientation(part, (*goal, self._terrain.height(*goal)), UPRIGHT)

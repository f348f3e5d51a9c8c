"""`rgb_array` rendering: a camera that follows the robot and needs no display.

PyBullet's software renderer draws only the robot. It is slow over large surfaces and its
shadows do not work, so the floor, the shadow and the goal are painted with Pillow.
"""

import math
from abc import abstractmethod

import numpy as np
import pybullet
from PIL import Image, ImageDraw

from canter.envs.bullet import Bullet
from canter.envs.legged.state import RobotState
from canter.envs.legged.terrain import Flat
from canter.envs.legged.view import CAMERA_PITCH, CAMERA_YAW, Figure, Goal, Point, View

OVERSAMPLING = 2
WIDTH, HEIGHT = 480 * OVERSAMPLING, 360 * OVERSAMPLING
ROBOT_DETAIL = 0.7  # the robot's pixels are the dearest, so it is oversampled less
FOCAL_LENGTH = 500 * OVERSAMPLING
DISTANCE, NEAR, FAR = 3.0, 0.5, 20.0
LIGHT = np.array([0.25, -0.3, 1.0])
HAZE = (222, 233, 243)
HAZY_FROM, HAZY_UNTIL = 4.0, 9.0
TILES_EACH_WAY = 17
SHADOW = (25, 40, 70, 70)
UNIT_CIRCLE = np.array([(math.cos(angle), math.sin(angle), 0) for angle in np.linspace(0, math.tau, 33)])
AROUND = np.array([(1, 1), (-1, -1)])
ROUNDED_SQUARE = np.sign(UNIT_CIRCLE) * np.abs(UNIT_CIRCLE) ** 0.4

Ink = int | tuple[int, ...]  # a colour, as Pillow takes it


class Camera(View[Goal]):
    def __init__(self, terrain: Flat, figure: Figure) -> None:
        super().__init__(terrain, figure, Bullet())
        self._near = NEAR * figure.scale
        self._floor_centre = (math.inf, math.inf)

    def show(self, state: RobotState, goal: Goal, seconds: float) -> np.ndarray:
        self._pose(state)
        (x, y, z), scale = state.position, self._figure.scale
        focus = (x, y, max(z - 0.35 * scale, 0.35 * scale))  # steady while it walks, and raised on a rack
        view = pybullet.computeViewMatrixFromYawPitchRoll(focus, DISTANCE * scale, CAMERA_YAW, CAMERA_PITCH, 0, 2)
        self._view = np.reshape(view, (4, 4))
        links = self._bullet.getLinkStates(self._body, self._leg_links, False, True)
        legs = np.reshape([link[4] for link in links], (4, 3, 3))

        image = Image.new("RGB", (WIDTH, HEIGHT), HAZE)
        self._paint_floor(ImageDraw.Draw(image), (round(x), round(y)))
        self._paint_scene(image, state, legs, goal)
        return np.array(image.reduce(OVERSAMPLING))

    @abstractmethod
    def _paint_scene(self, image: Image.Image, state: RobotState, legs: np.ndarray, goal: Goal) -> None:
        """Paint the goal, and call `_paint_shadow` and `_paint_robot`."""

    def _project(self, points: np.ndarray) -> np.ndarray:
        """Project world points to pixel column, pixel row and depth."""
        seen = (points.reshape(-1, 3) @ self._view[:3, :3] + self._view[3, :3]) * (1, -1, -1)  # right, down and ahead
        seen[:, :2] = seen[:, :2] * (FOCAL_LENGTH / np.maximum(seen[:, 2:], self._near)) + (WIDTH / 2, HEIGHT / 2)
        return np.reshape(seen, points.shape)

    def _on_ground(self, points: np.ndarray) -> np.ndarray:
        lowered = [(x, y, self._terrain.height(x, y)) for x, y, _ in points.reshape(-1, 3).tolist()]
        return np.reshape(lowered, points.shape)

    def _paint(self, draw: ImageDraw.ImageDraw, shapes: np.ndarray, fill: Ink, outline: Ink | None = None) -> None:
        """Paint one polygon, or an array of them."""
        corner_count = shapes.shape[-2]
        projected = self._project(shapes).reshape(-1, corner_count, 3)
        ahead = projected[projected[..., 2].min(axis=1) > self._near]
        for corners in ahead[..., :2].reshape(-1, 2 * corner_count).tolist():
            draw.polygon(corners, fill)
            if outline:
                draw.line(corners, outline, width=2 * OVERSAMPLING)

    def _paint_floor(self, draw: ImageDraw.ImageDraw, around: Point) -> None:
        if around != self._floor_centre:
            colours, quads = zip(*self._floor(around, TILES_EACH_WAY), strict=True)
            self._quads = np.array(quads)
            self._floor_centre = around
            normals = np.cross(self._quads[:, 2] - self._quads[:, 0], self._quads[:, 3] - self._quads[:, 1])
            slope_shade = 1 + 1.2 * (normals[:, :2] @ LIGHT[:2]) / np.linalg.norm(normals, axis=1)
            shade = slope_shade + 2 * self._quads[:, :, 2].mean(axis=1)  # higher ground is lighter
            self._colours = np.minimum(np.array(colours) * shade[:, None], 255)
        projected = self._project(self._quads)
        corners, depth = projected[..., :2], projected[..., 2].min(axis=1)
        haze = np.interp(depth, (HAZY_FROM, HAZY_UNTIL), (0, 1))[:, None]
        colours = (self._colours * (1 - haze) + haze * HAZE).astype(int)
        in_frame = (corners.max(axis=1) > 0).all(axis=1) & (corners.min(axis=1) < (WIDTH, HEIGHT)).all(axis=1)
        order = np.argsort(-depth)
        order = order[(in_frame & (depth > self._near) & (depth < HAZY_UNTIL))[order]]
        for polygon, colour in zip(corners[order].reshape(-1, 8).tolist(), colours[order].tolist(), strict=True):
            draw.polygon(polygon, tuple(colour))

    def _paint_shadow(self, image: Image.Image, state: RobotState, legs: np.ndarray) -> None:
        def cast(points: np.ndarray) -> np.ndarray:
            return self._on_ground(points - (points - self._on_ground(points))[..., 2:] * LIGHT)

        mask = Image.new("L", image.size)
        draw, legs = ImageDraw.Draw(mask), cast(legs)
        self._paint(draw, cast(state.position + self._figure.trunk_outline @ state.rotation.T), SHADOW[3])
        self._paint(draw, legs[:, -1:] + 1.2 * self._figure.foot_radius * UNIT_CIRCLE, SHADOW[3])
        for leg in self._project(legs)[..., :2].reshape(len(legs), -1).tolist():
            draw.line(leg, SHADOW[3], width=6 * OVERSAMPLING, joint="curve")
        if box := mask.getbbox():
            image.paste(SHADOW[:3], box, mask.crop(box))

    def _paint_robot(self, image: Image.Image, state: RobotState, legs: np.ndarray) -> None:
        """Render only the part of the frame that the robot is in."""
        around_joints = legs.reshape(-1, 1, 3) + self._figure.leg_radius * AROUND @ self._view[:3, :2].T
        corners = state.position + self._figure.trunk_corners @ state.rotation.T
        pixels = self._project(np.vstack([*around_joints, corners]))[:, :2]
        left, top = (pixels.min(axis=0) - 1).astype(int)
        right, bottom = (pixels.max(axis=0) + 2).astype(int)
        edges = np.array([left - WIDTH / 2, right - WIDTH / 2, HEIGHT / 2 - bottom, HEIGHT / 2 - top])
        rgba, bodies = self._bullet.render(
            round(ROBOT_DETAIL * (right - left)),
            round(ROBOT_DETAIL * (bottom - top)),
            self._view.ravel(),
            pybullet.computeProjectionMatrix(*edges * self._near / FOCAL_LENGTH, self._near, FAR),
            lightDirection=LIGHT * (1.5, 2.5, 1),
            lightAmbientCoeff=0.62,
            lightDiffuseCoeff=0.42,
        )
        # With a clear black background, the alpha is premultiplied already, which Pillow would do to resize it.
        premultiplied = rgba.view(np.uint32)[..., 0] * (bodies >= 0)
        robot = Image.frombytes("RGBa", bodies.shape[::-1], premultiplied.tobytes())
        robot = robot.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        image.paste(robot, (left, top), robot)

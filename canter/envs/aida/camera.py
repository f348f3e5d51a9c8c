"""`rgb_array` rendering: a camera that follows Aida and needs no display.

PyBullet's software renderer draws only the robot. It is slow over large surfaces and its
shadows do not work, so the floor, the shadow and the target are painted with Pillow.
"""

import math

import numpy as np
import pybullet
from PIL import Image, ImageDraw

from canter.envs.aida import model
from canter.envs.aida.robot import RobotState
from canter.envs.aida.route import REACHED_WITHIN, Point
from canter.envs.aida.terrain import Flat
from canter.envs.aida.view import CAMERA_PITCH, CAMERA_YAW, POLE_HEIGHT, TARGET_COLOUR, View
from canter.envs.aida.visuals import shells
from canter.envs.bullet import Bullet

OVERSAMPLING = 2
WIDTH, HEIGHT = 480 * OVERSAMPLING, 360 * OVERSAMPLING
ROBOT_DETAIL = 0.7  # the robot's pixels are the dearest, so she is oversampled less
FOCAL_LENGTH = 500 * OVERSAMPLING
DISTANCE, NEAR, FAR = 3.0, 0.5, 20.0
LIGHT = np.array([0.25, -0.3, 1.0])
HAZE = (222, 233, 243)
HAZY_FROM, HAZY_UNTIL = 4.0, 9.0
TILES_EACH_WAY = 17
MAX_DOTS = 30
SHADOW = (25, 40, 70, 70)
UNIT_CIRCLE = np.array([(math.cos(angle), math.sin(angle), 0) for angle in np.linspace(0, math.tau, 33)])
LEG_RADIUS, AROUND = 0.1, np.array([(1, 1), (-1, -1)])  # no part of a leg is farther from the line through its joints
TRUNK_OUTLINE = np.sign(UNIT_CIRCLE) * np.abs(UNIT_CIRCLE) ** 0.4 * (0.42, 0.14, 0) + (0.05, 0, 0)  # from above
TRUNK_CORNERS = np.concatenate([shell.corners for shell in shells("trunk", 0, 0)])

Ink = int | tuple[int, ...]  # a colour, as Pillow takes it


class Camera(View):
    def __init__(self, terrain: Flat) -> None:
        super().__init__(terrain, Bullet())
        self._leg_links = model.link_ids(self._bullet, self._body, "hip", "knee", "ankle")
        self._floor_centre = (math.inf, math.inf)

    def show(self, state: RobotState, target: Point, seconds: float) -> np.ndarray:
        self._pose(state)
        x, y, z = state.position
        focus = (x, y, max(z - 0.35, 0.35))  # steady while she walks, and raised when she hangs on the rack
        view = pybullet.computeViewMatrixFromYawPitchRoll(focus, DISTANCE, CAMERA_YAW, CAMERA_PITCH, 0, upAxisIndex=2)
        self._view = np.reshape(view, (4, 4))
        links = self._bullet.getLinkStates(self._body, self._leg_links, False, True)
        legs = np.reshape([link[4] for link in links], (4, 3, 3))

        image = Image.new("RGB", (WIDTH, HEIGHT), HAZE)
        draw = ImageDraw.Draw(image, "RGBA")
        self._paint_floor(ImageDraw.Draw(image), (round(x), round(y)))
        pole = self._on_ground(np.array([(*target, 0.0)]))[0]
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
        return np.array(image.reduce(OVERSAMPLING))

    def _project(self, points: np.ndarray) -> np.ndarray:
        """Project world points to pixel column, pixel row and depth."""
        seen = (points.reshape(-1, 3) @ self._view[:3, :3] + self._view[3, :3]) * (1, -1, -1)  # right, down and ahead
        seen[:, :2] = seen[:, :2] * (FOCAL_LENGTH / np.maximum(seen[:, 2:], NEAR)) + (WIDTH / 2, HEIGHT / 2)
        return np.reshape(seen, points.shape)

    def _on_ground(self, points: np.ndarray) -> np.ndarray:
        lowered = [(x, y, self._terrain.height(x, y)) for x, y, _ in points.reshape(-1, 3).tolist()]
        return np.reshape(lowered, points.shape)

    def _paint(self, draw: ImageDraw.ImageDraw, shapes: np.ndarray, fill: Ink, outline: Ink | None = None) -> None:
        """Paint one polygon, or an array of them."""
        corner_count = shapes.shape[-2]
        projected = self._project(shapes).reshape(-1, corner_count, 3)
        ahead = projected[projected[..., 2].min(axis=1) > NEAR]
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
        order = order[(in_frame & (depth > NEAR) & (depth < HAZY_UNTIL))[order]]
        for polygon, colour in zip(corners[order].reshape(-1, 8).tolist(), colours[order].tolist(), strict=True):
            draw.polygon(polygon, tuple(colour))

    def _paint_trail(self, draw: ImageDraw.ImageDraw, target: np.ndarray, robot: np.ndarray) -> None:
        """Paint dots from the robot to the target, which may be out of the frame."""
        distance = math.dist(target[:2], robot[:2])
        along = np.arange(distance, REACHED_WITHIN, -0.15)[:MAX_DOTS, None, None]
        dots = target + (robot - target) * along / distance + 0.02 * UNIT_CIRCLE[::4]
        self._paint(draw, self._on_ground(dots), TARGET_COLOUR)

    def _paint_shadow(self, image: Image.Image, state: RobotState, legs: np.ndarray) -> None:
        def cast(points: np.ndarray) -> np.ndarray:
            return self._on_ground(points - (points - self._on_ground(points))[..., 2:] * LIGHT)

        mask = Image.new("L", image.size)
        draw, legs = ImageDraw.Draw(mask), cast(legs)
        self._paint(draw, cast(state.position + TRUNK_OUTLINE @ state.rotation.T), SHADOW[3])
        self._paint(draw, legs[:, -1:] + 1.2 * model.FOOT_RADIUS * UNIT_CIRCLE, SHADOW[3])
        for leg in self._project(legs)[..., :2].reshape(len(legs), -1).tolist():
            draw.line(leg, SHADOW[3], width=6 * OVERSAMPLING, joint="curve")
        if box := mask.getbbox():
            image.paste(SHADOW[:3], box, mask.crop(box))

    def _paint_flag(self, draw: ImageDraw.ImageDraw, foot: np.ndarray) -> None:
        top = POLE_HEIGHT
        outline = [(-0.007, 0), (-0.007, top), (0.22, top - 0.07), (0.007, top - 0.14), (0.007, 0)]
        self._paint(draw, foot + np.array(outline) @ [self._view[:3, 0], (0, 0, 1)], TARGET_COLOUR)

    def _paint_robot(self, image: Image.Image, state: RobotState, legs: np.ndarray) -> None:
        """Render only the part of the frame that the robot is in."""
        around_joints = legs.reshape(-1, 1, 3) + LEG_RADIUS * AROUND @ self._view[:3, :2].T
        pixels = self._project(np.vstack([*around_joints, state.position + TRUNK_CORNERS @ state.rotation.T]))[:, :2]
        left, top = (pixels.min(axis=0) - 1).astype(int)
        right, bottom = (pixels.max(axis=0) + 2).astype(int)
        edges = np.array([left - WIDTH / 2, right - WIDTH / 2, HEIGHT / 2 - bottom, HEIGHT / 2 - top])
        rgba, bodies = self._bullet.render(
            round(ROBOT_DETAIL * (right - left)),
            round(ROBOT_DETAIL * (bottom - top)),
            self._view.ravel(),
            pybullet.computeProjectionMatrix(*edges * NEAR / FOCAL_LENGTH, NEAR, FAR),
            lightDirection=LIGHT * (1.5, 2.5, 1),
            lightAmbientCoeff=0.62,
            lightDiffuseCoeff=0.42,
        )
        # With a clear black background, the alpha is premultiplied already, which Pillow would do to resize it.
        premultiplied = rgba.view(np.uint32)[..., 0] * (bodies >= 0)
        robot = Image.frombytes("RGBa", bodies.shape[::-1], premultiplied.tobytes())
        robot = robot.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        image.paste(robot, (left, top), robot)

"""The rendered frame. PyBullet draws the bodies, and Pillow the table, the shadows and the goal."""

import itertools

import numpy as np
import pybullet
from PIL import Image, ImageDraw, ImageOps

from canter.envs.gripper.camera import FAR, LIGHT, NEAR, Camera
from canter.envs.gripper.world import HALF_CUBE, HALF_PALM, World

WIDTH, HEIGHT, OVERSAMPLING, INSET = 400, 300, 2, 98
SIZE = WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING
VIEW = pybullet.computeViewMatrix((0.66, -0.26, 0.44), (0, 0, 0.095), (0, 0, 1))
PROJECTION = pybullet.computeProjectionMatrixFOV(34, WIDTH / HEIGHT, 0.1, 3)
TO_SCREEN = np.reshape(VIEW, (4, 4)) @ np.reshape(PROJECTION, (4, 4))
WALL, TILES, SHADOW, GOAL = "#dfe5ee", ("#c9b99c", "#d4c6ab"), (0, 0, 0, 60), (20, 160, 70)
PANEL = 115, 76, 140, 110
HALF_TABLE, TILE = 0.25, 0.05
CORNERS = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])


def draw(world: World, goal: np.ndarray, tolerance: float, camera: Camera | None) -> np.ndarray:
    image = Image.new("RGB", SIZE, WALL)
    pen = ImageDraw.Draw(image, "RGBA")
    positions = np.arange(TILE / 2 - HALF_TABLE, HALF_TABLE, TILE)
    for (row, x), (column, y) in itertools.product(enumerate(positions), repeat=2):
        pen.polygon(_on_table(np.array([x, y]), TILE / 2), TILES[(row + column) % 2])
    pen.polygon(_on_table(world.gripper, np.array(HALF_PALM[:2])), SHADOW)
    for cube in world.cubes:
        pen.polygon(_on_table(cube, HALF_CUBE), SHADOW)
    foot, middle, top = _pixels(np.array([[*goal[:2], 0], goal, goal + np.array([0, 0, tolerance])]))
    pen.line([foot, middle], (*GOAL, 150), OVERSAMPLING)
    pen.polygon(_on_table(goal, 0.005), GOAL)

    rgba, bodies = world.bullet.render(*SIZE, VIEW, PROJECTION, lightDirection=LIGHT)
    rgba[..., 3] = np.where(bodies > 0, 255, 0)
    sprite = Image.fromarray(rgba)
    image.paste(sprite, mask=sprite)
    pen.circle(middle, middle[1] - top[1], (*GOAL, 70), GOAL, OVERSAMPLING)
    if camera and camera.panel is not None:
        pen.polygon(_pixels(camera.panel), PANEL)
    image = image.reduce(OVERSAMPLING)
    if camera:
        image.paste(_inset(camera), (WIDTH - INSET - 6, 6))
    return np.array(image)


def _inset(camera: Camera) -> Image.Image:
    """Return the agent's image as an inset. In a depth image, nearer is brighter."""
    pixels = camera.render()
    if pixels.dtype != np.uint8:
        pixels = (255 * (FAR - pixels[..., 0]) / (FAR - NEAR)).astype(np.uint8)
    return ImageOps.expand(Image.fromarray(pixels).resize((INSET - 2,) * 2, Image.Resampling.NEAREST), 1)


def _on_table(centre: np.ndarray, half: float | np.ndarray) -> list[tuple[float, float]]:
    return _pixels(np.pad(centre[:2] + half * CORNERS, [(0, 0), (0, 1)]))


def _pixels(points: np.ndarray) -> list[tuple[float, float]]:
    x, y, _, depth = (np.pad(points, [(0, 0), (0, 1)], constant_values=1) @ TO_SCREEN).T
    return list(zip((1 + x / depth) * SIZE[0] / 2, (1 - y / depth) * SIZE[1] / 2, strict=True))

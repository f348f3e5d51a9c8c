"""Aida's visual shapes: rounded shells over her links, which play no part in the physics."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from canter.envs.bullet import Vector

COLOURS = {
    "orange": (1.0, 0.52, 0.1),
    "white": (0.98, 0.98, 0.96),
    "graphite": (0.24, 0.26, 0.31),
    "cyan": (0.3, 0.95, 1.0),
}
MERIDIANS, PARALLELS = 12, 8
LONGEST_EDGE = 0.06


class Shell(NamedTuple):
    """A box with rounded edges; with enough rounding, a capsule or a ball."""

    colour: str
    size: Vector
    rounding: float
    centre: Vector = (0.0, 0.0, 0.0)
    pitch: float = 0.0
    taper: float = 0.0  # how much wider the top is than the middle, as a fraction

    @property
    def corners(self) -> np.ndarray:
        """The corners of a box that holds it, in the frame of its joint."""
        wider = 1 + abs(self.taper)
        x, y, z = (np.array([*itertools.product((-0.5, 0.5), repeat=3)]) * self.size * (wider, wider, 1)).T
        cos, sin = math.cos(self.pitch), math.sin(self.pitch)
        return np.add(self.centre, np.column_stack([cos * x + sin * z, y, cos * z - sin * x]))

    def write_obj(self, path: Path) -> None:
        """Write an OBJ mesh: a sphere whose eight octants are moved apart to the box's corners."""
        longitude = (np.arange(MERIDIANS) + 0.5) * math.tau / MERIDIANS
        latitude = np.linspace(-1, 1, PARALLELS)[:, None] * (math.pi / 2 - 1e-3)
        sphere = np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)
        directions = np.stack(np.broadcast_arrays(*sphere), axis=-1).reshape(-1, 3)
        half = np.array(self.size) / 2
        radii = np.minimum(half, self.rounding)
        vertices = np.sign(directions) * (half - radii) + directions * radii
        vertices[:, :2] *= 1 + self.taper * vertices[:, 2:] / half[2]
        normals = directions / radii
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)

        ring = np.arange(len(vertices)).reshape(PARALLELS, MERIDIANS)
        beside = np.roll(ring, -1, axis=1)
        sides = np.stack([ring[:-1], beside[:-1], beside[1:], ring[1:]], axis=-1).reshape(-1, 4)
        corners = ring[:, :: MERIDIANS // 4]
        quads = np.hstack([vertices, normals])[[*sides, corners[0, ::-1], corners[-1]]]
        points, numbers = np.unique(np.concatenate([*map(_split, quads)]).reshape(-1, 6), axis=0, return_inverse=True)
        lines = [f"v {x} {y} {z}\nvn {a} {b} {c}" for x, y, z, a, b, c in points.tolist()]
        faces = ["f " + " ".join(f"{i}//{i}" for i in face) for face in (numbers.reshape(-1, 4) + 1).tolist()]
        path.write_text("\n".join(lines + faces))


def _split(quad: np.ndarray) -> np.ndarray:
    """Cut a quad into short ones. PyBullet's software renderer tests every pixel of a triangle's bounding box.

    :param quad: Four corners, each with its position and its normal.
    """
    across, up = (math.ceil(math.dist(quad[0, :3], quad[corner, :3]) / LONGEST_EDGE) for corner in (1, 3))
    if across == up == 1:
        return quad[None]
    grid = np.linspace(np.linspace(quad[0], quad[1], across + 1), np.linspace(quad[3], quad[2], across + 1), up + 1)
    return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2).reshape(-1, 4, 6)


def shells(part: str, thigh_length: float, calf_length: float) -> list[Shell]:
    """Return the shells of a body part, in the frame of the joint that moves it."""
    return {
        "trunk": [
            Shell("orange", (0.72, 0.25, 0.15), 0.06, (0, 0, 0.035)),
            Shell("graphite", (0.5, 0.2, 0.12), 0.04, (0, 0, -0.04)),
            Shell("white", (0.3, 0.13, 0.05), 0.02, (-0.06, 0, 0.11)),
            Shell("graphite", (0.09, 0.1, 0.16), 0.04, (0.35, 0, 0.11), pitch=0.7),
            Shell("white", (0.18, 0.19, 0.14), 0.06, (0.43, 0, 0.18)),
            Shell("graphite", (0.1, 0.16, 0.085), 0.04, (0.48, 0, 0.18)),
            *(Shell("cyan", (0.03, 0.035, 0.04), 0.02, (0.52, y, 0.184)) for y in (0.038, -0.038)),
            *(Shell("orange", (0.05, 0.025, 0.09), 0.03, (0.39, y, 0.26), -0.3, -0.4) for y in (0.06, -0.06)),
            Shell("graphite", (0.025, 0.025, 0.2), 0.02, (-0.4, 0, 0.13), pitch=-0.8, taper=-0.3),
        ],
        "shoulder": [Shell("graphite", (0.11, 0.13, 0.11), 0.04)],
        "thigh": [Shell("white", (0.09, 0.055, thigh_length + 0.09), 0.045, (0, 0, 0.015 - thigh_length / 2), 0, 0.3)],
        "calf": [
            Shell("orange", (0.07, 0.075, 0.07), 0.03),
            Shell("graphite", (0.04, 0.034, calf_length), 0.02, (0, 0, -calf_length / 2), taper=0.25),
        ],
        "foot": [Shell("graphite", (0.08, 0.07, 0.08), 0.04)],
    }[part]

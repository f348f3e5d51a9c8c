"""Paints the scenery in perspective, with no display.

The ground is flat, so an image of it is a projective warp of its map. Pillow does that several times as fast as
PyBullet's software renderer draws a textured plane.
"""

import cmath
import itertools
import math

import numpy as np
from PIL import Image, ImageDraw

from canter.envs.drive.scenery import GRASS, HILLS, MAP_REDUCTIONS, PIXELS_PER_METRE, Scenery

SKY, HAZE, LEAVES, TRUNK = (122, 174, 232), (206, 222, 232), (34, 98, 58), (96, 70, 46)
HAZY_WITHIN = 45.0  # the distance in metres at which haze hides 63% of a colour
NEAREST_TREE = 0.5


class Camera:
    """A level camera whose image is shifted, so that the horizon lies at `horizon` and uprights stay upright."""

    def __init__(self, size: tuple[int, int], focal_length: float, horizon: int, height: float) -> None:
        self.size, self.focal_length, self.horizon, self.height = size, focal_length, horizon, height
        rows = np.arange(size[1]) + 0.5 - horizon
        depths = focal_length * height / np.abs(rows)
        opacity = np.where(rows < 0, 1, 1 - np.exp(-depths / HAZY_WITHIN))
        blueness = np.clip(-rows / horizon, 0, 1)[:, None]
        sky_and_haze = np.column_stack([blueness * SKY + (1 - blueness) * HAZE, 255 * opacity])
        self._sky_and_haze = Image.fromarray(sky_and_haze.astype(np.uint8)[:, None].repeat(size[0], axis=1))
        # Each row reads the map whose pixels are about as large as its own are on the ground.
        footprints = PIXELS_PER_METRE * depths / focal_length * np.sqrt(depths / height) / 2
        levels = np.searchsorted(MAP_REDUCTIONS[1:], footprints)
        bands = itertools.groupby(range(horizon + 1, size[1]), levels.__getitem__)
        self._bands = [(level, band[0], len(band)) for level, rows in bands if (band := list(rows))]
        self._columns = np.linspace(0, size[0], 33)
        self._bearings = np.arctan((size[0] / 2 - self._columns) / focal_length)

    def render(self, scenery: Scenery, eye: complex, heading: complex) -> Image.Image:
        image = Image.new("RGB", self.size, GRASS)
        for level, top, rows in self._bands:
            image.paste(self._ground(scenery, eye, heading, level, top, rows), (0, top))
        image.paste(self._sky_and_haze, mask=self._sky_and_haze)
        draw = ImageDraw.Draw(image)
        degrees = np.degrees(self._bearings + cmath.phase(heading))
        rise = np.interp(degrees % 360, np.arange(361), np.resize(scenery.ridge, 361)) / np.cos(self._bearings)
        ridge = np.column_stack([self._columns, self.horizon - self.focal_length * rise]).ravel().tolist()
        draw.polygon([0, self.horizon, *ridge, self.size[0], self.horizon], HILLS)
        self._paint_trees(draw, (scenery.trees - eye) / heading, scenery.tree_heights)
        return image

    def _ground(self, scenery: Scenery, eye: complex, heading: complex, level: int, top: int, rows: int) -> Image.Image:
        # The pixel (x, y) of the band shows eye + heading * height * (focal + i (middle - x)) / (y + drop).
        scale, drop = PIXELS_PER_METRE / MAP_REDUCTIONS[level], top - self.horizon
        origin, reach = (eye - scenery.corner) * scale, heading * self.height * scale
        constant = origin + reach * complex(self.focal_length, self.size[0] / 2) / drop
        terms = [-1j * reach / drop, origin / drop, constant]
        warp = [*(term.real for term in terms), *(term.imag for term in terms), 0, 1 / drop]
        return scenery.maps[level].transform(
            (self.size[0], rows), Image.Transform.PERSPECTIVE, warp, Image.Resampling.BILINEAR, fillcolor=GRASS
        )

    def _paint_trees(self, draw: ImageDraw.ImageDraw, trees: np.ndarray, heights: np.ndarray) -> None:
        """Paint `trees`, whose real parts lie ahead of the camera and whose imaginary parts lie to its left."""
        in_view = (trees.real > NEAREST_TREE) & (np.abs(trees.imag) < trees.real * self.size[0] / self.focal_length)
        for index in sorted(in_view.nonzero()[0].tolist(), key=lambda index: -trees[index].real):
            tree = complex(trees[index])
            zoom = self.focal_length / tree.real
            haze = 1 - math.exp(-tree.real / HAZY_WITHIN)
            x, foot = self.size[0] / 2 - tree.imag * zoom, self.horizon + self.height * zoom
            tall = float(heights[index]) * zoom
            trunk, leaves = (
                tuple(round(own + haze * (far - own)) for own, far in zip(colour, HAZE, strict=True))
                for colour in (TRUNK, LEAVES)
            )
            branches = foot - 0.2 * tall
            draw.rectangle((x - 0.04 * tall, branches, x + 0.04 * tall, foot), trunk)
            draw.polygon((x - 0.27 * tall, branches, x, foot - tall, x + 0.27 * tall, branches), leaves)

"""The scenery around a track: a top-down map with the road painted on it, trees, and hills on the horizon."""

import functools
import math

import numpy as np
from PIL import Image, ImageDraw

from canter.envs.drive.track import HALF_WIDTH, SPACING, Track

PIXELS_PER_METRE, OVERSAMPLING = 32, 2
MARGIN = 6.0  # how far the map extends beyond the centre line, in metres
GRASS, DARK_GRASS, ASPHALT = (96, 152, 72), (86, 141, 66), (78, 80, 86)
WHITE, YELLOW, HILLS = (240, 240, 236), (244, 200, 48), (150, 176, 184)
LINE_WIDTH, DASH = 0.16, 1.0
N_TREES = 36
SHADE = 0.62  # the fraction of light that remains in the shade
MAP_REDUCTIONS = (1, 2, 4, 8)  # mipmap levels, for ground that is further away


class Scenery:
    def __init__(self, track: Track, has_shade: bool) -> None:
        rng = np.random.default_rng([round(1000 * phase) for _, _, phase in track.waves])
        self.track = track
        xs, ys = track.points.real, track.points.imag
        self.corner = complex(xs.min() - MARGIN, ys.min() - MARGIN)
        extent = complex(np.ptp(xs) + 2 * MARGIN, np.ptp(ys) + 2 * MARGIN)
        spots = self.corner + extent.real * rng.random(400) + 1j * extent.imag * rng.random(400)
        self.trees = np.array([spot for spot in spots if abs(track.locate(spot).across) > HALF_WIDTH + 2][:N_TREES])
        self.tree_heights = rng.uniform(1.6, 3.0, len(self.trees))
        bearings = np.linspace(0, math.tau, 360, endpoint=False)
        ridge = sum(np.cos(count * bearings + rng.uniform(0, math.tau)) / count**0.7 for count in (2, 3, 5, 8, 13, 21))
        self.ridge = 0.06 + 0.028 * ridge  # the tangent of its elevation, at each degree

        self._scale = PIXELS_PER_METRE * OVERSAMPLING
        fine = Image.new("RGB", (round(extent.real * self._scale), round(extent.imag * self._scale)), GRASS)
        draw = ImageDraw.Draw(fine)
        for spot in spots:
            draw.circle(self._pixels(np.array([spot])), rng.uniform(0.2, 0.9) * self._scale, DARK_GRASS)
        self._paint_road(draw)
        for along in rng.choice(len(track.points), 10 if has_shade else 0):
            centre = self._pixels(track.points[[along]] + complex(*rng.uniform(-1.5, 1.5, 2)))
            shade = (0, 0, 30, round(255 * (1 - SHADE)))
            ImageDraw.Draw(fine, "RGBA").circle(centre, rng.uniform(1, 2.5) * self._scale, shade)
        self.maps = [fine.reduce(OVERSAMPLING)]
        self.maps += [self.maps[0].reduce(factor) for factor in MAP_REDUCTIONS[1:]]

    def _paint_road(self, draw: ImageDraw.ImageDraw) -> None:
        count, dash = len(self.track.points), round(DASH / SPACING)
        stretches = [np.arange(first, first + dash + 1) % count for first in range(0, count, dash)]
        for stretch in stretches:
            self._paint_strip(draw, stretch, -HALF_WIDTH, HALF_WIDTH, WHITE)
        for index, stretch in enumerate(stretches):
            self._paint_strip(draw, stretch, LINE_WIDTH - HALF_WIDTH, HALF_WIDTH - LINE_WIDTH, ASPHALT)
            if index % 2:
                self._paint_strip(draw, stretch, -LINE_WIDTH / 2, LINE_WIDTH / 2, YELLOW)

    def _paint_strip(
        self, draw: ImageDraw.ImageDraw, stretch: np.ndarray, right: float, left: float, colour: tuple[int, ...]
    ) -> None:
        points, leftward = self.track.points[stretch], 1j * self.track.directions[stretch]
        outline = np.concatenate([points + right * leftward, (points + left * leftward)[::-1]])
        draw.polygon(self._pixels(outline), colour)

    def _pixels(self, points: np.ndarray) -> list[float]:
        """Convert points to the flat list that Pillow takes: x, y, x, y, ..."""
        return ((points - self.corner) * self._scale).view(np.float64).tolist()


@functools.lru_cache(2)
def scenery_of(track: Track, has_shade: bool) -> Scenery:
    return Scenery(track, has_shade)

"""The road's centre line: two fixed loops, and random ones."""

import functools
import math
from typing import NamedTuple

import numpy as np

LENGTH, HALF_WIDTH, SPACING = 140.0, 1.5, 0.2  # metres
# A loop is a circle with cosine waves added to its radius. Each has a frequency, a relative amplitude and a phase.
Waves = tuple[tuple[int, float, float], ...]
FIXED_WAVES: dict[int, Waves] = {
    0: ((2, 0.17, 0.4), (3, 0.21, 1.9), (4, 0.045, 0.3)),
    1: ((2, 0.12, 2.2), (3, 0.08, 0.5), (5, 0.14, 1.1), (6, 0.01, 4.0)),
}
TIGHTEST_BENDS = {0: (5.0, 7.0), 1: (2.8, 4.0)}  # by level, the range of a random loop's smallest radius
RIGHT_BEND = 12.0  # a random loop also has a right bend of at most this radius


class TrackPosition(NamedTuple):
    along: float  # from the start line
    across: float  # from the centre line, to the left


class Track:
    """A closed centre line, driven anticlockwise."""

    def __init__(self, waves: Waves) -> None:
        angles = np.linspace(0, math.tau, 4000)
        radii = 1 + sum(amplitude * np.cos(count * angles + phase) for count, amplitude, phase in waves)
        loop = radii * np.exp(1j * angles)
        along = np.concatenate([[0], np.abs(np.diff(loop)).cumsum()])
        scale = LENGTH / along[-1]
        self.waves = waves
        # Points and directions in the plane are complex numbers.
        self.points = np.interp(np.arange(round(LENGTH / SPACING)) * SPACING, along * scale, loop * scale)
        chords = np.roll(self.points, -1) - np.roll(self.points, 1)
        self.directions = chords / np.abs(chords)
        self.curvature = np.angle(np.roll(self.directions, -1) / np.roll(self.directions, 1)) / (2 * SPACING)

    def locate(self, point: complex) -> TrackPosition:
        index = int(np.abs(self.points - point).argmin())
        offset = complex((point - self.points[index]) / self.directions[index])
        return TrackPosition((index * SPACING + offset.real) % LENGTH, offset.imag)

    def pose_at(self, along: float, across: float = 0.0) -> tuple[complex, complex]:
        """Return the point at this track position, and the road's direction there."""
        index = round(along / SPACING) % len(self.points)
        return complex(self.points[index] + 1j * across * self.directions[index]), complex(self.directions[index])


@functools.cache
def fixed_track(level: int) -> Track:
    return Track(FIXED_WAVES[level])


def sample_track(rng: np.random.Generator, level: int) -> Track:
    least, most = TIGHTEST_BENDS[level]
    while True:
        counts = range(2, 5 + 2 * level)
        track = Track(tuple((count, rng.uniform(0, 0.6 / count), rng.uniform(0, math.tau)) for count in counts))
        if least <= 1 / np.abs(track.curvature).max() <= most and track.curvature.min() < -1 / RIGHT_BEND:
            return track

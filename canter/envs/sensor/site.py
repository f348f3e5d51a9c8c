"""The sensor, on a sphere that turns evenly. A sighting is an azimuth, an elevation and a range."""

import math

import numpy as np

from canter.envs.sensor.orbits import EARTH_RADIUS

LATITUDE, LONGITUDE, ALTITUDE = math.radians(38.83), math.radians(-77.31), 0.02
EARTH_RATE = 7.292115e-5
ARCSECOND = math.radians(1 / 3600)
SIGHTING_NOISE = np.array([ARCSECOND, ARCSECOND, 1.0])


class Site:
    """At one moment."""

    def __init__(self, seconds: float) -> None:
        angle = LONGITUDE + EARTH_RATE * seconds
        cos, sin, across, along = math.cos(angle), math.sin(angle), math.cos(LATITUDE), math.sin(LATITUDE)
        # Its rows point east, north and up.
        self.axes = np.array(
            [[-sin, cos, 0], [-along * cos, -along * sin, across], [across * cos, across * sin, along]]
        )
        self.position = (EARTH_RADIUS + ALTITUDE) * self.axes[2]

    def local(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray((positions - self.position) @ self.axes.T)

    def sight(self, positions: np.ndarray) -> np.ndarray:
        east, north, up = self.local(positions).T
        level = np.hypot(east, north)
        return np.array([np.arctan2(east, north), np.arctan2(up, level), np.hypot(level, up)]).T

    def locate(self, sightings: np.ndarray) -> np.ndarray:
        azimuth, elevation, distance = sightings.T
        level = distance * np.cos(elevation)
        local = np.array([level * np.sin(azimuth), level * np.cos(azimuth), distance * np.sin(elevation)]).T
        return np.asarray(local @ self.axes + self.position)

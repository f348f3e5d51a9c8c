"""The ground sensor, on a sphere that rotates uniformly. It measures azimuth, elevation and range."""

import math

import numpy as np

from canter.envs.sensor.orbits import EARTH_RADIUS

LATITUDE, LONGITUDE, ALTITUDE = math.radians(38.83), math.radians(-77.31), 0.02
EARTH_RATE = 7.292115e-5
ARCSECOND = math.radians(1 / 3600)
MEASUREMENT_NOISE = np.array([ARCSECOND, ARCSECOND, 1.0])


class Site:
    """The sensor's position and axes in the inertial frame, `seconds` into an episode."""

    def __init__(self, seconds: float) -> None:
        angle = LONGITUDE + EARTH_RATE * seconds
        cos, sin = math.cos(angle), math.sin(angle)
        cos_lat, sin_lat = math.cos(LATITUDE), math.sin(LATITUDE)
        east = [-sin, cos, 0]
        north = [-sin_lat * cos, -sin_lat * sin, cos_lat]
        up = [cos_lat * cos, cos_lat * sin, sin_lat]
        self.axes = np.array([east, north, up])
        self.position = (EARTH_RADIUS + ALTITUDE) * self.axes[2]

    def local(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray((positions - self.position) @ self.axes.T)

    def measure(self, positions: np.ndarray) -> np.ndarray:
        east, north, up = self.local(positions).T
        level = np.hypot(east, north)
        return np.array([np.arctan2(east, north), np.arctan2(up, level), np.hypot(level, up)]).T

    def locate(self, measurements: np.ndarray) -> np.ndarray:
        azimuth, elevation, distance = measurements.T
        level = distance * np.cos(elevation)
        local = np.array([level * np.sin(azimuth), level * np.cos(azimuth), distance * np.sin(elevation)]).T
        return np.asarray(local @ self.axes + self.position)

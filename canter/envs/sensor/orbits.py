"""Two-body orbits. A state is a position and a velocity in an inertial frame, along the last axis."""

import math

import numpy as np

MU = 398_600.4418  # the Earth's gravitational parameter
EARTH_RADIUS = 6378.137
MAX_SUBSTEP = 20.0
LOWEST_PERIGEE = EARTH_RADIUS + 300
GEOSYNCHRONOUS = 42_164.0
CRITICAL_INCLINATION = math.radians(63.4)
# Each kind's probability, and its ranges of semi-major axis, eccentricity and inclination.
KINDS = {
    "low": (1 / 3, (LOWEST_PERIGEE, EARTH_RADIUS + 2000), (0, 0.25), (0, math.pi)),
    "medium": (1 / 3, (EARTH_RADIUS + 2000, GEOSYNCHRONOUS), (0, 0.25), (0, math.pi)),
    "geosynchronous": (1 / 9, (GEOSYNCHRONOUS, GEOSYNCHRONOUS), (0, 0.01), (0, math.radians(15))),
    "tundra": (1 / 9, (GEOSYNCHRONOUS, GEOSYNCHRONOUS), (0.2, 0.3), (CRITICAL_INCLINATION, CRITICAL_INCLINATION)),
    "molniya": (1 / 9, (26_600.0, 26_600.0), (0.72, 0.74), (CRITICAL_INCLINATION, CRITICAL_INCLINATION)),
}


def sample_orbits(rng: np.random.Generator, count: int) -> np.ndarray:
    kinds = rng.choice(len(KINDS), count, p=[share for share, *_ in KINDS.values()])
    ranges = np.array([ranges for _, *ranges in KINDS.values()])[kinds]
    axis, eccentricity, inclination = rng.uniform(ranges[..., 0], ranges[..., 1]).T
    eccentricity = np.minimum(eccentricity, 1 - LOWEST_PERIGEE / axis)
    node, perigee, mean_anomaly = rng.uniform(0, math.tau, (3, count))
    anomaly = np.full(count, math.pi)
    for _ in range(12):  # Kepler's equation, by Newton's method
        anomaly -= (anomaly - eccentricity * np.sin(anomaly) - mean_anomaly) / (1 - eccentricity * np.cos(anomaly))
    squash, rate = np.sqrt(1 - eccentricity**2), np.sqrt(MU / axis) / (1 - eccentricity * np.cos(anomaly))
    position = axis * (np.cos(anomaly) - eccentricity + 1j * squash * np.sin(anomaly))
    velocity = rate * (-np.sin(anomaly) + 1j * squash * np.cos(anomaly))
    return np.hstack([_out_of_plane(each * np.exp(1j * perigee), inclination, node) for each in (position, velocity)])


def _out_of_plane(in_plane: np.ndarray, inclination: np.ndarray, node: np.ndarray) -> np.ndarray:
    """Rotate vectors from the orbit's plane, as complex numbers whose real axis points at the ascending node."""
    equatorial = (in_plane.real + 1j * in_plane.imag * np.cos(inclination)) * np.exp(1j * node)
    return np.stack([equatorial.real, equatorial.imag, in_plane.imag * np.sin(inclination)], axis=-1)


def propagate(states: np.ndarray, seconds: float) -> np.ndarray:
    """Advance the states by the classic Runge-Kutta method."""
    substeps = math.ceil(seconds / MAX_SUBSTEP)
    h = seconds / substeps
    for _ in range(substeps):
        k1 = _rates(states)
        k2 = _rates(states + h / 2 * k1)
        k3 = _rates(states + h / 2 * k2)
        states = states + h / 6 * (k1 + 2 * (k2 + k3) + _rates(states + h * k3))
    return states


def _rates(states: np.ndarray) -> np.ndarray:
    position = states[..., :3]
    # No object passes through the Earth, but a lost one's sigma points may. Gravity there is a solid ball's.
    squared = np.maximum(np.einsum("...i,...i", position, position), EARTH_RADIUS**2)[..., None]
    return np.concatenate([states[..., 3:], position * (-MU / (squared * np.sqrt(squared)))], axis=-1)

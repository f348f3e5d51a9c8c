"""One unscented Kalman filter for each object, vectorised over the objects."""

import functools
import math
from collections.abc import Callable

import numpy as np

from canter.envs.sensor.orbits import EARTH_RADIUS, MU, propagate
from canter.envs.sensor.site import MEASUREMENT_NOISE, Site

INITIAL_SIGMAS = np.repeat([100.0, 0.1], 3)  # km and km/s
ACCELERATION_NOISE = 2.5e-8
CORRELATED_STEPS = 10
MAX_RELATIVE_SIGMA = 0.1  # of the orbit's radius. Without this cap, the process noise would feed on itself.


def unscented_transform(
    function: Callable[[np.ndarray], np.ndarray], mean: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and covariance of `function`'s values, from 2n sigma points.

    Their weights are equal (alpha 1, beta 0, kappa 0). With none negative, a covariance stays positive definite.
    """
    size = mean.shape[-1]
    offsets = math.sqrt(size) * np.linalg.cholesky(covariance).mT
    points = function(mean[..., None, :] + np.concatenate([offsets, -offsets], axis=-2))
    centre = points.mean(axis=-2)
    spread = points - centre[..., None, :]
    return centre, spread.mT @ spread / (2 * size)


class Filters:
    def __init__(self, means: np.ndarray, seconds_per_step: float) -> None:
        self.means, self._seconds = means, seconds_per_step
        self.covariances = np.tile(np.diag(INITIAL_SIGMAS**2), (len(means), 1, 1))
        push = np.array([seconds_per_step**2 / 2, seconds_per_step])
        self._unit_noise = np.kron(np.outer(push, push), np.eye(3))

    @property
    def variances(self) -> np.ndarray:
        return self.covariances.diagonal(axis1=1, axis2=2)

    @property
    def position_variances(self) -> np.ndarray:
        return np.asarray(self.variances[:, :3].sum(axis=1))

    def predict(self) -> None:
        step = functools.partial(propagate, seconds=self._seconds)
        self.means, spread = unscented_transform(step, self.means, self.covariances)
        self.covariances = spread + self._acceleration_variances()[:, None, None] * self._unit_noise

    def _acceleration_variances(self) -> np.ndarray:
        """Return the process noise, which grows with the uncertainty.

        Gravity's nonlinearity gives the same error at each step, but the filter takes errors to be independent. Without
        the extra term, it is overconfident about a low object that goes unmeasured for 40 steps.
        """
        squared_radii = np.maximum(np.square(self.means[:, :3]).sum(axis=1), EARTH_RADIUS**2)
        nonlinearity = MU * np.minimum(self.position_variances / squared_radii, MAX_RELATIVE_SIGMA**2) / squared_radii
        return np.asarray(ACCELERATION_NOISE**2 + CORRELATED_STEPS * nonlinearity**2)

    def update(self, index: int, measurement: np.ndarray, site: Site) -> None:
        """Update one object's filter, after converting the measurement to a position.

        That conversion is almost linear within the measurement's noise, whereas angles are not over a prior of 100 km.
        """
        position, noise = unscented_transform(site.locate, measurement, np.diag(MEASUREMENT_NOISE**2))
        prior = self.covariances[index]
        gain = np.linalg.solve(prior[:3, :3] + noise, prior[:3]).T
        self.means[index] += gain @ (position - self.means[index, :3])
        kept = np.eye(6)
        kept[:, :3] -= gain
        self.covariances[index] = kept @ prior @ kept.T + gain @ noise @ gain.T  # Joseph's form

"""One unscented Kalman filter for each object, all in the same arrays."""

import math
from collections.abc import Callable

import numpy as np

from canter.envs.sensor.orbits import EARTH_RADIUS, MU, propagate
from canter.envs.sensor.site import SIGHTING_NOISE, Site

FIRST_SIGMAS = np.repeat([100.0, 0.1], 3)
ACCELERATION_NOISE = 2.5e-8
STEPS_OF_A_BEND = 10
WIDEST_BENT_CLOUD = 0.1  # of its orbit's radius. Beyond it, the allowance would feed on itself.


def unscented(
    function: Callable[[np.ndarray], np.ndarray], mean: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of `function`'s values, from 2n sigma points.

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
        self.covariances = np.tile(np.diag(FIRST_SIGMAS**2), (len(means), 1, 1))
        push = np.array([seconds_per_step**2 / 2, seconds_per_step])
        self._unit_noise = np.kron(np.outer(push, push), np.eye(3))

    @property
    def variances(self) -> np.ndarray:
        return self.covariances.diagonal(axis1=1, axis2=2)

    @property
    def position_variances(self) -> np.ndarray:
        return np.asarray(self.variances[:, :3].sum(axis=1))

    def predict(self) -> None:
        self.means, spread = unscented(lambda states: propagate(states, self._seconds), self.means, self.covariances)
        self.covariances = spread + self._acceleration_variances()[:, None, None] * self._unit_noise

    def _acceleration_variances(self) -> np.ndarray:
        """Gravity bends a wide cloud the same way step after step, which sigma points take for fresh noise.

        Without this allowance, a low object that waits 40 steps for its turn is believed to be known far too well.
        """
        squared_radii = np.maximum(np.square(self.means[:, :3]).sum(axis=1), EARTH_RADIUS**2)
        bend = MU * np.minimum(self.position_variances / squared_radii, WIDEST_BENT_CLOUD**2) / squared_radii
        return np.asarray(ACCELERATION_NOISE**2 + STEPS_OF_A_BEND * bend**2)

    def update(self, index: int, sighting: np.ndarray, site: Site) -> None:
        """The sighting is turned into a position first.

        Across its own noise that is all but linear. Across a prior of 100 km, angles curve far more than their noise.
        """
        position, noise = unscented(site.locate, sighting, np.diag(SIGHTING_NOISE**2))
        prior = self.covariances[index]
        gain = np.linalg.solve(prior[:3, :3] + noise, prior[:3]).T
        self.means[index] += gain @ (position - self.means[index, :3])
        kept = np.eye(6)
        kept[:, :3] -= gain
        self.covariances[index] = kept @ prior @ kept.T + gain @ noise @ gain.T  # Joseph's form

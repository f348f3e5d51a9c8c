"""SB3's action distributions, for JAX's arrays and for NumPy's. Each gives one number for a row of actions."""

import importlib
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from canter.engine.networks import Array

EPSILON = 1e-6  # SB3's, under roots and logarithms
LOG_SQRT_2_PI = 0.5 * math.log(2 * math.pi)
LARGEST_TANH = 1 - float(np.finfo(np.float32).eps)


class Categorical(NamedTuple):
    logits: Array

    def log_probabilities(self) -> Array:
        xp = self.logits.__array_namespace__()
        shifted = self.logits - self.logits.max(axis=1, keepdims=True)
        return shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))

    def log_prob(self, action: Array) -> Array:
        is_chosen = action == np.arange(self.logits.shape[1])
        return (is_chosen * self.log_probabilities()).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        logs = self.log_probabilities()
        return -(logs.__array_namespace__().exp(logs) * logs).sum(axis=1)


class Gaussian(NamedTuple):
    mean: Array
    log_std: Array

    def log_prob(self, action: Array) -> Array:
        deviation = (action - self.mean) * self.mean.__array_namespace__().exp(-self.log_std)
        return (-0.5 * deviation**2 - self.log_std - LOG_SQRT_2_PI).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        return (0.5 + LOG_SQRT_2_PI + self.log_std).sum(axis=-1)


class Beta(NamedTuple):
    """Stretched over the action's bounds."""

    excess: Array  # of each alpha over 1, and then of each beta
    low: np.ndarray
    width: np.ndarray

    @classmethod
    def of(cls, output: Array, low: Array, width: Array) -> "Beta":
        softplus = output.__array_namespace__().logaddexp(output, 0)
        return cls(softplus + EPSILON, np.asarray(low, np.float32), np.asarray(width, np.float32))

    def log_prob(self, action: Array) -> Array:
        xp, (a, b) = self.excess.__array_namespace__(), self._halves()
        share = ((action - self.low) / self.width).clip(EPSILON, 1 - EPSILON)
        return (a * xp.log(share) + b * xp.log1p(-share) - self._log_of_area()).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        digamma, (a, b) = _special(self.excess).digamma, self._halves()
        spread = (a + b) * digamma(a + b + 2) - a * digamma(a + 1) - b * digamma(b + 1)
        return (self._log_of_area() + spread).sum(axis=1)

    def sample(self) -> np.ndarray:
        pairs = torch.from_numpy(1 + np.stack(self._halves(), axis=-1))
        # What torch's Beta calls. Building that at each step would take longer than the network does.
        return np.asarray(self.low + self.width * torch._sample_dirichlet(pairs).numpy()[..., 0])

    def _halves(self) -> tuple[Array, Array]:
        return self.excess[:, : len(self.low)], self.excess[:, len(self.low) :]

    def _log_of_area(self) -> Array:
        gammaln, (a, b) = _special(self.excess).gammaln, self._halves()
        return gammaln(a + 1) + gammaln(b + 1) - gammaln(a + b + 2) + np.log(self.width)


def width_of(space: spaces.Box) -> np.ndarray:
    """1 for an entry that can have only one value, to which it is then clipped."""
    return np.where(space.high > space.low, space.high - space.low, 1).astype(np.float32).ravel()


def _special(array: Array) -> Any:
    return importlib.import_module("scipy.special" if isinstance(array, np.ndarray) else "jax.scipy.special")


class Squashed(NamedTuple):
    """tanh of a Gaussian."""

    inner: Gaussian

    def log_prob(self, action: Array, before_tanh: Array | None = None) -> Array:
        xp = action.__array_namespace__()
        if before_tanh is None:
            before_tanh = xp.atanh(action.clip(-LARGEST_TANH, LARGEST_TANH))
            action = xp.tanh(before_tanh)
        return self.inner.log_prob(before_tanh) - xp.log(1 - action**2 + EPSILON).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        """It has no closed form, so this is an estimate."""
        return -self.log_prob(action)


class Sde(NamedTuple):
    """gSDE (Raffin et al., 2021): an action's noise is the last hidden layer times a random matrix."""

    use_expln: bool

    def std(self, log_std: Array) -> Array:
        """Of that matrix."""
        xp = log_std.__array_namespace__()
        if not self.use_expln:
            return xp.exp(log_std)
        return xp.where(log_std > 0, xp.log1p(xp.abs(log_std) + EPSILON) + 1, xp.exp(log_std))

    def gaussian(self, mean: Array, log_std: Array, latent: Array) -> Gaussian:
        xp = mean.__array_namespace__()
        variance = latent**2 @ self.std(log_std) ** 2
        return Gaussian(mean, xp.broadcast_to(0.5 * xp.log(variance + EPSILON), mean.shape))

    def draw_matrices(self, log_std: np.ndarray, n_envs: int, n_actions: int) -> np.ndarray:
        return np.asarray(self.std(log_std) * normal(n_envs, len(log_std), n_actions))


def sde_noise(latent: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Each env's row times its own matrix."""
    return np.asarray((latent[:, None] @ matrices)[:, 0])


# From torch's generator, like SB3's, so that seeding, evaluating and resuming treat both engines alike.
def normal(*shape: int) -> np.ndarray:
    return torch.randn(shape).numpy()


def gumbel(*shape: int) -> np.ndarray:
    """The largest of some logits, once this is added, is a draw from their softmax."""
    return torch.rand(shape).log().neg().log().neg().numpy()

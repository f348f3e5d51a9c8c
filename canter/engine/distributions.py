"""SB3's action distributions, for JAX's arrays and NumPy's.

`log_prob` and `entropy` give one number for each row. `entropy` takes the actions, for an estimate where it has no
closed form. `sample` works in NumPy, and takes its random numbers from the caller. Those that TRPO can use also
have `kl`, which takes the `parameters()` of two distributions p and q, and gives KL(p || q) as SB3 does: for each
row, and for each entry of a Gaussian or bit of a Bernoulli distribution. TRPO limits their mean, not their sum.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from canter.engine.layers import Array, namespace, special, stop_gradient

EPSILON = 1e-6  # SB3's, under roots and logarithms
LOG_SQRT_2_PI = 0.5 * math.log(2 * math.pi)
LARGEST_TANH = 1 - float(np.finfo(np.float32).eps)
LOG_OF_UNDERFLOW = -150 * math.log(2)  # a smaller probability is 0 in float32


class Random(Protocol):
    """The source of the random numbers that actions are drawn with."""

    def normal(self, shape: tuple[int, ...]) -> np.ndarray: ...

    def uniform(self, shape: tuple[int, ...]) -> np.ndarray: ...

    def gumbel(self, shape: tuple[int, ...]) -> np.ndarray: ...

    def beta(self, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray: ...

    def sde(self, latent: np.ndarray) -> np.ndarray: ...


class Distribution(Protocol):
    def sample(self, random: Random) -> Array: ...

    def log_prob(self, action: Array) -> Array: ...

    def entropy(self, action: Array) -> Array: ...


def log_softmax(logits: Array) -> Array:
    xp, shifted = namespace(logits), logits - logits.max(axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


def categorical_kl(logits: Array, other_logits: Array) -> Array:
    """sum(p * (log p - log q)). As in torch, it is infinite where only q has been rounded to 0."""
    xp, logs, other = namespace(logits), log_softmax(logits), log_softmax(other_logits)
    is_infinite = (other < LOG_OF_UNDERFLOW) & (logs >= LOG_OF_UNDERFLOW)
    return xp.where(is_infinite, np.inf, xp.exp(logs) * (logs - other)).reshape(len(logs), -1).sum(axis=1)


@dataclass(slots=True)
class Categorical:
    logits: Array

    def sample(self, random: Random) -> Array:
        return (self.logits + random.gumbel(self.logits.shape)).argmax(axis=1)

    def log_prob(self, action: Array) -> Array:
        is_chosen = action == np.arange(self.logits.shape[1])
        return (is_chosen * log_softmax(self.logits)).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        logs = log_softmax(self.logits)
        return -(namespace(logs).exp(logs) * logs).sum(axis=1)

    def parameters(self) -> Array:
        return self.logits

    kl = staticmethod(categorical_kl)


@dataclass(slots=True)
class Gaussian:
    mean: Array
    log_std: Array

    def sample(self, random: Random) -> Array:
        return self.reparameterize(random.normal(self.mean.shape))

    def reparameterize(self, noise: Array) -> Array:
        return self.mean + namespace(noise).exp(self.log_std) * noise

    def log_prob(self, action: Array) -> Array:
        deviation = (action - self.mean) * namespace(self.mean).exp(-self.log_std)
        return (-0.5 * deviation**2 - self.log_std - LOG_SQRT_2_PI).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        return (0.5 + LOG_SQRT_2_PI + self.log_std).sum(axis=-1)

    def parameters(self) -> tuple[Array, Array]:
        return self.mean, self.log_std

    @staticmethod
    def kl(p: tuple[Array, Array], q: tuple[Array, Array]) -> Array:
        xp, log_ratio = namespace(p[0]), p[1] - q[1]
        return 0.5 * (xp.expm1(2 * log_ratio) + ((p[0] - q[0]) * xp.exp(-q[1])) ** 2) - log_ratio


class Sde(NamedTuple):
    """The settings of gSDE (Raffin et al., 2021), whose noise is the last hidden layer times a random matrix."""

    shape: tuple[int, int]  # of that matrix
    use_expln: bool
    learn_features: bool

    def std(self, log_std: Array) -> Array:
        xp = namespace(log_std)
        if not self.use_expln:
            return xp.exp(log_std)
        return xp.where(log_std > 0, xp.log1p(xp.abs(log_std) + EPSILON) + 1, xp.exp(log_std))


@dataclass
class SdeGaussian:
    mean: Array
    log_std: Array  # of the matrix
    latent: Array
    sde: Sde

    def sample(self, random: Random) -> Array:
        return self.mean + random.sde(self.latent)

    def reparameterize(self, noise: Array) -> Array:
        return self.mean + self.latent @ (self.sde.std(self.log_std) * noise)

    def log_prob(self, action: Array) -> Array:
        return self._marginal.log_prob(action)

    def entropy(self, action: Array) -> Array:
        return self._marginal.entropy(action)

    def parameters(self) -> tuple[Array, Array]:
        return self._marginal.parameters()

    kl = staticmethod(Gaussian.kl)

    @functools.cached_property
    def _marginal(self) -> Gaussian:
        xp, latent = namespace(self.mean), self.latent if self.sde.learn_features else stop_gradient(self.latent)
        variance = latent**2 @ self.sde.std(self.log_std) ** 2
        return Gaussian(self.mean, xp.broadcast_to(0.5 * xp.log(variance + EPSILON), self.mean.shape))


@dataclass(slots=True)
class Squashed:
    """a = tanh(u) for a Gaussian u, so that log p(a) = log p(u) - sum(log(1 - a^2))."""

    gaussian: Gaussian | SdeGaussian

    def sample(self, random: Random) -> Array:
        return np.tanh(self.gaussian.sample(random))

    def sample_and_log_prob(self, noise: Array) -> tuple[Array, Array]:
        """Turn standard normal noise into actions, through which gradients pass."""
        before_tanh = self.gaussian.reparameterize(noise)
        action = namespace(noise).tanh(before_tanh)
        # With gSDE, SB3 takes the way back through atanh.
        return action, self.log_prob(action, before_tanh if isinstance(self.gaussian, Gaussian) else None)

    def log_prob(self, action: Array, before_tanh: Array = None) -> Array:
        xp = namespace(action)
        if before_tanh is None:
            before_tanh = xp.atanh(action.clip(-LARGEST_TANH, LARGEST_TANH))
            action = xp.tanh(before_tanh)
        return self.gaussian.log_prob(before_tanh) - xp.log(1 - action**2 + EPSILON).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        return -self.log_prob(action)

    def parameters(self) -> tuple[Array, Array]:
        return self.gaussian.parameters()

    kl = staticmethod(Gaussian.kl)  # which tanh does not change


class Beta:
    """Beta(1 + a, 1 + b), stretched over the action's bounds. a and b are the softplus of the output's two halves."""

    def __init__(self, output: Array, low: Array, width: Array) -> None:
        self.low, self.width = np.asarray(low, np.float32), np.asarray(width, np.float32)
        self._excess = namespace(output).logaddexp(output, 0) + EPSILON

    def sample(self, random: Random) -> Array:
        a, b = self._halves()
        return self.low + self.width * random.beta(1 + a, 1 + b)

    def log_prob(self, action: Array) -> Array:
        xp, (a, b) = namespace(self._excess), self._halves()
        share = ((action - self.low) / self.width).clip(EPSILON, 1 - EPSILON)
        return (a * xp.log(share) + b * xp.log1p(-share) - self._log_normalizer()).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        digamma, (a, b) = special(self._excess).digamma, self._halves()
        spread = (a + b) * digamma(a + b + 2) - a * digamma(a + 1) - b * digamma(b + 1)
        return (self._log_normalizer() + spread).sum(axis=1)

    def _halves(self) -> tuple[Array, Array]:
        return self._excess[:, : len(self.low)], self._excess[:, len(self.low) :]

    def _log_normalizer(self) -> Array:
        gammaln, (a, b) = special(self._excess).gammaln, self._halves()
        return gammaln(a + 1) + gammaln(b + 1) - gammaln(a + b + 2) + np.log(self.width)

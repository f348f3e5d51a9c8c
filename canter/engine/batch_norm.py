"""torch's batch norm, and SB3-Contrib's batch renormalisation (Ioffe, 2017). Nothing here imports JAX."""

from dataclasses import dataclass

from canter.engine.layers import Array, Arrays, Carry, Layer, namespace, stop_gradient


class Training(dict[str, Array]):
    """A copy of a network's statistics that puts its layers in training mode. They replace its entries as they run."""


@dataclass(frozen=True)
class BatchNorm(Layer):
    """y = scale * (x - mean) / sqrt(var + eps) + bias, with the running mean and variance unless it is training."""

    scale: str
    bias: str | None
    running_mean: str
    running_var: str
    steps: str
    eps: float
    momentum: float

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        if isinstance(stats, Training):
            x, mean, var = self._learn(stats, x)
        else:
            x, mean, var = x - stats[self.running_mean], None, stats[self.running_var]
        gain = params[self.scale] / namespace(x).sqrt(var + self.eps)
        bias = params[self.bias] if self.bias else 0
        return x * gain + (bias if mean is None else bias - mean * gain)

    def _learn(self, stats: Training, x: Array) -> tuple[Array, Array, Array]:
        """Centre the batch, and return it with the mean and the variance to normalise it by."""
        x, _, rest, squares = self._centred(stats, x)
        return x, rest, squares / len(x)

    def _centred(self, stats: Training, x: Array) -> tuple[Array, Array, Array, Array]:
        """Update the statistics. Return the centred batch, its centre, its mean and its sum of squares."""
        mean = x.mean(axis=0)
        # The mean's gradient passes through `rest`, which is 0. That saves the backward pass two trips over the batch.
        centre = stop_gradient(mean)
        x, rest = x - centre, mean - centre
        squares = (x * x).sum(axis=0)
        for name, value in ((self.running_mean, centre), (self.running_var, stop_gradient(squares) / (len(x) - 1))):
            stats[name] = stats[name] + self.momentum * (value - stats[name])
        stats[self.steps] = stats[self.steps] + 1
        return x, centre, rest, squares


@dataclass(frozen=True)
class BatchRenorm(BatchNorm):
    warmup_steps: int
    rmax: float
    dmax: float

    def _learn(self, stats: Training, x: Array) -> tuple[Array, Array, Array]:
        """The mean and the variance are the batch's in the warm-up. Then r and d move them towards the running ones."""
        running_mean, running_var, steps = stats[self.running_mean], stats[self.running_var], stats[self.steps]
        x, centre, rest, squares = self._centred(stats, x)
        xp, var = namespace(x), squares / (len(x) - 1)
        is_warm, running_std = steps > self.warmup_steps, xp.sqrt(running_var + self.eps)
        r = stop_gradient(xp.sqrt(var + self.eps) / running_std).clip(1 / self.rmax, self.rmax)
        d = ((centre - running_mean) / running_std).clip(-self.dmax, self.dmax)
        shift = d * xp.sqrt(xp.where(is_warm, var, 1)) / r
        return x, xp.where(is_warm, rest - shift, rest), xp.where(is_warm, var / r**2, var)

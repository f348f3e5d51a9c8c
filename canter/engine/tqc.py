"""TQC's critics (Kuznetsov et al., 2020), as SB3-Contrib has them. The rest of its update is SAC's."""

import functools

import jax
import jax.numpy as jnp
import optax

from canter.engine.networks import Array
from canter.engine.sac import Critics


def truncated_mixture(quantiles: Array, dropped_per_critic: int) -> Array:
    """The quantiles of all critics together, less the highest."""
    critics, rows, each = quantiles.shape
    mixture = quantiles.swapaxes(0, 1).reshape(rows, critics * each)
    return -jax.lax.top_k(-mixture, critics * (each - dropped_per_critic))[0]


def quantile_huber_loss(quantiles: Array, target: Array) -> Array:
    """The mean of |level - [error < 0]| * huber(error) over every pair of a quantile and a target."""
    levels = (jnp.arange(quantiles.shape[2]) + 0.5) / quantiles.shape[2]
    error = target[:, None, :] - quantiles[..., None]
    return jnp.mean(jnp.abs(levels[:, None] - (error < 0)) * optax.huber_loss(error))


def loss_by_targets(quantiles: Array, target: Array) -> Array:
    """The same loss and gradient, summed one target at a time. On a CPU, XLA takes nine times as long for all pairs."""
    fixed = jax.lax.stop_gradient(quantiles).swapaxes(1, 2)  # rows last, for long vectors
    levels = (jnp.arange(len(fixed[0]))[:, None] + 0.5) / len(fixed[0])

    def add(sums: tuple[Array, Array], one_target: Array) -> tuple[tuple[Array, Array], None]:
        error = one_target - fixed
        clipped = error.clip(-1, 1)
        slope = jnp.where(error < 0, 1 - levels, levels) * clipped
        return (sums[0] + slope * (error - clipped / 2), sums[1] + slope), None

    (loss, slope), _ = jax.lax.scan(add, (jnp.zeros_like(fixed),) * 2, target.T)
    return jnp.mean(loss + slope * (fixed - quantiles.swapaxes(1, 2))) / target.shape[1]  # adds 0, and the gradient


@functools.cache  # equal settings must give equal designs, to share a program
def quantile_critics(dropped_per_critic: int) -> Critics:
    return Critics(
        pessimistic=lambda quantiles: truncated_mixture(quantiles, dropped_per_critic),
        loss=functools.partial(jax.lax.platform_dependent, cpu=loss_by_targets, default=quantile_huber_loss),
        value=lambda quantiles: quantiles.mean(axis=(0, 2)),
    )

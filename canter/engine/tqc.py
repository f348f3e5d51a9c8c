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


@functools.cache  # equal settings must give equal designs, to share a program
def quantile_critics(dropped_per_critic: int) -> Critics:
    return Critics(
        pessimistic=lambda quantiles: truncated_mixture(quantiles, dropped_per_critic),
        loss=quantile_huber_loss,
        value=lambda quantiles: quantiles.mean(axis=(0, 2)),
    )

"""TQC (Kuznetsov et al., 2020), as SB3-Contrib has it: SAC whose critics give quantiles of the return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from canter.engine.algorithm import Metrics, Update
from canter.engine.layers import Array
from canter.engine.policy_delay import delayed, without_skipped
from canter.engine.sac import SAC
from canter.engine.train_state import TrainStates


@dataclass(frozen=True)
class TQC(SAC):
    top_quantiles_to_drop_per_net: int
    policy_delay: int

    def when_actor_is_due(self, update_actor: Callable[[], Update], states: TrainStates, step: Array) -> Update:
        if self.policy_delay == 1:
            return update_actor()
        return delayed(update_actor, states, step % self.policy_delay == 0)

    def first_step(self, hp: Any, n_updates: int, gradient_step: int) -> int:
        return gradient_step if self.policy_delay == 1 else (n_updates + 1) % self.policy_delay

    def summarize(self, metrics: Metrics, hp: Any) -> dict[str, float]:
        return super().summarize(metrics if self.policy_delay == 1 else without_skipped(metrics), hp)

    def q_for_target(self, q: Array) -> Array:
        """Pool the quantiles of all critics, and drop the highest."""
        critics, rows, each = q.shape
        mixture = q.swapaxes(0, 1).reshape(rows, critics * each)
        return -jax.lax.top_k(-mixture, critics * (each - self.top_quantiles_to_drop_per_net))[0]

    def q_for_actor(self, q: Array) -> Array:
        return q.mean(axis=(0, 2))

    def q_loss(self, q: Array, target: Array) -> Array:
        return quantile_loss(q, target)


def quantile_loss(quantiles: Array, target: Array, weight: Array = 1.0) -> Array:
    """The mean of weight * |level - [error < 0]| * huber(error) over every pair of a quantile and a target.

    :param quantiles: (critics, batch, quantiles)
    :param target: (batch, targets)
    :param weight: One number, or one for each row of the batch.
    """
    return jax.lax.platform_dependent(quantiles, target, weight, cpu=loss_by_targets, default=quantile_huber_loss)


def quantile_huber_loss(quantiles: Array, target: Array, weight: Array = 1.0) -> Array:
    levels = (jnp.arange(quantiles.shape[2]) + 0.5) / quantiles.shape[2]
    error = target[:, None, :] - quantiles[..., None]
    return jnp.mean(jnp.reshape(weight, (-1, 1, 1)) * jnp.abs(levels[:, None] - (error < 0)) * optax.huber_loss(error))


def loss_by_targets(quantiles: Array, target: Array, weight: Array = 1.0) -> Array:
    """The same loss and gradient, summed one target at a time. On a CPU, XLA takes nine times as long for all pairs."""
    fixed = jax.lax.stop_gradient(quantiles).swapaxes(1, 2)  # rows last, for long vectors
    levels = (jnp.arange(len(fixed[0]))[:, None] + 0.5) / len(fixed[0])

    def add(sums: tuple[Array, Array], one_target: Array) -> tuple[tuple[Array, Array], None]:
        error = one_target - fixed
        clipped = error.clip(-1, 1)
        slope = jnp.where(error < 0, 1 - levels, levels) * clipped
        return (sums[0] + slope * (error - clipped / 2), sums[1] + slope), None

    (loss, slope), _ = jax.lax.scan(add, (jnp.zeros_like(fixed),) * 2, target.T)
    loss += slope * (fixed - quantiles.swapaxes(1, 2))  # adds 0, and the gradient
    return jnp.mean(weight * loss) / target.shape[1]

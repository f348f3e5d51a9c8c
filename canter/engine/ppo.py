"""One PPO update (Schulman et al., 2017) on one minibatch, as SB3 does it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from canter.engine.actor_critic import Batch, Design, advantage_of, policy, value
from canter.engine.burst import Metrics
from canter.engine.learner import Learners
from canter.engine.networks import Array, Weights


class Rates(NamedTuple):
    learning_rate: Array
    max_grad_norm: Array
    ent_coef: Array
    vf_coef: Array
    clip_range: Array
    clip_range_vf: Array  # infinite where there is none, like target_kl
    target_kl: Array


def clipped_surrogate(ratio: Array, advantage: Array, clip_range: Array) -> Array:
    """min(r * A, clip(r, 1 - e, 1 + e) * A)"""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip_range, 1 + clip_range) * advantage)


def update(design: Design, rates: Rates, learners: Learners, batch: Batch, number: Array) -> tuple[Learners, Metrics]:
    advantage = advantage_of(design, batch)

    def loss(weights: Weights) -> tuple[Array, Metrics]:
        distribution = policy(design, weights, batch.observation)
        log_ratio = distribution.log_prob(batch.action) - batch.log_prob
        ratio = jnp.exp(log_ratio)
        policy_loss = -clipped_surrogate(ratio, advantage, rates.clip_range).mean()
        entropy_loss = -distribution.entropy(batch.action).mean()

        change = value(design, weights, batch.observation) - batch.value
        predicted = batch.value + jnp.clip(change, -rates.clip_range_vf, rates.clip_range_vf)
        value_loss = jnp.mean((predicted - batch.target) ** 2)

        total = policy_loss + rates.ent_coef * entropy_loss + rates.vf_coef * value_loss
        return total, {
            "loss": total,
            "policy_gradient_loss": policy_loss,
            "entropy_loss": entropy_loss,
            "value_loss": value_loss,
            "approx_kl": jnp.mean(ratio - 1 - log_ratio),
            "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > rates.clip_range),
        }

    before = learners["policy"]
    after, metrics = before.descend(loss, rates.learning_rate, rates.max_grad_norm)
    stops = metrics["approx_kl"] > 1.5 * rates.target_kl
    kept = jax.tree.map(lambda old, new: jnp.where(stops, old, new), before, after)
    return {"policy": kept}, metrics | {"stops": stops}

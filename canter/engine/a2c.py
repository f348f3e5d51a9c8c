"""One A2C update (Mnih et al., 2016) on a whole rollout, as SB3 does it."""

from typing import NamedTuple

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


def update(design: Design, rates: Rates, learners: Learners, batch: Batch, number: Array) -> tuple[Learners, Metrics]:
    advantage = advantage_of(design, batch)

    def loss(weights: Weights) -> tuple[Array, Metrics]:
        distribution = policy(design, weights, batch.observation)
        policy_loss = -jnp.mean(advantage * distribution.log_prob(batch.action))
        entropy_loss = -distribution.entropy(batch.action).mean()
        value_loss = jnp.mean((value(design, weights, batch.observation) - batch.target) ** 2)
        total = policy_loss + rates.ent_coef * entropy_loss + rates.vf_coef * value_loss
        return total, {"policy_loss": policy_loss, "entropy_loss": entropy_loss, "value_loss": value_loss}

    learner, metrics = learners["policy"].descend(loss, rates.learning_rate, rates.max_grad_norm)
    return {"policy": learner}, metrics

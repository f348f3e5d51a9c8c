"""One DQN update (Mnih et al., 2015), as SB3 does it. The target network follows between env steps, not here."""

from typing import NamedTuple

import jax.numpy as jnp
import optax

from canter.algos.jax.replay import Batch
from canter.engine.burst import Metrics
from canter.engine.learner import Learners
from canter.engine.networks import Array, Mlp, mlp


class Rates(NamedTuple):
    learning_rate: Array
    max_grad_norm: Array


def update(activation: str, rates: Rates, learners: Learners, batch: Batch, number: Array) -> tuple[Learners, Metrics]:
    q_net = learners["q_net"]
    next_q = mlp(q_net.target, activation, batch.next_observation).max(axis=1, keepdims=True)
    target = batch.reward + batch.discount * next_q

    def loss(weights: Mlp) -> tuple[Array, Metrics]:
        q = mlp(weights, activation, batch.observation)
        chosen = jnp.sum(q * (batch.action == jnp.arange(q.shape[1])), axis=1, keepdims=True)
        value = optax.huber_loss(chosen, target).mean()
        return value, {"loss": value}

    q_net, metrics = q_net.descend(loss, rates.learning_rate, rates.max_grad_norm)
    return {"q_net": q_net}, metrics

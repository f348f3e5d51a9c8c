"""DQN (Mnih et al., 2015), as SB3 has it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax

from canter.engine.algorithm import Algorithm, Network, ReplayBatch, Update
from canter.engine.distributions import Random
from canter.engine.layers import Array, Arrays, Layer
from canter.engine.train_state import TrainStates


class Hyperparams(NamedTuple):
    learning_rate: Array
    max_grad_norm: Array


@dataclass(frozen=True)
class DQN(Algorithm):
    q_net: Layer

    networks: ClassVar = {"q_net": Network("policy.optimizer", target="q_net_target")}
    hyperparams = Hyperparams
    is_q_learning = True

    def act(self, params: Arrays, stats: Arrays, observation: Array, random: Random) -> Array:
        return self.q_net.apply(params, stats, observation).argmax(axis=1)

    def update(self, states: TrainStates, hp: Hyperparams, batch: ReplayBatch, step: Array) -> Update:
        """L = mean(huber(Q(s, a) - y)), where y = r + discount * max_a' Q_target(s', a')."""
        state = states["q_net"]
        next_q = self.q_net.apply(state.target_params, state.stats, batch.next_observation)
        target = batch.reward + batch.discount * next_q.max(axis=1, keepdims=True)

        def loss(params: Arrays) -> Array:
            q = self.q_net.apply(params, state.stats, batch.observation)
            chosen = jnp.sum(q * (batch.action == jnp.arange(q.shape[1])), axis=1, keepdims=True)
            return optax.huber_loss(chosen, target).mean()

        value, gradients = jax.value_and_grad(loss)(state.params)
        return {"q_net": state.apply_gradients(gradients, hp.learning_rate, hp.max_grad_norm)}, {"loss": value}

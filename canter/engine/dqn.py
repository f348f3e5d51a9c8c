"""DQN (Mnih et al., 2015), as SB3 has it, and what it shares with QR-DQN."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax

from canter.engine.algorithm import Algorithm, Metrics, Network, ReplayBatch, Update
from canter.engine.distributions import Random
from canter.engine.layers import Array, Arrays, Layer
from canter.engine.train_state import TrainStates


class Hyperparams(NamedTuple):
    learning_rate: Array
    max_grad_norm: Array = math.inf


class QLearning(Algorithm):
    """One network regresses on TD targets from its target network, which stands still during a burst."""

    hyperparams = Hyperparams
    is_q_learning = True
    may_start_early = False  # an env step may update the target network

    def act(self, params: Arrays, stats: Arrays, observation: Array, random: Random) -> Array:
        (name,) = self.networks
        return getattr(self, name).apply(params, stats, observation).argmax(axis=1)

    def update(self, states: TrainStates, hp: Hyperparams, batch: ReplayBatch, step: Array) -> Update:
        ((name, state),) = states.items()
        target = self.td_target(state.target_params, state.stats, batch) if batch.target is None else batch.target
        weight = 1.0 if batch.weight is None else batch.weight
        with_gradients = jax.value_and_grad(self.loss, has_aux=True)
        (loss, td_error), gradients = with_gradients(state.params, state.stats, batch, target, weight)
        metrics: Metrics = {"loss": loss} if batch.weight is None else {"loss": loss, "td_error": td_error}
        return {name: state.apply_gradients(gradients, hp.learning_rate, hp.max_grad_norm)}, metrics

    def td_target(self, target_params: Arrays, stats: Arrays, batch: ReplayBatch) -> Array:
        """Return a row of targets for each transition, from JAX's arrays or NumPy's."""
        raise NotImplementedError

    def loss(
        self, params: Arrays, stats: Arrays, batch: ReplayBatch, target: Array, weight: Array
    ) -> tuple[Array, Array]:
        """Return the mean of the transitions' losses, each times its weight, and each transition's TD error."""
        raise NotImplementedError

    def summarize(self, metrics: Metrics, hp: Hyperparams) -> dict[str, float]:
        return super().summarize({"loss": metrics["loss"]}, hp)


@dataclass(frozen=True)
class DQN(QLearning):
    q_net: Layer

    networks: ClassVar = {"q_net": Network("policy.optimizer", target="q_net_target")}

    def td_target(self, target_params: Arrays, stats: Arrays, batch: ReplayBatch) -> Array:
        """y = r + discount * max_a' Q_target(s', a')"""
        next_q = self.q_net.apply(target_params, stats, batch.next_observation)
        return batch.reward + batch.discount * next_q.max(axis=1, keepdims=True)

    def loss(
        self, params: Arrays, stats: Arrays, batch: ReplayBatch, target: Array, weight: Array
    ) -> tuple[Array, Array]:
        """huber(Q(s, a) - y)"""
        q = self.q_net.apply(params, stats, batch.observation)
        error = jnp.sum(q * (batch.action == jnp.arange(q.shape[1])), axis=1) - target[:, 0]
        return jnp.mean(weight * optax.huber_loss(error)), error

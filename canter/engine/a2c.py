"""A2C (Mnih et al., 2016), as SB3 has it: one update on each whole rollout."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from canter.engine.algorithm import Algorithm, Metrics, Network, RolloutBatch, Update
from canter.engine.distributions import Distribution, Random
from canter.engine.layers import Array, Arrays
from canter.engine.learners import changed_by
from canter.engine.networks import ActorCritic
from canter.engine.train_state import TrainStates


class Hyperparams(NamedTuple):
    learning_rate: Array
    max_grad_norm: Array
    ent_coef: Array
    vf_coef: Array


@dataclass(frozen=True)
class A2C(Algorithm):
    policy: ActorCritic
    normalize_advantage: bool

    networks: ClassVar = {"policy": Network("policy.optimizer")}
    hyperparams = Hyperparams

    def act(self, params: Arrays, stats: Arrays, observation: Array, random: Random) -> Array:
        return self.policy.distribution(params, stats, observation).sample(random)

    def evaluate(self, params: Arrays, stats: Arrays, batch: RolloutBatch) -> tuple[Distribution, Array]:
        """Give the action distribution and the value at each of the batch's observations."""
        shared, heads = self.policy.split()
        features = shared.apply(params, stats, batch.observation)
        return heads.distribution(params, stats, features, batch.masks), heads.value(params, stats, features)

    def advantage(self, batch: RolloutBatch) -> Array:
        if self.normalize_advantage and (learners := self.learners):
            return changed_by(lambda arrays: learners.standardize(*arrays), batch.advantage)
        if self.normalize_advantage and len(batch.advantage) > 1:
            return (batch.advantage - batch.advantage.mean()) / (batch.advantage.std(ddof=1) + 1e-8)
        return batch.advantage

    def update(self, states: TrainStates, hp: Hyperparams, batch: RolloutBatch, step: Array) -> Update:
        """L = -mean(A * log pi(a|s)) - ent_coef * entropy + vf_coef * mean((V(s) - R)^2)"""
        state, advantage = states["policy"], self.advantage(batch)

        def loss(params: Arrays) -> tuple[Array, Metrics]:
            distribution, value = self.evaluate(params, state.stats, batch)
            policy_loss = -jnp.mean(advantage * distribution.log_prob(batch.action))
            entropy_loss = -distribution.entropy(batch.action).mean()
            value_loss = jnp.mean((value - batch.returns) ** 2)
            total = policy_loss + hp.ent_coef * entropy_loss + hp.vf_coef * value_loss
            return total, {"policy_loss": policy_loss, "entropy_loss": entropy_loss, "value_loss": value_loss}

        gradients, metrics = self.average(jax.grad(loss, has_aux=True)(state.params))
        return {"policy": state.apply_gradients(gradients, hp.learning_rate, hp.max_grad_norm)}, metrics

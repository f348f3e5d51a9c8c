"""SAC (Haarnoja et al., 2018), as SB3 has it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from canter.engine.algorithm import Algorithm, Network, ReplayBatch, Update
from canter.engine.distributions import Random, Squashed
from canter.engine.layers import Array, Arrays
from canter.engine.networks import Critics, StochasticActor
from canter.engine.train_state import TrainStates


class Hyperparams(NamedTuple):
    learning_rate: Array
    tau: Array
    target_update_interval: Array
    target_entropy: Array
    ent_coef_tensor: Array = math.nan  # the entropy coefficient, unless it is learned


@dataclass(frozen=True)
class SAC(Algorithm):
    actor: StochasticActor
    critic: Critics

    networks: ClassVar = {
        "actor": Network("actor.optimizer"),
        "critic": Network("critic.optimizer", target="critic_target"),
        "log_ent_coef": Network("ent_coef_optimizer"),
    }
    hyperparams = Hyperparams

    def act(self, params: Arrays, stats: Arrays, observation: Array, random: Random) -> Array:
        return self.actor.distribution(params, stats, observation).sample(random)

    def update(self, states: TrainStates, hp: Hyperparams, batch: ReplayBatch, step: Array) -> Update:
        """The critics regress on y = r + discount * (Q_target(s', a') - alpha * log pi(a'|s')).

        The actor minimises alpha * log pi(a|s) - Q(s, a). A learned alpha steers the entropy to `target_entropy`.
        """
        actor, critic, learned = states["actor"], states["critic"], states.get("log_ent_coef")
        ent_coef = jnp.exp(learned.flat[0]) if learned else hp.ent_coef_tensor
        noise, next_noise = batch.noise[0], batch.noise[-1]  # gSDE has one matrix for both

        def sample(params: Arrays, observation: Array, noise: Array) -> tuple[Array, Array]:
            distribution = self.actor.distribution(params, actor.stats, observation)
            assert isinstance(distribution, Squashed)
            return distribution.sample_and_log_prob(noise)

        next_action, next_log_prob = sample(actor.params, batch.next_observation, next_noise)
        next_q = self.critic.apply(critic.target_params, critic.stats, (batch.next_observation, next_action))
        target = batch.reward + batch.discount * (self.q_for_target(next_q) - ent_coef * next_log_prob[:, None])

        def critic_loss(params: Arrays) -> Array:
            return self.q_loss(self.critic.apply(params, critic.stats, (batch.observation, batch.action)), target)

        critic_loss_value, gradients = jax.value_and_grad(critic_loss)(critic.params)
        critic = critic.apply_gradients(self.average(gradients), hp.learning_rate)

        def actor_loss(params: Arrays, critic_params: Arrays) -> tuple[Array, Array]:
            action, log_prob = sample(params, batch.observation, noise)
            q = self.q_for_actor(self.critic.apply(critic_params, critic.stats, (batch.observation, action)))
            return jnp.mean(ent_coef * log_prob - q), log_prob.mean()

        def update_actor() -> Update:
            (loss, log_prob), gradients = jax.value_and_grad(actor_loss, has_aux=True)(actor.params, critic.params)
            gradients, log_prob = self.average((gradients, log_prob))
            new = {
                "actor": actor.apply_gradients(gradients, hp.learning_rate),
                "critic": critic.accumulate_gradients(lambda params: actor_loss(actor.params, params)[0]),
            }
            if not learned:
                return new, {"actor_loss": loss}
            slope = -(log_prob + hp.target_entropy)  # of the loss, which is linear in log(alpha)
            new["log_ent_coef"] = learned.apply_gradients({"log_ent_coef": slope}, hp.learning_rate)
            return new, {"actor_loss": loss, "ent_coef_loss": learned.flat[0] * slope}

        states, metrics = self.when_actor_is_due(update_actor, states | {"critic": critic}, step)
        states["critic"] = states["critic"].polyak_update(hp.tau * (step % hp.target_update_interval == 0))
        return states, metrics | {"ent_coef": ent_coef, "critic_loss": critic_loss_value}

    def when_actor_is_due(self, update_actor: Callable[[], Update], states: TrainStates, step: Array) -> Update:
        return update_actor()

    def q_for_target(self, q: Array) -> Array:
        """Reduce the critics' outputs, (critics, batch, outputs), to (batch, targets)."""
        return q.min(axis=0)

    def q_for_actor(self, q: Array) -> Array:
        return q.min(axis=0)[:, 0]

    def q_loss(self, q: Array, target: Array) -> Array:
        return 0.5 * jnp.mean((q - target) ** 2, axis=(1, 2)).sum()

    def noise_shape(self, batch_size: int, n_actions: int) -> tuple[int, ...]:
        return (1, *self.actor.sde.shape) if self.actor.sde else (2, batch_size, n_actions)

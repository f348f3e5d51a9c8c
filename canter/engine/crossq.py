"""CrossQ (Bhatt et al., 2024), as SB3-Contrib has it: SAC with batch renormalisation in place of target networks."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from canter.engine.algorithm import Algorithm, Metrics, Network, ReplayBatch, Update
from canter.engine.batch_norm import Training
from canter.engine.distributions import Random, Squashed
from canter.engine.layers import Array, Arrays
from canter.engine.networks import Critics, StochasticActor
from canter.engine.policy_delay import delayed, without_skipped
from canter.engine.train_state import TrainState, TrainStates


class Hyperparams(NamedTuple):
    learning_rate: Array
    policy_delay: Array
    target_entropy: Array
    ent_coef_tensor: Array = math.nan  # the entropy coefficient, unless it is learned


@dataclass(frozen=True)
class CrossQ(Algorithm):
    actor: StochasticActor
    critic: Critics

    networks: ClassVar = {
        "actor": Network("actor.optimizer"),
        "critic": Network("critic.optimizer"),
        "log_ent_coef": Network("ent_coef_optimizer"),
    }
    hyperparams = Hyperparams

    def act(self, params: Arrays, stats: Arrays, observation: Array, random: Random) -> Array:
        return self.actor.distribution(params, stats, observation).sample(random)

    def update(self, states: TrainStates, hp: Hyperparams, batch: ReplayBatch, step: Array) -> Update:
        """The critics learn at each update. The actor and the entropy coefficient learn at every `policy_delay`-th."""
        ent_coef = jnp.exp(states["log_ent_coef"].flat[0]) if "log_ent_coef" in states else hp.ent_coef_tensor
        critic, critic_loss = self._update_critic(states, hp, batch, ent_coef)
        states = states | {"critic": critic}
        is_due = step % hp.policy_delay == 0
        new, metrics = delayed(lambda: self._update_actor(states, hp, batch, ent_coef), states, is_due)
        return new, metrics | {"ent_coef": ent_coef, "critic_loss": critic_loss}

    def _update_critic(
        self, states: TrainStates, hp: Hyperparams, batch: ReplayBatch, ent_coef: Array
    ) -> tuple[TrainState, Array]:
        """Regress on y = r + discount * (min_i Q_i(s', a') - alpha * log pi(a'|s'))."""
        critic = states["critic"]
        joint, next_log_prob = self._joint_batch(states["actor"], batch)

        def loss(params: Arrays) -> tuple[Array, Arrays]:
            stats = Training(critic.stats)
            q, next_q = jnp.split(self.critic.apply(params, stats, joint), 2, axis=1)
            next_value = jax.lax.stop_gradient(next_q).min(axis=0) - ent_coef * next_log_prob[:, None]
            return 0.5 * jnp.mean((q - batch.reward - batch.discount * next_value) ** 2, axis=(1, 2)).sum(), dict(stats)

        (value, stats), gradients = jax.value_and_grad(loss, has_aux=True)(critic.params)
        return replace(critic.apply_gradients(gradients, hp.learning_rate), stats=stats), value

    def _update_actor(self, states: TrainStates, hp: Hyperparams, batch: ReplayBatch, ent_coef: Array) -> Update:
        """Minimise alpha * log pi(a|s) - min_i Q_i(s, a), with the critics on their running statistics."""
        actor, critic = states["actor"], states["critic"]

        def loss(params: Arrays, critic_params: Arrays) -> tuple[Array, tuple[Array, Arrays]]:
            stats = Training(actor.stats)
            action, log_prob = self._sample(params, stats, batch.observation, batch.noise[-1])
            q = self._q_values(self.critic.apply(critic_params, critic.stats, (batch.observation, action))).min(axis=0)
            return jnp.mean(ent_coef * log_prob - q), (log_prob.mean(), dict(stats))

        (value, (log_prob, stats)), gradients = jax.value_and_grad(loss, has_aux=True)(actor.params, critic.params)
        metrics = {"actor_loss": value}
        states = states | {
            "actor": replace(actor.apply_gradients(gradients, hp.learning_rate), stats=stats),
            "critic": critic.accumulate_gradients(lambda params: loss(actor.params, params)[0]),
        }
        if learned := states.get("log_ent_coef"):
            slope = -(log_prob + hp.target_entropy)  # of the loss, which is linear in log(alpha)
            metrics["ent_coef_loss"] = learned.flat[0] * slope
            states["log_ent_coef"] = learned.apply_gradients({"log_ent_coef": slope}, hp.learning_rate)
        return states, metrics

    def _joint_batch(self, actor: TrainState, batch: ReplayBatch) -> tuple[Array, Array]:
        """Return (s, a) and (s', a') as one batch, in which they share the critics' statistics, and log pi(a'|s')."""
        next_action, next_log_prob = self._sample(actor.params, actor.stats, batch.next_observation, batch.noise[0])
        pairs = (batch.observation, batch.action), (batch.next_observation, next_action)
        return jax.tree.map(lambda now, then: jnp.concatenate([now, then]), *pairs), next_log_prob

    def _q_values(self, outputs: Array) -> Array:
        """Reduce the critics' outputs to (critics, batch)."""
        return outputs[:, :, 0]

    def _sample(self, params: Arrays, stats: Arrays, observation: Array, noise: Array) -> tuple[Array, Array]:
        distribution = self.actor.distribution(params, stats, observation)
        assert isinstance(distribution, Squashed)
        return distribution.sample_and_log_prob(noise)

    def first_step(self, hp: Hyperparams, n_updates: int, gradient_step: int) -> int:
        return int((n_updates + 1) % hp.policy_delay)  # it travels as a float32, so it must stay small

    def noise_shape(self, batch_size: int, n_actions: int) -> tuple[int, ...]:
        return (1, *self.actor.sde.shape) if self.actor.sde else (2, batch_size, n_actions)

    def summarize(self, metrics: Metrics, hp: Hyperparams) -> dict[str, float]:
        return super().summarize(without_skipped(metrics), hp)

"""TD3 (Fujimoto et al., 2018), as SB3 has it. DDPG is the case of one critic, no target noise and no policy delay."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from canter.engine.algorithm import Algorithm, Metrics, Network, ReplayBatch, Update
from canter.engine.distributions import Random
from canter.engine.layers import Array, Arrays, Layer
from canter.engine.networks import Critics
from canter.engine.train_state import TrainState, TrainStates


class Hyperparams(NamedTuple):
    learning_rate: Array
    tau: Array
    target_policy_noise: Array
    target_noise_clip: Array
    policy_delay: Array


@dataclass(frozen=True)
class TD3(Algorithm):
    actor: Layer
    critic: Critics

    networks: ClassVar = {
        "actor": Network("actor.optimizer", target="actor_target"),
        "critic": Network("critic.optimizer", target="critic_target"),
    }
    hyperparams = Hyperparams

    def act(self, params: Arrays, stats: Arrays, observation: Array, random: Random) -> Array:
        return self.actor.apply(params, stats, observation)

    def update(self, states: TrainStates, hp: Hyperparams, batch: ReplayBatch, step: Array) -> Update:
        """The critics regress on y = r + discount * min_i Q_target_i(s', a'). The actor maximises Q_1(s, pi(s))."""
        actor, critic = states["actor"], states["critic"]

        noise = jnp.clip(hp.target_policy_noise * batch.noise, -hp.target_noise_clip, hp.target_noise_clip)
        next_action = (self.actor.apply(actor.target_params, actor.stats, batch.next_observation) + noise).clip(-1, 1)
        next_q = self.critic.apply(critic.target_params, critic.stats, (batch.next_observation, next_action))
        target = batch.reward + batch.discount * next_q.min(axis=0)

        def critic_loss(params: Arrays) -> Array:
            q = self.critic.apply(params, critic.stats, (batch.observation, batch.action))
            return jnp.mean((q - target) ** 2, axis=(1, 2)).sum()

        critic_loss_value, gradients = jax.value_and_grad(critic_loss)(critic.params)
        critic = critic.apply_gradients(self.average(gradients), hp.learning_rate)

        def actor_loss(params: Arrays, critic_params: Arrays) -> Array:
            action = self.actor.apply(params, actor.stats, batch.observation)
            return -self.critic.first().apply(critic_params, critic.stats, (batch.observation, action)).mean()

        def delayed_update() -> tuple[TrainState, TrainState, Array]:
            loss, gradients = jax.value_and_grad(actor_loss)(actor.params, critic.params)
            new_actor = actor.apply_gradients(self.average(gradients), hp.learning_rate)
            new_critic = critic.accumulate_gradients(lambda params: actor_loss(actor.params, params))
            return new_actor.polyak_update(hp.tau), new_critic.polyak_update(hp.tau), loss

        is_due = step % hp.policy_delay == 0
        actor, critic, actor_loss_value = jax.lax.cond(is_due, delayed_update, lambda: (actor, critic, jnp.zeros(())))
        metrics = {"critic_loss": critic_loss_value, "actor_loss": actor_loss_value, "actor_is_due": is_due}
        return {"actor": actor, "critic": critic}, metrics

    def first_step(self, hp: Hyperparams, n_updates: int, gradient_step: int) -> int:
        return int((n_updates + 1) % hp.policy_delay)  # it travels as a float32, so it must stay small

    def noise_shape(self, batch_size: int, n_actions: int) -> tuple[int, ...]:
        return batch_size, n_actions

    def summarize(self, metrics: Metrics, hp: Hyperparams) -> dict[str, float]:
        metrics["actor_loss"] = metrics["actor_loss"][metrics.pop("actor_is_due") > 0]
        return super().summarize(metrics, hp)

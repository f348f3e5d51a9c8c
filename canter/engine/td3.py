"""One TD3 update (Fujimoto et al., 2018), as SB3 does it.

DDPG is the case of one critic, no target noise and no policy delay.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from canter.engine.burst import Batch, Metrics
from canter.engine.networks import Adam, Learner, Mlp, mlp


class Design(NamedTuple):
    """Compiled into the program."""

    activation: str
    actor_adam: Adam
    critic_adam: Adam


class Rates(NamedTuple):
    """Passed at each call, so that schedules and tuning trials share one program."""

    learning_rate: Array
    tau: Array
    target_noise_scale: Array
    target_noise_clip: Array
    policy_delay: Array


def policy(actor: Mlp, activation: str, observation: Array) -> Array:
    return jnp.tanh(mlp(actor, activation, observation))


def q_values(critics: list[Mlp], activation: str, observation: Array, action: Array) -> Array:
    """Shaped (critics, batch, 1)."""
    both = jnp.concatenate([observation, action], axis=1)
    return jnp.stack([mlp(critic, activation, both) for critic in critics])


def td3_target(reward: Array, discount: Array, next_q: Array) -> Array:
    """r + discount * min_i Q_i(s', a'). `discount` is 0 after a termination, not after a time limit."""
    return reward + discount * next_q.min(axis=0)


def update(
    design: Design, rates: Rates, learners: dict[str, Learner], batch: Batch, number: Array
) -> tuple[dict[str, Learner], Metrics]:
    """The `number`th update of the run, counting from 1."""
    actor, critic, activation = learners["actor"], learners["critic"], design.activation

    noise = jnp.clip(rates.target_noise_scale * batch.noise, -rates.target_noise_clip, rates.target_noise_clip)
    next_action = jnp.clip(policy(actor.target, activation, batch.next_observation) + noise, -1, 1)
    next_q = q_values(critic.target, activation, batch.next_observation, next_action)
    target = td3_target(batch.reward, batch.discount, next_q)

    def critic_loss(critics: list[Mlp]) -> Array:
        error = q_values(critics, activation, batch.observation, batch.action) - target
        return jnp.mean(error**2, axis=(1, 2)).sum()

    critic_loss_value, gradients = jax.value_and_grad(critic_loss)(critic.params)
    critic = critic.descend(gradients, design.critic_adam, rates.learning_rate)

    def actor_loss(params: Mlp) -> Array:
        action = policy(params, activation, batch.observation)
        return -q_values(critic.params[:1], activation, batch.observation, action).mean()

    def improve_actor() -> tuple[Learner, list[Mlp], Array]:
        loss, gradients = jax.value_and_grad(actor_loss)(actor.params)
        improved = actor.descend(gradients, design.actor_adam, rates.learning_rate)
        return improved.follow(rates.tau), critic.follow(rates.tau).target, loss

    actor_is_due = number % rates.policy_delay == 0
    actor, critic_target, actor_loss_value = jax.lax.cond(
        actor_is_due, improve_actor, lambda: (actor, critic.target, jnp.zeros(()))
    )
    metrics = {
        "critic_loss": jnp.array([critic_loss_value, 1]),
        "actor_loss": jnp.array([actor_loss_value, actor_is_due]),
    }
    return {"actor": actor, "critic": critic._replace(target=critic_target)}, metrics

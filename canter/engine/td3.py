"""One TD3 update (Fujimoto et al., 2018), as SB3 does it.

DDPG is the case of one critic, no target noise and no policy delay.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from canter.algos.jax.replay import Batch
from canter.engine.burst import Metrics
from canter.engine.learner import Learner, Learners
from canter.engine.networks import Array, Mlp, mlp, q_values


class Rates(NamedTuple):
    learning_rate: Array
    tau: Array
    target_noise_scale: Array
    target_noise_clip: Array
    policy_delay: Array


def policy(actor: Mlp, activation: str, observation: Array) -> Array:
    return observation.__array_namespace__().tanh(mlp(actor, activation, observation))


def td3_target(reward: Array, discount: Array, next_q: Array) -> Array:
    """r + discount * min_i Q_i(s', a')"""
    return reward + discount * next_q.min(axis=0)


def update(activation: str, rates: Rates, learners: Learners, batch: Batch, number: Array) -> tuple[Learners, Metrics]:
    actor, critic = learners["actor"], learners["critic"]

    noise = jnp.clip(rates.target_noise_scale * batch.noise, -rates.target_noise_clip, rates.target_noise_clip)
    next_action = jnp.clip(policy(actor.target, activation, batch.next_observation) + noise, -1, 1)
    next_q = q_values(critic.target, activation, batch.next_observation, next_action)
    target = td3_target(batch.reward, batch.discount, next_q)

    def critic_loss(critics: list[Mlp]) -> tuple[Array, Array]:
        error = q_values(critics, activation, batch.observation, batch.action) - target
        loss = jnp.mean(error**2, axis=(1, 2)).sum()
        return loss, loss

    critic, critic_loss_value = critic.descend(critic_loss, rates.learning_rate)

    def actor_loss(weights: Mlp, critics: list[Mlp]) -> tuple[Array, Array]:
        action = policy(weights, activation, batch.observation)
        loss = -q_values(critics[:1], activation, batch.observation, action).mean()
        return loss, loss

    def improve_actor() -> tuple[Learner, Learner, Array]:
        improved, loss = actor.descend(lambda weights: actor_loss(weights, critic.weights), rates.learning_rate)
        passed = critic.accumulate(lambda critics: actor_loss(actor.weights, critics)[0])
        return improved.follow(rates.tau), passed.follow(rates.tau), loss

    is_due = number % rates.policy_delay == 0
    actor, critic, actor_loss_value = jax.lax.cond(is_due, improve_actor, lambda: (actor, critic, jnp.zeros(())))
    metrics = {"critic_loss": critic_loss_value, "actor_loss": actor_loss_value, "actor_is_due": is_due}
    return {"actor": actor, "critic": critic}, metrics

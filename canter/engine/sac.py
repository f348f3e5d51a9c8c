"""One SAC update (Haarnoja et al., 2018), as SB3 does it. TQC is the same with other critics."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from canter.algos.jax.replay import Batch
from canter.engine.burst import Metrics
from canter.engine.distributions import Gaussian, Sde, Squashed
from canter.engine.learner import Learners
from canter.engine.networks import Array, Mlp, Weights, hidden, linear, q_values

LOG_STD_RANGE = -20, 2


class Critics(NamedTuple):
    """What is made of their outputs, which are shaped (critics, batch, outputs)."""

    pessimistic: Callable[[Array], Array]  # for the target: (batch, samples)
    loss: Callable[[Array, Array], Array]  # against that target
    value: Callable[[Array], Array]  # for the actor: (batch,)


TWIN_CRITICS = Critics(
    pessimistic=lambda q: q.min(axis=0),
    loss=lambda q, target: 0.5 * jnp.mean((q - target) ** 2, axis=(1, 2)).sum(),
    value=lambda q: q.min(axis=0)[:, 0],
)


class Design(NamedTuple):
    activation: str
    sde: Sde | None
    clip_mean: float  # with gSDE; 0 is none
    critics: Critics


class Rates(NamedTuple):
    learning_rate: Array
    tau: Array
    target_update_interval: Array
    target_entropy: Array
    fixed_ent_coef: Array  # unless there is a learner for it


def policy(design: Design, actor: Weights, observation: Array) -> tuple[Array, Array, Array]:
    """The mean and log_std before tanh, and the last hidden layer. gSDE's log_std is that of its matrix."""
    latent = hidden(actor["hidden"], design.activation, observation)
    mean = linear(actor["mean"], latent)
    if design.sde is None:
        return mean, linear(actor["log_std"], latent).clip(*LOG_STD_RANGE), latent
    return mean.clip(-design.clip_mean, design.clip_mean) if design.clip_mean > 0 else mean, actor["log_std"], latent


def sample(design: Design, actor: Weights, observation: Array, noise: Array) -> tuple[Array, Array]:
    """Actions and their log probabilities."""
    mean, log_std, latent = policy(design, actor, observation)
    if design.sde:
        action = jnp.tanh(mean + latent @ (design.sde.std(log_std) * noise))
        return action, Squashed(design.sde.gaussian(mean, log_std, latent)).log_prob(action)
    before_tanh = mean + jnp.exp(log_std) * noise
    action = jnp.tanh(before_tanh)
    return action, Squashed(Gaussian(mean, log_std)).log_prob(action, before_tanh)


def update(design: Design, rates: Rates, learners: Learners, batch: Batch, number: Array) -> tuple[Learners, Metrics]:
    actor, critic, activation = learners["actor"], learners["critic"], design.activation
    ent_coef = jnp.exp(learners["ent_coef"].weights[0]) if "ent_coef" in learners else rates.fixed_ent_coef
    noise, next_noise = batch.noise[0], batch.noise[-1]  # gSDE has one matrix for both

    next_action, next_log_prob = sample(design, actor.weights, batch.next_observation, next_noise)
    next_q = design.critics.pessimistic(q_values(critic.target, activation, batch.next_observation, next_action))
    target = batch.reward + batch.discount * (next_q - ent_coef * next_log_prob[:, None])

    def critic_loss(critics: list[Mlp]) -> tuple[Array, Array]:
        loss = design.critics.loss(q_values(critics, activation, batch.observation, batch.action), target)
        return loss, loss

    critic, critic_loss_value = critic.descend(critic_loss, rates.learning_rate)

    def actor_loss(weights: Weights, critics: list[Mlp] = critic.weights) -> tuple[Array, tuple[Array, Array]]:
        action, log_prob = sample(design, weights, batch.observation, noise)
        value = design.critics.value(q_values(critics, activation, batch.observation, action))
        loss = jnp.mean(ent_coef * log_prob - value)
        return loss, (loss, log_prob.mean())

    critic = critic.accumulate(lambda critics: actor_loss(learners["actor"].weights, critics)[0])
    actor, (actor_loss_value, mean_log_prob) = actor.descend(actor_loss, rates.learning_rate)

    def ent_coef_loss(log_ent_coef: Array) -> tuple[Array, Array]:
        loss = -log_ent_coef[0] * (mean_log_prob + rates.target_entropy)
        return loss, loss

    tau = rates.tau * (number % rates.target_update_interval == 0)
    updated = {"actor": actor, "critic": critic.follow(tau)}
    metrics = {"ent_coef": ent_coef, "actor_loss": actor_loss_value, "critic_loss": critic_loss_value}
    if "ent_coef" in learners:
        updated["ent_coef"], metrics["ent_coef_loss"] = learners["ent_coef"].descend(ent_coef_loss, rates.learning_rate)
    return updated, metrics

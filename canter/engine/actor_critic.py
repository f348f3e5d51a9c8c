"""What PPO and A2C share: their policy, their batches and their advantages."""

from typing import NamedTuple

import jax
import numpy as np

from canter.engine.distributions import Beta, Categorical, Gaussian, Sde, Squashed
from canter.engine.networks import Array, Weights, hidden, linear, mlp


class Design(NamedTuple):
    activation: str
    sde: Sde | None
    is_squashed: bool
    normalizes_advantage: bool
    beta: tuple[tuple[float, ...], ...] | None = None  # the actions' lows and widths


class Batch(NamedTuple):
    observation: Array
    action: Array
    log_prob: Array  # this and the value are the rollout's
    value: Array
    advantage: Array
    target: Array  # the return


def policy(design: Design, weights: Weights, observation: Array) -> Beta | Categorical | Gaussian | Squashed:
    return head(design, weights, hidden(weights["hidden"], design.activation, observation))


def head(design: Design, weights: Weights, latent: Array) -> Beta | Categorical | Gaussian | Squashed:
    output = linear(weights["action"], latent)
    if design.beta:
        return Beta.of(output, *design.beta)
    if weights["log_std"] is None:
        return Categorical(output)
    if design.sde is None:
        return Gaussian(output, weights["log_std"])
    # As in SB3, the noise does not train the layers below it.
    latent = latent if isinstance(latent, np.ndarray) else jax.lax.stop_gradient(latent)
    gaussian = design.sde.gaussian(output, weights["log_std"], latent)
    return Squashed(gaussian) if design.is_squashed else gaussian


def value(design: Design, weights: Weights, observation: Array) -> Array:
    return mlp(weights["value"], design.activation, observation)[:, 0]


def advantage_of(design: Design, batch: Batch) -> Array:
    advantage = batch.advantage
    if design.normalizes_advantage and len(advantage) > 1:
        return (advantage - advantage.mean()) / (advantage.std(ddof=1) + 1e-8)
    return advantage


def generalized_advantages(
    rewards: np.ndarray, values: np.ndarray, dones: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """A_t = delta_t + gamma * lambda * A_t+1, within an episode. `values` has one more step than the others."""
    discounts = np.float32(gamma) * ~dones
    advantages, decays = rewards + discounts * values[1:] - values[:-1], gae_lambda * discounts
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += decays[step] * advantages[step + 1]
    return np.asarray(advantages)

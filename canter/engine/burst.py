"""Many updates in one compiled call, and the replay batches that feed them."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from canter.engine.networks import Learner

# By name, a value and how many updates it covers. They add up over a burst.
Metrics = dict[str, Array]
Learners = dict[str, Learner]


class Batch(NamedTuple):
    observation: Array
    action: Array
    reward: Array
    discount: Array
    next_observation: Array
    noise: Array  # standard normal, one number per action


Update = Callable[[Any, Any, Learners, Batch, Array], tuple[Learners, Metrics]]


def stack_batches(samples: ReplayBufferSamples, gamma: float, count: int, capacity: int) -> Batch:
    """Cut one large sample into `count` batches, padded to `capacity` so that one program fits all counts."""

    def split(column: np.ndarray) -> Any:
        batches = column.astype(np.float32, copy=False).reshape(count, len(column) // count, -1)
        return batches if count == capacity else np.pad(batches, [(0, capacity - count), (0, 0), (0, 0)])

    discount = gamma if samples.discounts is None else samples.discounts.numpy()
    return Batch(
        observation=split(samples.observations.numpy()),
        action=split(samples.actions.numpy()),
        reward=split(samples.rewards.numpy()),
        discount=split((1 - samples.dones.numpy()) * discount),
        next_observation=split(samples.next_observations.numpy()),
        # From torch's generator, like SB3's, so that one seed gives both engines the same noise.
        noise=split(torch.randn(samples.actions.shape).numpy()),
    )


@functools.partial(jax.jit, static_argnames=("update", "design"), donate_argnames="learners")
def run_burst(
    update: Update, design: Hashable, rates: Any, learners: Learners, batches: Batch, done: int, count: int
) -> tuple[Learners, Metrics]:
    """Apply the first `count` batches to learners that have had `done` updates."""

    def apply(index: Array, learners: Learners) -> tuple[Learners, Metrics]:
        batch = jax.tree.map(lambda column: column[index], batches)
        return update(design, rates, learners, batch, done + index + 1)

    def step(index: Array, carry: tuple[Learners, Metrics]) -> tuple[Learners, Metrics]:
        learners, metrics = apply(index, carry[0])
        return learners, jax.tree.map(jnp.add, carry[1], metrics)

    totals = jax.tree.map(jnp.zeros_like, jax.eval_shape(apply, 0, learners)[1])
    result: tuple[Learners, Metrics] = jax.lax.fori_loop(0, count, step, (learners, totals))
    return result

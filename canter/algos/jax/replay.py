"""Batches from SB3's replay buffers, which stay the record that is saved and that callbacks see."""

from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from canter.algos.jax.hindsight import sample_hindsight
from canter.engine.features import features
from canter.engine.networks import Array


class Batch(NamedTuple):
    observation: Array
    action: Array
    reward: Array
    discount: Array  # 0 after a termination, but not after a time limit
    next_observation: Array
    noise: Array = None  # standard normal, in the shape that the algorithm asks for


class Columns(NamedTuple):
    """A buffer's arrays by its own names, with the envs of each step in consecutive rows."""

    observations: Array
    next_observations: Array
    actions: Array
    rewards: Array
    dones: Array
    timeouts: Array


class Scale(NamedTuple):
    """VecNormalize's formula."""

    mean: Array
    std: Array
    limit: Array

    def __call__(self, x: Array) -> Array:
        return ((x - self.mean) / self.std).clip(-self.limit, self.limit)


class Draw(NamedTuple):
    """All that makes a sample, but for the buffer's contents."""

    rows: Array  # (updates, batch)
    newest_step: Array
    gamma: Array
    observation_scale: Scale | None
    reward_scale: Scale | None


def gather(columns: Columns, draw: Draw, n_envs: int, n_steps: int) -> Batch:
    """The drawn transitions with their n-step returns, which stop at an episode's end and at the newest step."""
    first = last = draw.rows
    scale_observation: Any = draw.observation_scale or (lambda x: x)
    scale_reward: Any = draw.reward_scale or (lambda x: x)
    reward, discount = scale_reward(columns.rewards[first]), draw.gamma
    for _ in range(n_steps - 1):
        goes_on = (columns.dones[last] + columns.timeouts[last] == 0) & (last // n_envs != draw.newest_step)
        last = (last + n_envs * goes_on) % len(columns.rewards)
        reward = reward + goes_on * discount * scale_reward(columns.rewards[last])
        discount = first.__array_namespace__().where(goes_on, discount * draw.gamma, discount)
    parts = (
        scale_observation(columns.observations.take(first, axis=0)),
        columns.actions.take(first, axis=0),
        reward[..., None],
        (discount * (1 - columns.dones[last] * (1 - columns.timeouts[last])))[..., None],
        scale_observation(columns.next_observations.take(last, axis=0)),
    )
    return Batch(*(part.astype(np.float32, copy=False) for part in parts))


def can_gather(buffer: ReplayBuffer, normalizer: VecNormalize | None) -> bool:
    """Or else the buffer's own `sample` must be called."""
    is_stock = type(buffer) in (ReplayBuffer, NStepReplayBuffer) and type(normalizer) in (VecNormalize, type(None))
    return is_stock and isinstance(buffer.observation_space, spaces.Box) and not buffer.optimize_memory_usage


def n_steps_of(buffer: ReplayBuffer) -> int:
    return buffer.n_steps if isinstance(buffer, NStepReplayBuffer) else 1


def columns_of(buffer: ReplayBuffer) -> Columns:
    """Views."""
    rows = buffer.buffer_size * buffer.n_envs
    wide = (getattr(buffer, name).reshape(rows, -1) for name in Columns._fields[:3])
    return Columns(*wide, *(getattr(buffer, name).reshape(rows) for name in Columns._fields[3:]))


def draw_from(buffer: ReplayBuffer, normalizer: Any, gamma: float, shape: tuple[int, int], ahead: int = 0) -> Draw:
    """From the buffer as it will be once `ahead` more steps are in it."""
    size = min(buffer.size() + ahead, buffer.buffer_size)
    steps, envs = np.random.randint(0, size, shape), np.random.randint(0, buffer.n_envs, shape)

    def scale(running: Any, mean: Array, limit: float) -> Scale:
        return Scale(mean, np.sqrt(running.var.ravel() + normalizer.epsilon), limit)

    observation_scale = reward_scale = None
    if normalizer and normalizer.norm_obs:
        observation_scale = scale(normalizer.obs_rms, normalizer.obs_rms.mean.ravel(), normalizer.clip_obs)
    if normalizer and normalizer.norm_reward:
        reward_scale = scale(normalizer.ret_rms, 0.0, normalizer.clip_reward)
    newest, gamma = (
        (buffer.pos + ahead - 1) % buffer.buffer_size,
        buffer.gamma if isinstance(buffer, NStepReplayBuffer) else gamma,
    )
    return Draw(steps * buffer.n_envs + envs, newest, np.float32(gamma), observation_scale, reward_scale)


def reaches_newest_step(buffer: ReplayBuffer, draw: Draw) -> bool:
    ages = (draw.newest_step - draw.rows // buffer.n_envs) % buffer.buffer_size
    return bool(ages.min() < n_steps_of(buffer))


def gather_from(buffer: ReplayBuffer, draw: Draw) -> Batch:
    return gather(columns_of(buffer), draw, buffer.n_envs, n_steps_of(buffer))


def sample_batches(buffer: ReplayBuffer, normalizer: Any, gamma: float, count: int, batch_size: int) -> Batch:
    """Each column is shaped (count, batch_size, width)."""
    if can_gather(buffer, normalizer):
        return gather_from(buffer, draw_from(buffer, normalizer, gamma, (count, batch_size)))

    if type(buffer) is HerReplayBuffer and not buffer.copy_info_dict:
        return Batch(*sample_hindsight(buffer, normalizer, gamma, count, batch_size))

    def ask_the_buffer() -> Batch:
        sample = jax.tree.map(np.asarray, buffer.sample(batch_size, env=normalizer))
        discount = (1 - sample.dones) * (gamma if getattr(sample, "discounts", None) is None else sample.discounts)
        now, then = (
            features(buffer.observation_space, each) for each in (sample.observations, sample.next_observations)
        )
        return Batch(now, sample.actions, sample.rewards, discount, then)

    # One at a time, since HER sorts each into real and relabelled transitions.
    batches = [ask_the_buffer() for _ in range(count)]
    stacked: Batch = jax.tree.map(lambda *column: np.stack(column, dtype=np.float32), *batches)
    return stacked

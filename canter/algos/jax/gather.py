"""Reads many batches at once from the arrays of SB3's stock replay buffers, in NumPy or on a device."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from canter.engine.algorithm import ReplayBatch
from canter.engine.burst import narrowed
from canter.engine.layers import Array, namespace


class Columns(NamedTuple):
    """A buffer's arrays by its own names, with the envs of each step in consecutive rows."""

    observations: Array
    next_observations: Array
    actions: Array
    rewards: Array
    dones: Array
    timeouts: Array


class Scale(NamedTuple):
    """VecNormalize's clip((x - mean) / std, -limit, limit)."""

    mean: Array
    std: Array
    limit: Array


class Draw(NamedTuple):
    """All that makes a sample, but for the buffer's contents."""

    rows: Array  # (updates, batch)
    newest_step: Array
    gamma: Array
    observation_scale: Scale | None
    reward_scale: Scale | None


def can_gather(buffer: ReplayBuffer, normalizer: VecNormalize | None) -> bool:
    is_stock = type(buffer) in (ReplayBuffer, NStepReplayBuffer) and type(normalizer) in (VecNormalize, type(None))
    return is_stock and isinstance(buffer.observation_space, spaces.Box) and not buffer.optimize_memory_usage


def n_steps_of(buffer: ReplayBuffer) -> int:
    return buffer.n_steps if isinstance(buffer, NStepReplayBuffer) else 1


def columns_of(buffer: ReplayBuffer) -> Columns:
    arrays = [getattr(buffer, name) for name in Columns._fields]
    return Columns(*[array.reshape((-1, *array.shape[2:])) for array in arrays])


def draw_from(
    buffer: ReplayBuffer, normalizer: VecNormalize | None, gamma: float, shape: tuple[int, int], ahead: int = 0
) -> Draw:
    """Draw rows from the buffer as it will be once `ahead` more steps are in it."""
    size = min(buffer.size() + ahead, buffer.buffer_size)
    steps, envs = np.random.randint(0, size, shape), np.random.randint(0, buffer.n_envs, shape)
    observation_scale = reward_scale = None
    if normalizer and normalizer.norm_obs and not isinstance(running := normalizer.obs_rms, dict):
        observation_scale = Scale(running.mean, np.sqrt(running.var + normalizer.epsilon), normalizer.clip_obs)
    if normalizer and normalizer.norm_reward:
        reward_scale = Scale(0.0, np.sqrt(normalizer.ret_rms.var + normalizer.epsilon), normalizer.clip_reward)
    newest = (buffer.pos + ahead - 1) % buffer.buffer_size
    gamma = buffer.gamma if isinstance(buffer, NStepReplayBuffer) else gamma
    return Draw(steps * buffer.n_envs + envs, newest, np.float32(gamma), observation_scale, reward_scale)


def gather(columns: Columns, draw: Draw, n_envs: int, n_steps: int) -> ReplayBatch:
    """Return the drawn transitions with their n-step returns, which stop at an episode's end and at the newest step."""
    first = last = draw.rows
    reward, discount = _scaled(columns.rewards[first], draw.reward_scale), draw.gamma
    for _ in range(n_steps - 1):
        goes_on = (columns.dones[last] + columns.timeouts[last] == 0) & (last // n_envs != draw.newest_step)
        last = (last + n_envs * goes_on) % len(columns.rewards)
        reward = reward + goes_on * discount * _scaled(columns.rewards[last], draw.reward_scale)
        discount = namespace(first).where(goes_on, discount * draw.gamma, discount)
    return ReplayBatch(
        narrowed(_scaled(columns.observations.take(first, axis=0), draw.observation_scale)),
        columns.actions.take(first, axis=0).astype(np.float32, copy=False),
        narrowed(reward[..., None]),
        (discount * (1 - columns.dones[last] * (1 - columns.timeouts[last])))[..., None],
        narrowed(_scaled(columns.next_observations.take(last, axis=0), draw.observation_scale)),
    )


def _scaled(x: Array, scale: Scale | None) -> Array:
    return x if scale is None else ((x - scale.mean) / scale.std).clip(-scale.limit, scale.limit)

"""Reads many batches at once from the arrays of the usual replay buffers, in NumPy or on a device."""

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from canter.algos.buffers.mirror import Mirror
from canter.algos.buffers.n_step import n_step_returns
from canter.algos.buffers.recency import draw_steps, is_uniform
from canter.engine.algorithm import ReplayBatch
from canter.engine.burst import each_array, narrowed
from canter.engine.layers import Array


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
    remainder: Array = None  # what the mean lost to float32

    def in_float32(self) -> "Scale":
        """Prepare it for a device. Divided by a small std, the mean's rounding error would show."""
        rounded = np.float32(self.mean)
        return self._replace(mean=rounded, remainder=self.mean - rounded)


class Draw(NamedTuple):
    """All that makes a sample, but for the buffer's contents."""

    rows: Array  # (updates, batch)
    newest_step: Array
    gamma: Array
    observation_scale: Scale | dict[str, Scale] | None
    reward_scale: Scale | None


def can_gather(buffer: ReplayBuffer, normalizer: VecNormalize | None) -> bool:
    """Tell whether `draw_from` and `gather` give what the buffer's own `sample` would."""
    return is_uniform(buffer) and can_scale(normalizer)


def can_scale(normalizer: VecNormalize | None) -> bool:
    return normalizer is None or type(normalizer) is VecNormalize


def n_steps_of(buffer: ReplayBuffer) -> int:
    return buffer.n_steps if isinstance(buffer, NStepReplayBuffer) else 1


def columns_of(buffer: ReplayBuffer) -> Columns:
    return Columns(*[each_array(_by_rows, getattr(buffer, name)) for name in Columns._fields])


def draw_from(
    buffer: ReplayBuffer,
    normalizer: VecNormalize | None,
    gamma: float,
    shape: tuple[int, int],
    recency_bias: float,
    ahead: int = 0,
) -> Draw:
    """Draw rows from the buffer as it will be once `ahead` more steps are in it."""
    steps, envs = draw_steps(buffer, recency_bias, shape, ahead), np.random.randint(0, buffer.n_envs, shape)
    return draw_of(steps * buffer.n_envs + envs, buffer, normalizer, gamma, ahead)


def draw_of(rows: Array, buffer: ReplayBuffer, normalizer: VecNormalize | None, gamma: float, ahead: int = 0) -> Draw:
    """Complete a draw whose rows are chosen."""
    observation_scale = reward_scale = None
    if normalizer and normalizer.norm_obs:
        epsilon, limit, running = normalizer.epsilon, normalizer.clip_obs, normalizer.obs_rms
        if isinstance(running, dict):
            running = {key: running[key] for key in normalizer.norm_obs_keys or ()}
        observation_scale = each_array(lambda each: Scale(each.mean, np.sqrt(each.var + epsilon), limit), running)
    if normalizer and normalizer.norm_reward:
        reward_scale = Scale(0.0, np.sqrt(normalizer.ret_rms.var + normalizer.epsilon), normalizer.clip_reward)
    newest = (buffer.pos + ahead - 1) % buffer.buffer_size
    gamma = buffer.gamma if isinstance(buffer, NStepReplayBuffer) else gamma
    return Draw(rows, newest, np.float32(gamma), observation_scale, reward_scale)


def for_a_device(draw: Draw) -> Draw:
    return draw._replace(
        observation_scale=draw.observation_scale and each_array(Scale.in_float32, draw.observation_scale)
    )


def gather(columns: Columns, draw: Draw, n_envs: int, n_steps: int, mirror: Mirror | None = None) -> ReplayBatch:
    """Return the drawn transitions with their n-step returns. A mirror needs NumPy's arrays."""

    def reward_at(rows: Array) -> Array:
        return _scaled(columns.rewards[rows], draw.reward_scale)

    def observed(column: Array, rows: Array) -> Array:
        scale: Any = draw.observation_scale
        if mirror:
            return narrowed(_scaled(mirror.observation.on_even_rows(column.take(rows, axis=0)), scale))
        return _observed(column, rows, scale)

    first, dones, timeouts = draw.rows, columns.dones, columns.timeouts
    last, reward, discount = n_step_returns(
        reward_at, dones, timeouts, first, draw.newest_step, n_envs, n_steps, draw.gamma
    )
    actions = columns.actions.take(first, axis=0).astype(np.float32, copy=False)
    return ReplayBatch(
        observed(columns.observations, first),
        mirror.action.on_even_rows(actions) if mirror else actions,
        narrowed(reward[..., None]),
        (discount * (1 - dones[last] * (1 - timeouts[last])))[..., None],
        observed(columns.next_observations, last),
    )


def _by_rows(array: np.ndarray) -> np.ndarray:
    return array.reshape((-1, *array.shape[2:]))


def _observed(column: Array, rows: Array, scale: Any) -> Array:
    if isinstance(column, dict):
        return {key: _observed(part, rows, scale.get(key) if scale else None) for key, part in column.items()}
    return narrowed(_scaled(column.take(rows, axis=0), scale))


def _scaled(x: Array, scale: Scale | None) -> Array:
    if scale is None:
        return x
    centred = x - scale.mean if scale.remainder is None else x - scale.mean - scale.remainder
    return (centred / scale.std).clip(-scale.limit, scale.limit)

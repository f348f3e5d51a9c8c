"""The off-policy adapter's sampler. It takes the fastest way to a burst's batches that the replay buffer allows."""

import functools
import math
from typing import Any

import jax
import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from canter.algos.buffers.mirror import Mirroring
from canter.algos.buffers.prioritized import PriorityBuffer
from canter.algos.buffers.recency import FavouringRecent, biased_sample
from canter.algos.jax.gather import (
    Columns,
    Draw,
    can_gather,
    can_scale,
    columns_of,
    draw_from,
    draw_of,
    for_a_device,
    gather,
    n_steps_of,
)
from canter.engine.algorithm import ReplayBatch
from canter.engine.burst import each_array, narrowed, padded

SHARE_OF_DEVICE_MEMORY = 0.5

_gather_on_device = jax.jit(gather, static_argnames=("n_envs", "n_steps"))


class ReplaySampler:
    """SB3's buffer stays the record that is saved and that callbacks see."""

    may_use_device = False  # for a copy of the buffer, so that only new transitions and row numbers cross the bus
    rows: np.ndarray | None = None  # of the latest `sample`, unless the buffer made that itself

    def __init__(self, model: OffPolicyAlgorithm) -> None:
        self._model = model

    def start(self, device: Any) -> None:
        model, buffer = self._model, self._buffer
        self._drawn: Draw | None = None
        self.on_device: Columns | None = None
        if self.may_use_device and can_gather(buffer, model._vec_normalize_env) and fits_on(device, buffer):
            self.on_device = jax.device_put(jax.tree.map(narrowed, columns_of(buffer)), device, may_alias=False)
            self._copied_at = model.num_timesteps

    def draw_ahead(self, count: int, batch_size: int) -> bool:
        """Draw the next burst's rows before the env step that precedes it, and tell whether they all miss that step."""
        buffer = self._buffer
        if self.on_device or self._model._vec_normalize_env or not can_gather(buffer, None):
            return False
        self._drawn = draw = draw_from(buffer, None, self._model.gamma, (count, batch_size), self._bias, ahead=1)
        ages = (draw.newest_step - draw.rows // buffer.n_envs) % buffer.buffer_size
        return bool(ages.min() >= n_steps_of(buffer))

    def sample(self, count: int, capacity: int, batch_size: int) -> ReplayBatch:
        """Return `count` batches, padded to `capacity`. Each array's shape starts with (capacity, batch_size)."""
        buffer, normalizer, gamma = self._buffer, self._model._vec_normalize_env, self._model.gamma
        self.rows, mirror = None, self._model.mirror if isinstance(self._model, Mirroring) else None
        if self._drawn or can_gather(buffer, normalizer):
            draw = self._drawn or draw_from(buffer, normalizer, gamma, (count, batch_size), self._bias)
            self.rows, self._drawn = draw.rows, None
            if self.on_device:
                draw = for_a_device(draw)._replace(rows=np.resize(draw.rows, (capacity, batch_size)))
                return _gather_on_device(self._catch_up(), draw, n_envs=buffer.n_envs, n_steps=n_steps_of(buffer))
            batches = gather(columns_of(buffer), draw, buffer.n_envs, n_steps_of(buffer), mirror)
        elif type(buffer) is HerReplayBuffer and not buffer.copy_info_dict:
            batches = _sample_hindsight(buffer, normalizer, gamma, count, batch_size)
        else:  # one at a time, since HER sorts each batch into real and relabelled transitions
            sample = biased_sample(buffer, self._bias)
            sample = functools.partial(mirror.sample, sample) if mirror else sample
            each = [_as_batch(sample(batch_size, env=normalizer), gamma) for _ in range(count)]
            batches = jax.tree.map(lambda *column: narrowed(np.array(column)), *each)
        return padded(batches, count, capacity)

    def sample_by_priority(self, batch_size: int, beta: float) -> tuple[np.ndarray, ReplayBatch]:
        """Return the numbers of the transitions that a `PriorityBuffer` draws, and those as a burst of one batch."""
        buffer, normalizer, gamma = self._buffer, self._model._vec_normalize_env, self._model.gamma
        assert isinstance(buffer, PriorityBuffer)
        numbers, weights = buffer.draw(batch_size, beta)
        if can_scale(normalizer):
            batch = gather(columns_of(buffer), draw_of(numbers[None], buffer, normalizer, gamma), buffer.n_envs, 1)
        else:
            batch = _as_batch(buffer.transitions(numbers, normalizer), gamma)
            batch = batch._replace(reward=batch.reward[:, None], discount=batch.discount[:, None])
            batch = jax.tree.map(lambda column: narrowed(column)[None], batch)
        return numbers, batch._replace(weight=weights[None].astype(np.float32))

    @property
    def _buffer(self) -> ReplayBuffer:
        assert self._model.replay_buffer is not None
        return self._model.replay_buffer

    @property
    def _bias(self) -> float:
        return self._model.recency_bias if isinstance(self._model, FavouringRecent) else 0

    def _catch_up(self) -> Columns:
        """Copy the steps that are new since the last sample to the device."""
        model, buffer = self._model, self._buffer
        assert self.on_device is not None
        if new_steps := (model.num_timesteps - self._copied_at) // model.n_envs:
            # A power of two, since each count is a program of its own. Older steps are only copied again.
            steps = min(1 << (new_steps - 1).bit_length(), buffer.buffer_size)
            rows = np.arange((buffer.pos - steps) * buffer.n_envs, buffer.pos * buffer.n_envs) % buffer.rewards.size
            values = jax.tree.map(lambda column: narrowed(column[rows]), columns_of(buffer))
            self.on_device, self._copied_at = _overwrite(self.on_device, rows, values), model.num_timesteps
        return self.on_device


def fits_on(device: Any, buffer: ReplayBuffer) -> bool:
    """Tell whether the buffer would leave room for the networks and their batches. A CPU reports no limit."""
    memory = (device or jax.devices()[0]).memory_stats() or {}
    free = memory.get("bytes_limit", math.inf) - memory.get("bytes_in_use", 0)
    return bool(sum(column.nbytes for column in jax.tree.leaves(columns_of(buffer))) <= SHARE_OF_DEVICE_MEMORY * free)


@functools.partial(jax.jit, donate_argnames="columns")
def _overwrite(columns: Columns, rows: jax.Array, values: Columns) -> Columns:
    updated: Columns = jax.tree.map(lambda column, value: column.at[rows].set(value), columns, values)
    return updated


def _as_batch(tensors: Any, gamma: float) -> ReplayBatch:
    sample = jax.tree.map(np.asarray, tensors)
    discount = (1 - sample.dones) * (gamma if getattr(sample, "discounts", None) is None else sample.discounts)
    actions = sample.actions.astype(np.float32, copy=False)
    return ReplayBatch(sample.observations, actions, sample.rewards, discount, sample.next_observations)


def _sample_hindsight(
    buffer: HerReplayBuffer, normalizer: VecNormalize | None, gamma: float, count: int, size: int
) -> ReplayBatch:
    """Make in one pass the very batches that `count` calls of the buffer's own `sample` would give."""
    valid = np.flatnonzero(buffer.ep_length[: buffer.size()] > 0)
    if not len(valid):
        buffer.sample(size)  # which says why
    relabelled, numbers, goals = int(buffer.her_ratio * size), [], []
    for _ in range(count):
        drawn = valid[np.random.randint(0, len(valid), size)]
        goals.append(buffer._sample_goals(*np.divmod(drawn[:relabelled], buffer.n_envs)))
        numbers += [drawn[relabelled:], drawn[:relabelled]]
    rows, is_relabelled = np.concatenate(numbers), np.tile(np.arange(size) >= size - relabelled, count)

    def take(column: np.ndarray) -> np.ndarray:
        return column.reshape(-1, *column.shape[2:]).take(rows, axis=0)

    now, then = each_array(take, buffer.observations), each_array(take, buffer.next_observations)
    rewards, new_goals = take(buffer.rewards), np.concatenate(goals)
    now["desired_goal"][is_relabelled] = then["desired_goal"][is_relabelled] = new_goals
    assert buffer.env is not None
    pairs: Any = then["achieved_goal"][is_relabelled], new_goals, [{}] * len(new_goals)
    rewards[is_relabelled] = np.ravel(buffer.env.env_method("compute_reward", *pairs, indices=[0])[0])
    batches = ReplayBatch(
        buffer._normalize_obs(now, normalizer),
        take(buffer.actions).astype(np.float32, copy=False),
        buffer._normalize_reward(rewards, normalizer)[:, None],
        gamma * (1 - take(buffer.dones) * (1 - take(buffer.timeouts)))[:, None],
        buffer._normalize_obs(then, normalizer),
    )
    return jax.tree.map(lambda column: narrowed(column).reshape(count, size, *column.shape[1:]), batches)

"""A replay buffer's twin on the GPU. Only new transitions and row numbers cross the bus."""

import functools
import math
from typing import Any

import jax
import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from canter.algos.jax.replay import Batch, Columns, columns_of, draw_from, gather, n_steps_of

SHARE_OF_MEMORY = 0.5

_gather = jax.jit(gather, static_argnames=("n_envs", "n_steps"))


@functools.partial(jax.jit, donate_argnames="columns")
def _overwrite(columns: Columns, rows: jax.Array, values: Columns) -> Columns:
    return Columns(*(column.at[rows].set(value) for column, value in zip(columns, values, strict=True)))


def fits_on(device: Any, buffer: ReplayBuffer) -> bool:
    """With room left for the networks and their batches. A CPU reports no limit."""
    memory = (device or jax.devices()[0]).memory_stats() or {}
    free = memory.get("bytes_limit", math.inf) - memory.get("bytes_in_use", 0)
    return bool(sum(column.nbytes for column in columns_of(buffer)) <= SHARE_OF_MEMORY * free)


class DeviceReplay:
    def __init__(self, buffer: ReplayBuffer, device: Any) -> None:
        self._buffer = buffer
        self._columns = jax.device_put(columns_of(buffer), device, may_alias=False)
        self.new_steps = 0  # in the buffer, and not yet here

    def sample(self, normalizer: Any, gamma: float, count: int, capacity: int, batch_size: int) -> Batch:
        """`count` batches, padded to `capacity`."""
        buffer = self._buffer
        if self.new_steps:
            self._catch_up()
        draw = draw_from(buffer, normalizer, gamma, (count, batch_size))
        draw = draw._replace(rows=np.resize(draw.rows, (capacity, batch_size)))
        batches: Batch = _gather(self._columns, draw, n_envs=buffer.n_envs, n_steps=n_steps_of(buffer))
        return batches

    def _catch_up(self) -> None:
        buffer = self._buffer
        # A power of two, since each count is a program of its own. Older steps are only copied again.
        steps = min(1 << (self.new_steps - 1).bit_length(), buffer.buffer_size)
        rows = np.arange((buffer.pos - steps) * buffer.n_envs, buffer.pos * buffer.n_envs) % len(self._columns.rewards)
        self._columns = _overwrite(self._columns, rows, Columns(*(column[rows] for column in columns_of(buffer))))
        self.new_steps = 0

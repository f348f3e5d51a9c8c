"""A burst with prioritised replay. Its sum tree is inside the compiled loop, so each update changes the next sample.

The `PriorityBuffer` stays the record. Each burst takes a copy of it, and gives back what it drew and the TD errors.
"""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from canter.algos.buffers.prioritized import PrioritizedDictReplayBuffer, PrioritizedReplayBuffer, PriorityBuffer
from canter.algos.jax.gather import Columns, Draw, can_scale, columns_of, draw_of, for_a_device, gather
from canter.engine import sum_tree
from canter.engine.algorithm import Algorithm
from canter.engine.burst import PROGRAMS_KEPT, Table, narrowed, padded
from canter.engine.layers import Array
from canter.engine.train_state import TrainStates

# Below these, copying the buffer would take longer than drawing each update's batch in NumPy.
MIN_UPDATES, MAX_BYTES_PER_UPDATE = 8, 2**19


class PriorityBatches(NamedTuple):
    """All that a burst needs in order to draw its own batches."""

    columns: Columns
    draw: Draw  # without rows
    priorities: Array  # the buffer's square
    uniform: Array  # (updates, 2, batch), in (0, 1]: for the square's row, and for the column
    exponents_and_eps: Array


def repays_copying(buffer: PriorityBuffer, normalizer: VecNormalize | None, count: int) -> bool:
    """Tell whether a burst of `count` updates can and should draw its own batches."""
    is_known = type(buffer) in (PrioritizedReplayBuffer, PrioritizedDictReplayBuffer) and can_scale(normalizer)
    if count < MIN_UPDATES or not is_known:
        return False
    return bool(sum(column.nbytes for column in jax.tree.leaves(columns_of(buffer))) <= count * MAX_BYTES_PER_UPDATE)


def priority_batches(model: Any, beta: float, count: int, capacity: int, batch_size: int) -> PriorityBatches:
    """Prepare `count` updates of a model, with the random numbers that the buffer's `draw` would take for them."""
    buffer, uniform = model.replay_buffer, 1 - np.random.random((count, 2, batch_size))
    return PriorityBatches(
        jax.tree.map(narrowed, columns_of(buffer)),
        for_a_device(draw_of(None, buffer, model._vec_normalize_env, model.gamma)),
        narrowed(buffer.priorities),
        padded(narrowed(uniform), count, capacity),
        np.array([buffer.alpha, beta, buffer.eps], np.float32),
    )


def run_priority_burst(
    algorithm: Algorithm, states: TrainStates, hyperparams: Any, batches: PriorityBatches, count: int, _step: int
) -> tuple[TrainStates, Table]:
    """Do as `run_burst` does. The table has each update's `loss`, the `numbers` that it drew and their `td_error`."""
    size, program = batches.uniform.shape[2], _program(algorithm, *(state.layout for state in states.values()))
    states, rows = program(states, np.array(hyperparams, np.float32), batches, count)
    return states, {(("loss", 0), ("numbers", range(1, 1 + size)), ("td_error", range(1 + size, 1 + 2 * size))): rows}


@functools.lru_cache(PROGRAMS_KEPT)
def _program(algorithm: Algorithm, *_layouts: Hashable) -> Any:
    def burst(states: TrainStates, hp: Array, batches: PriorityBatches, count: Array) -> tuple[TrainStates, Array]:
        (alpha, beta, eps), side = batches.exponents_and_eps, len(batches.priorities)
        depth = side.bit_length()  # of the tree over the square's rows, and of each row's below that
        width = 1 << depth

        def update(index: Array, loop: tuple[TrainStates, Array, Array]) -> tuple[TrainStates, Array, Array]:
            states, tree, table = loop
            for_row, for_column = batches.uniform[index]
            rows = sum_tree.descend(tree, jnp.ones(len(for_row), int), for_row, depth)
            leaves = sum_tree.descend(tree, rows, for_column, depth)
            numbers, weights = (rows - width) * side + leaves % width, tree[leaves] ** -beta
            batch = gather(batches.columns, batches.draw._replace(rows=numbers), n_envs=1, n_steps=1)
            batch = batch._replace(weight=weights / weights.max())
            states, metrics = algorithm.update(states, algorithm.hyperparams(*hp), batch, index)
            errors = metrics["td_error"]
            tree = sum_tree.with_leaves(tree, leaves, (jnp.where(jnp.isfinite(errors), abs(errors), 0) + eps) ** alpha)
            return states, tree, table.at[index].set(jnp.concatenate([metrics["loss"][None], numbers, errors]))

        capacity, _, size = batches.uniform.shape
        tree = sum_tree.build(jnp.pad(batches.priorities, (0, width - side)).ravel())
        states, _, table = jax.lax.fori_loop(0, count, update, (states, tree, jnp.zeros((capacity, 1 + 2 * size))))
        return states, table

    return jax.jit(burst, donate_argnames="states", compiler_options={"xla_cpu_prefer_vector_width": 512})

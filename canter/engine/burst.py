"""Runs a burst: a series of updates in one compiled call, on batches that were all sampled before it."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from canter.engine.algorithm import Algorithm, Metrics, Update
from canter.engine.layers import Array
from canter.engine.train_state import TrainStates

# A burst's metrics as one array with a row for each update. Its key gives each metric's name and its column or columns.
Table = dict[tuple[tuple[str, int | range], ...], Array]

# They bound the memory that the batches of one call take, and the time until a signal is heeded.
MAX_UPDATES_PER_CALL, MAX_ROWS_PER_CALL = 64, 2**15
PROGRAMS_KEPT = 8  # in memory; a study may compile one for each trial


def capacity_for(updates: int, batch_size: int) -> int:
    """Return how many batches one call takes."""
    return max(min(updates, MAX_UPDATES_PER_CALL, MAX_ROWS_PER_CALL // batch_size), 1)


def each_array(function: Callable[..., Any], observation: Any, *others: Any) -> Any:
    """Do as `jax.tree.map` does for an array or a dict of arrays, in less time."""
    if isinstance(observation, dict):
        return {key: function(part, *(other[key] for other in others)) for key, part in observation.items()}
    return function(observation, *others)


def narrowed(array: Array) -> Array:
    """Keep an array's dtype, unless it has 64 bits. JAX lacks those, and would wrap large integers around."""
    return array.astype(np.float32) if array.dtype.itemsize == 8 else array


def padded(batches: Any, count: int, capacity: int) -> Any:
    """Fill `count` batches up with zeros, so that one program fits every count of updates."""
    if count == capacity:
        return batches
    return jax.tree.map(lambda column: np.pad(column, [(0, capacity - count), *[(0, 0)] * (column.ndim - 1)]), batches)


def run_burst(
    algorithm: Algorithm, states: TrainStates, hyperparams: Any, batches: Any, count: int, first_step: int = 0
) -> tuple[TrainStates, Table]:
    """Start the updates on the first `count` batches, and return before they are computed. It uses up `states`."""
    unset = tuple(name for name, value in hyperparams._field_defaults.items() if getattr(hyperparams, name) is value)
    key = unset, batches.action.shape
    if key not in algorithm.programs:
        algorithm.programs[key] = _program(algorithm, *key, *(state.layout for state in states.values()))
    return algorithm.programs[key](states, batches, np.array([count, first_step, *hyperparams], np.float32))


def read_tables(tables: list[tuple[Table, int]]) -> Metrics:
    """Wait for some bursts, given with their counts, and return each metric's value at every update."""
    (columns,) = tables[0][0]
    rows = np.concatenate([np.asarray(table[columns])[:count] for table, count in tables])
    return {name: rows[:, column] for name, column in columns}


@functools.lru_cache(PROGRAMS_KEPT)
def _program(algorithm: Algorithm, unset: tuple[str, ...], *_shapes: Hashable) -> Any:
    defaults = {name: algorithm.hyperparams._field_defaults[name] for name in unset}

    def burst(states: TrainStates, batches: Any, numbers: Array) -> tuple[TrainStates, Table]:
        count, first_step = numbers[:2].astype(jnp.int32)
        hyperparams = algorithm.hyperparams(*numbers[2:])._replace(**defaults)

        @jax.jit  # so that it is traced once
        def update(index: Array, states: TrainStates) -> Update:
            batch = jax.tree.map(lambda column: column[index], batches)
            return algorithm.update(states, hyperparams, batch, first_step + index)

        start, columns, width = jnp.zeros((), jnp.int32), [], 0
        for name, metric in jax.eval_shape(update, start, states)[1].items():
            columns.append((name, range(width, width + metric.size) if metric.ndim else width))
            width += metric.size

        def step(loop: tuple[Array, Array, TrainStates, Array]) -> tuple[Array, Array, TrainStates, Array]:
            index, _, states, rows = loop
            states, metrics = update(index, states)
            row = jnp.concatenate([metrics[name].astype(jnp.float32).ravel() for name, _ in columns])
            return index + 1, metrics.get("stops", False), states, rows.at[index].set(row)

        loop = start, False, states, jnp.zeros((len(batches.action), width))
        *_, states, rows = jax.lax.while_loop(lambda loop: (loop[0] < count) & ~loop[1], step, loop)
        return states, {tuple(columns): rows}

    # XLA keeps to 256-bit vectors unless told, even where the CPU has wider ones.
    return jax.jit(burst, donate_argnames="states", compiler_options={"xla_cpu_prefer_vector_width": 512})

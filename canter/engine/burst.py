"""Many updates in one compiled call."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from canter.engine.learner import Learners
from canter.engine.networks import Array

Metrics = dict[str, Array]
# (design, rates, learners, batch, number). A design is compiled into the program. Rates are passed at each call,
# so that schedules and tuning trials share one. An update whose metric `stops` is true ends its burst.
Update = Callable[[Any, Any, Learners, Any, Array], tuple[Learners, Metrics]]
# A row for each update, under the names of its columns.
Table = dict[tuple[str, ...], Array]

# They bound the memory that the batches of one call take, and the time until a signal is heeded.
MOST_UPDATES_PER_CALL, MOST_ROWS_PER_CALL = 64, 2**15
PROGRAMS_KEPT = 8  # in memory; a study may compile one for each trial


def capacity_for(updates: int, batch_size: int) -> int:
    """How many batches one call takes."""
    return max(min(updates, MOST_UPDATES_PER_CALL, MOST_ROWS_PER_CALL // batch_size), 1)


def padded(batches: Any, capacity: int) -> Any:
    """So that one program fits every count of updates."""
    missing = capacity - len(batches[0])
    if not missing:
        return batches
    return jax.tree.map(lambda column: np.pad(column, [(0, missing), *[(0, 0)] * (column.ndim - 1)]), batches)


def run_burst(
    update: Update, design: Hashable, rates: Any, learners: Learners, batches: Any, count: int, first_number: int
) -> tuple[Learners, Table]:
    """Apply the first `count` batches, numbered from `first_number`. It returns before they are computed."""
    layouts = tuple(learner.layout.shapes for learner in learners.values())
    rates_class: Any = type(rates)
    program = _program(update, design, rates_class, layouts, batches[0].shape)
    result: tuple[Learners, Table] = program(learners, batches, np.array([count, first_number, *rates], np.float32))
    return result


def read_tables(tables: list[tuple[Table, int]]) -> dict[str, np.ndarray]:
    """Each metric's value at every update of some bursts, given with their counts. It waits for them."""
    (names,) = tables[0][0]
    rows = np.concatenate([np.asarray(table[names])[:count] for table, count in tables])
    return dict(zip(names, rows.T, strict=True))


@functools.lru_cache(PROGRAMS_KEPT)
def _program(update: Update, design: Hashable, rates_class: Any, *_shapes: Hashable) -> Any:
    def burst(learners: Learners, batches: Any, numbers: Array) -> tuple[Learners, Table]:
        count, first_number = numbers[:2].astype(jnp.int32)
        rates = rates_class(*numbers[2:])

        @jax.jit  # so that it is traced once
        def apply(index: Array, learners: Learners) -> tuple[Learners, Metrics]:
            batch = jax.tree.map(lambda column: column[index], batches)
            return update(design, rates, learners, batch, first_number + index)

        start = jnp.zeros((), jnp.int32)
        names = tuple(jax.eval_shape(apply, start, learners)[1])

        def step(carry: tuple[Array, Array, Learners, Array]) -> tuple[Array, Array, Learners, Array]:
            index, _, learners, rows = carry
            learners, metrics = apply(index, learners)
            row = jnp.array([metrics[name] for name in names], jnp.float32)
            return index + 1, metrics.get("stops", False), learners, rows.at[index].set(row)

        carry = start, False, learners, jnp.zeros((len(batches[0]), len(names)))
        *_, learners, rows = jax.lax.while_loop(lambda carry: (carry[0] < count) & ~carry[1], step, carry)
        return learners, {names: rows}

    # XLA keeps to 256-bit vectors unless told, even where the CPU has wider ones.
    return jax.jit(burst, donate_argnames="learners", compiler_options={"xla_cpu_prefer_vector_width": 512})

"""An LSTM layer over a minibatch's sequences, with its backward pass written out.

Only what must be done step by step is in the two loops. The products with the inputs come before the forward loop, and
the weights' gradients are one product after the backward loop. Unlike automatic differentiation, this also allows a
number of steps that is not known when compiling.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from canter.engine.layers import Array
from canter.engine.sequences import Packing

Loop = tuple[Array, ...]


@jax.custom_vjp
def lstm_layer(weights: Sequence[Array], x: Array, hidden: Array, cell: Array, packing: Packing) -> Array:
    """Return the hidden state after each row, as `lstm_step` would give it.

    :param weights: W, U and any biases, as in one entry of torch's `all_weights`.
    :param x: The input of each row.
    :param hidden: In a sequence's first row, the hidden state that it starts from, and zeros in all other rows.
    :param cell: The same for the cell. Neither gets a gradient.
    :param packing: Where the sequences lie among the rows.
    """
    return _forward(weights, x, hidden, cell, packing)[0]


def _forward(weights: Sequence[Array], x: Array, hidden: Array, cell: Array, packing: Packing) -> tuple[Array, Any]:
    """Each step computes a row for every lane. Those of lanes that have ended are overwritten by the next step."""
    (rows, size), lanes = hidden.shape, _Lanes(packing)
    x, hidden, cell, goes_on = map(lanes.padded, (x, hidden, cell, _goes_on(packing)))
    # sigmoid(a) = (1 + tanh(a / 2)) / 2, so one tanh serves all four gates.
    scale = np.repeat(np.float32([0.5, 0.5, 1, 0.5]), size)  # type: ignore[arg-type]
    inputs, recurrent, bias = x @ (weights[0].T * scale), weights[1].T * scale, sum(weights[2:]) * scale

    def step(loop: Loop) -> Loop:
        time, h, c, gates, hiddens, cells = loop
        at = packing.offsets[time]
        kept = lanes.read(goes_on, at)
        h, c = kept * h + lanes.read(hidden, at), kept * c + lanes.read(cell, at)
        activations = jnp.tanh(lanes.read(inputs, at) + bias + h @ recurrent)
        i, f, g, o = jnp.split(activations, 4, axis=1)
        c = _sigmoid(f) * c + _sigmoid(i) * g
        h = _sigmoid(o) * jnp.tanh(c)
        return time + 1, h, c, _write(gates, activations, at), _write(hiddens, h, at), _write(cells, c, at)

    empty = jnp.zeros((lanes.count, size))
    start: Loop = 0, empty, empty, *map(jnp.zeros_like, (inputs, hidden, cell))
    steps, _, _, gates, hiddens, cells = lax.while_loop(lambda loop: packing.offsets[loop[0]] < rows, step, start)
    return hiddens[:rows], (weights, x, hidden, cell, packing, steps, gates, hiddens, cells)


def _backward(saved: Any, d_output: Array) -> tuple[Any, ...]:
    weights, x, hidden, cell, packing, steps, gates, hiddens, cells = saved
    (rows, size), lanes = d_output.shape, _Lanes(packing)
    d_output, goes_on, previous = map(lanes.padded, (d_output, _goes_on(packing), packing.previous.clip(0)))
    h_before, c_before = goes_on * hiddens[previous] + hidden, goes_on * cells[previous] + cell
    (i, f, g, o), squashed = jnp.split(gates, 4, axis=1), jnp.tanh(cells)
    # The derivatives of c by the first three gates' inputs and of h by the last's; of h by c; of c by the c before.
    slopes = g * _slope(i), c_before * _slope(f), _sigmoid(i) * (1 - g * g), squashed * _slope(o)
    h_by_c, c_by_c = _sigmoid(o) * (1 - squashed * squashed), _sigmoid(f) * goes_on
    lane, feeds_cell = np.arange(lanes.count)[:, None], np.arange(4)[:, None] < 3

    def step(loop: Loop) -> Loop:
        """Turn this step's slopes into gradients, in place."""
        time, d_h, d_c, d_gates = loop
        at, after, end = lax.dynamic_slice_in_dim(packing.offsets, time, 3, allow_negative_indices=False)
        has_more = (lane < end - after).astype(np.float32)
        d_h = d_h * has_more * lanes.read(goes_on, after) + lanes.read(d_output, at)
        d_c = d_c * has_more * lanes.read(c_by_c, after) + d_h * lanes.read(h_by_c, at)
        factors = jnp.where((lane < after - at)[..., None], jnp.where(feeds_cell, d_c[:, None], d_h[:, None]), 1)
        d_gates = _write(d_gates, lanes.read(d_gates, at) * factors, at)
        return time - 1, lanes.read(d_gates, at).reshape(lanes.count, -1) @ weights[1], d_c, d_gates

    empty = jnp.zeros((lanes.count, size))
    start = steps - 1, empty, empty, jnp.stack(slopes, axis=1)
    d_gates = lax.while_loop(lambda loop: loop[0] >= 0, step, start)[-1].reshape(len(x), -1)
    is_real = np.arange(len(x))[:, None] < rows
    d_all = _transposed_product(d_gates, jnp.concatenate([h_before, x, jnp.ones((len(x), 1))], axis=1) * is_real)
    d_weights = d_all[:, size:-1], d_all[:, :size], d_all[:, -1], d_all[:, -1]
    return type(weights)(d_weights[: len(weights)]), (d_gates @ weights[0])[:rows], None, None, None


lstm_layer.defvjp(_forward, _backward)


class _Lanes:
    def __init__(self, packing: Packing) -> None:
        self.count = len(packing.lanes)

    def padded(self, array: Array) -> Array:
        """Add the rows that the last step reads and writes for lanes that have ended."""
        return jnp.pad(array, [(0, self.count), *[(0, 0)] * (array.ndim - 1)])

    def read(self, array: Array, at: Array) -> Array:
        return lax.dynamic_slice_in_dim(array, at, self.count, allow_negative_indices=False)


def _transposed_product(a: Array, b: Array) -> Array:
    """a.T @ b, which XLA computes slowly on a CPU. The barrier makes it transpose by a copy, of the fewest numbers."""
    if a.size <= b.size + a.shape[1] * b.shape[1]:
        return lax.optimization_barrier(a.T) @ b
    return (lax.optimization_barrier(b.T) @ a).T


def _write(array: Array, rows: Array, at: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(array, rows, at, 0, allow_negative_indices=False)


def _goes_on(packing: Packing) -> Array:
    return (packing.previous >= 0)[:, None].astype(np.float32)


def _sigmoid(tanh_of_half: Array) -> Array:
    return 0.5 + 0.5 * tanh_of_half


def _slope(tanh_of_half: Array) -> Array:
    """The sigmoid's derivative."""
    return 0.25 * (1 - tanh_of_half * tanh_of_half)

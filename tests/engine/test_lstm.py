"""The packed LSTM layer against torch's, which takes one sequence at a time."""

import jax
import numpy as np
import pytest
import torch

from canter.engine.lstm import lstm_layer
from canter.engine.sequences import count_lanes, pack


def starts_of(*lengths):
    return np.concatenate([np.arange(length) == 0 for length in lengths])[None]


@pytest.mark.parametrize(("lanes", "bias"), [(1, True), (3, True), (8, False)])
def test_outputs_and_gradients_are_those_of_torch(lanes, bias):
    torch.manual_seed(0)
    lengths = [3, 7, 1, 1, 4, 2]
    starts, lstm = starts_of(*lengths), torch.nn.LSTM(2, 5, bias=bias)
    x, d_output = torch.randn(18, 2, requires_grad=True), torch.randn(18, 5)
    hidden, cell = torch.randn(2, 18, 5) * torch.tensor(starts).T
    parts = zip(*(each.split(lengths) for each in (x, hidden, cell)), strict=True)
    output = torch.cat([lstm(inputs, (h[:1], c[:1]))[0] for inputs, h, c in parts])
    output.backward(d_output)

    order, packing = jax.tree.map(lambda column: column[0], pack(starts, lanes))
    weights = [each.detach().numpy() for each in lstm.all_weights[0]]

    @jax.jit
    def run(weights, x, hidden, cell, d_output, packing):
        output, backward = jax.vjp(lambda *inputs: lstm_layer(*inputs, hidden, cell, packing), weights, x)
        return output, *backward(d_output)

    ours, d_weights, d_x = run(
        weights, *(each.detach().numpy()[order] for each in (x, hidden, cell, d_output)), packing
    )
    expected = output.detach()[order], x.grad[order], *(each.grad for each in lstm.all_weights[0])
    for found, stock in zip((ours, d_x, *d_weights), expected, strict=True):
        np.testing.assert_allclose(found, stock, atol=1e-5)


def test_short_sequences_share_a_lane_and_each_step_has_consecutive_rows():
    order, packing = pack(np.vstack([starts_of(1, 3, 2), starts_of(6)]), lanes=2)
    assert order.tolist() == [[4, 1, 5, 2, 0, 3], [0, 1, 2, 3, 4, 5]]
    assert packing.offsets.tolist() == [[0, 2, 4, 6, 6, 6, 6, 6], [0, 1, 2, 3, 4, 5, 6, 6]]
    assert packing.previous.tolist() == [[-1, -1, 0, 1, -1, 3], [-1, 0, 1, 2, 3, 4]]


def test_lanes_are_added_only_where_sequences_would_fill_them():
    assert count_lanes(starts_of(*[32] * 8), steps_per_env=32) == 8
    assert count_lanes(starts_of(100, 28), steps_per_env=1024) == 1
    assert count_lanes(starts_of(*[16] * 8), steps_per_env=1024) == 4

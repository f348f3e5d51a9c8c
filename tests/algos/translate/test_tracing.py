"""What a trace computes, against torch, in NumPy and in JAX."""

import extractors
import jax
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn import functional as F  # noqa: N812

from canter.algos.jax.gradient_check import check_gradients
from canter.algos.translate.errors import NotCoveredError
from canter.algos.translate.tracing.samples import Inputs, each_tensor
from canter.algos.translate.tracing.trace import trace
from canter.algos.translate.translator import views_of
from canter.engine import operations
from canter.engine.layers import as_rows

VECTOR, ENTITIES, GRID = spaces.Box(-2, 2, (4,)), spaces.Box(-1, 1, (3, 2)), spaces.Box(0, 4, (2, 2), np.int64)
MIXED = spaces.Dict(a=VECTOR, b=spaces.Discrete(3), c=spaces.MultiBinary(2), d=spaces.MultiDiscrete([2, 3]))
KINKS = np.array([[0, 0, 0, 0], [1, 1, -1, -1], [-3, 3, 6, 0], [0.5, -0.5, 0.5, 2], [30, -30, 0.1, 0.7]], np.float32)


class Several(nn.Module):
    """It joins the results of functions, so that one compiled program tests them all."""

    def __init__(self, functions):
        super().__init__()
        self.functions = functions
        self.parts = nn.ModuleList(each for each in functions if isinstance(each, nn.Module))

    def forward(self, x):
        return torch.cat([function(x).reshape(len(x), -1).float() for function in self.functions], 1)


def assert_as_torch(traced, batch):
    """Compare outputs in NumPy and in JAX, and the gradients of the parameters and of a hidden input."""
    arrays, params = each_tensor(torch.Tensor.numpy, batch), views_of(traced.parameters)
    expected = traced.module(batch.requires_grad_() if traced.inputs.is_hidden else batch)
    direction = torch.rand(expected.shape)
    expected.backward(direction)
    close = {"rtol": 2e-4, "atol": 2e-5, "strict": True}
    np.testing.assert_allclose(traced.graph.apply(as_rows(params), {}, arrays), expected.detach(), **close)

    def compute(params, x):
        output, backward = jax.vjp(lambda params, x: traced.graph.apply(params, {}, x), params, x)
        return output, *backward(direction.numpy())

    output, gradients, of_input = jax.device_get(jax.jit(compute)(params, arrays))
    np.testing.assert_allclose(output, expected.detach(), **close)
    assert {each for each in traced.module.parameters() if each.grad is not None} == traced.learners
    for name, parameter in traced.parameters.items():
        np.testing.assert_allclose(
            gradients[name], 0 * params[name] if parameter.grad is None else parameter.grad, **close
        )
    if traced.inputs.is_hidden:
        np.testing.assert_allclose(of_input, batch.grad, **close)


@pytest.mark.parametrize(
    ("kind", "space"),
    [
        *((kind, VECTOR) for kind in (extractors.Residual, extractors.Attention, extractors.PartlyIdle)),
        *((kind, ENTITIES) for kind in (extractors.Transformer, extractors.DeepSets, extractors.Recurrent)),
        (extractors.Tiles, GRID),
        (extractors.PerKey, MIXED),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_extractor_has_torchs_outputs_and_gradients_with_later_weights_and_another_batch_size(kind, space):
    torch.manual_seed(0)
    module = kind(space)
    traced = trace(module, module, Inputs(space))
    for parameter in module.parameters():
        nn.init.uniform_(parameter, -1, 1)
    assert_as_torch(traced, Inputs(space).sample(12))


def written_in_parts(x):
    y = torch.zeros(x.shape[0], 6)
    left = y[:, :3]  # a view that later writes must show in
    y[:, 1:5] = x
    y[:, 2] *= 3
    y.view(-1, 2, 3).transpose(1, 2)[:, 0].add_(x[:, :2])
    y[y < -1] = 0.5
    return torch.cat([left, y.clamp_(max=2).unsqueeze_(1).squeeze(1)], 1)


def pairs(x):
    return x.view(-1, 2, 2)


FUNCTIONS = {
    "activations": lambda: [
        *(nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(2.0), nn.PReLU(), nn.PReLU(4), nn.ELU(0.5), nn.SELU(), nn.CELU(2.0)),
        *(nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Sigmoid(), nn.LogSigmoid(), nn.Softplus(2, 3), nn.GLU()),
        *(nn.Hardtanh(), nn.Hardsigmoid(), nn.Hardswish(), nn.Softsign(), nn.Tanhshrink(), nn.Threshold(0.5, 2)),
        *(nn.Softmax(1), nn.LogSoftmax(-1), nn.Softmin(1), nn.Dropout(0.0), lambda x: F.relu(x + 0, inplace=True)),
    ],
    "kinks and ties": lambda: [
        *(torch.abs, torch.sign, lambda x: x.clamp(-1, 1), lambda x: x.clamp_min(0), lambda x: x.clip(max=x.flip(1))),
        *(
            lambda x: torch.max(x, x.flip(1)),
            lambda x: x.minimum(torch.zeros(4)),
            lambda x: x.amax(1),
            lambda x: x.amin(1),
        ),
        *(lambda x: x.max(1)[0], lambda x: x.min(-1, keepdim=True).values, lambda x: x.argmax(1), F.normalize),
        *(lambda x: x.norm(dim=1), lambda x: x.norm(1, 1), lambda x: x.std(1), lambda x: x.var(1, unbiased=False)),
        *(
            lambda x: x.sort(1)[0],
            lambda x: x.argsort(1, descending=True),
            lambda x: F.adaptive_max_pool1d(pairs(x), 1),
        ),
        lambda x: x.round() + (x - x.detach()) + x.data,
    ],
    "arithmetic": lambda: [
        *(lambda x: 1 - x / 3, lambda x: 2 / (x * x + 1), lambda x: torch.add(x, x, alpha=2), lambda x: -(x**3.0)),
        *(
            lambda x: 1.1**x,
            lambda x: x % 0.7,
            lambda x: x.long() // 2,
            lambda x: x.long() / 2,
            lambda x: x.int() * 0.5,
        ),
        *(lambda x: x.div(0.7, rounding_mode="trunc"), lambda x: x.sign() * x.abs().log1p(), lambda x: (x / 9).exp()),
        *(lambda x: (x * x + 1).rsqrt(), lambda x: torch.atan2(x, x.cos()), lambda x: torch.lerp(x, x.erf(), 0.3)),
        *(lambda x: torch.where((x > 0) & ~(x >= 1), x, 0.2), lambda x: x.masked_fill(x == 0, 3), torch.nan_to_num),
        *(lambda x: x * torch.tensor(0.1, dtype=torch.float64), lambda x: x * torch.from_numpy(np.arange(4.0)).float()),
        *(lambda x: x.logsumexp(1), lambda x: x.cumsum(1), lambda x: (x > 0).sum(1), lambda x: (x > 0).any(1)),
        *(lambda x: x @ torch.linspace(0, 1, 4), lambda x: torch.einsum("bi,bj->bij", x, x), lambda x: (x / 9).prod(1)),
    ],
    "norms": lambda: [
        *(nn.LayerNorm(4, bias=False), nn.LayerNorm(4, elementwise_affine=False), nn.RMSNorm(4, 0.1), nn.RMSNorm(4)),
        *(nn.GroupNorm(2, 4, 0.1), nn.Sequential(nn.Unflatten(1, (2, 2)), nn.LayerNorm((2, 2)), nn.GroupNorm(1, 2))),
    ],
    "pooling": lambda: [
        *(lambda x: F.max_pool1d(x, 2, 1), lambda x: F.avg_pool1d(x, 3), lambda x: F.max_pool2d(pairs(x), 2)),
        *(lambda x: F.adaptive_avg_pool1d(pairs(x).mT, 1), lambda x: F.adaptive_avg_pool1d(x, 2)),
        lambda x: x.scatter(1, x.argmax(1, keepdim=True), 7.0),
    ],
    "shapes and indices": lambda: [
        *(written_in_parts, lambda x: x[:, ::2], lambda x: x[..., -1, None], lambda x: x[:, [3, 0, 0]]),
        *(lambda x: torch.stack(x.unbind(1)[::-1], 1), lambda x: x.split([1, 3], 1)[1], lambda x: x.repeat(1, 2)),
        *(lambda x: pairs(x).permute(0, 2, 1).tril(), lambda x: x.roll(1, 1), lambda x: F.pad(x, (1, 2), value=3)),
        *(lambda x: x[torch.arange(len(x)), x.argmin(1)], lambda x: x.gather(1, (x > 0).long()[:, :2])),
        *(lambda x: F.one_hot(x.argmax(1), 4), lambda x: x[:, torch.tensor([True, False, True, True])]),
        *(
            lambda x: x.index_select(1, torch.tensor([2])),
            lambda x: x.repeat_interleave(2, 1),
            lambda x: x.new_ones(len(x)),
        ),
        lambda x: F.scaled_dot_product_attention(*[pairs(x / 9)[:, None]] * 3, is_causal=True),
        lambda x: F.scaled_dot_product_attention(*[pairs(x / 9)[:, None]] * 3, attn_mask=pairs(x)[:, None] > 0),
    ],
}


@pytest.mark.parametrize("group", FUNCTIONS)
def test_functions_have_torchs_outputs_and_gradients_even_at_kinks(group):
    torch.manual_seed(0)
    module = Several(FUNCTIONS[group]())
    assert_as_torch(trace(module, module, Inputs.hidden(4)), torch.tensor(KINKS))


@pytest.mark.parametrize("tile", [-1, 5])
def test_an_index_outside_a_table_raises_in_numpy_and_gives_nan_in_jax(tile):
    module = extractors.Tiles(GRID)
    traced = trace(module, module, Inputs(spaces.Box(-np.inf, np.inf, (2, 2))))
    params, batch = views_of(traced.parameters), np.array([[[0, 1], [2, tile]]], np.float32)
    with pytest.raises(IndexError):
        module(torch.from_numpy(batch))
    with pytest.raises(IndexError, match="a table of 5"):
        traced.graph.apply(params, {}, batch)
    gradients = jax.jit(jax.grad(lambda params, x: traced.graph.apply(params, {}, x).sum()))(params, batch)
    assert np.isnan(gradients["linear.bias"]).all()


def test_a_wrong_output_in_numpy_is_caught(monkeypatch):
    monkeypatch.setitem(operations.QUICKER_IN_NUMPY, "relu", np.abs)
    module = extractors.DeepSets(ENTITIES)
    with pytest.raises(NotCoveredError, match="DeepSets, which gives other outputs on the engine than in torch"):
        trace(module, module, Inputs(ENTITIES))


def test_a_wrong_gradient_in_jax_is_caught_and_no_gradient_is_left_behind(monkeypatch):
    module = Several([torch.abs, nn.Linear(4, 1)])
    check_gradients([trace(module, module, Inputs.hidden(4))])
    assert all(each.grad is None for each in module.parameters())
    monkeypatch.setitem(operations.OPERATIONS, "abs", lambda xp, x: xp.abs(x))  # whose slope at 0 is 1
    with pytest.raises(NotCoveredError, match="gives its input another gradient in JAX than in torch"):
        check_gradients([trace(module, module, Inputs.hidden(4))])


def test_integers_that_overflow_in_jax_are_caught():
    module = Several([lambda x: x.long() * 2_654_435 % 7])
    with pytest.raises(NotCoveredError, match="integers have 32 bits"):
        check_gradients([trace(module, module, Inputs(spaces.Box(0, 5000, (2,))))])


def test_rounding_errors_on_extreme_samples_refuse_nothing():
    torch.manual_seed(0)
    norm, wide = nn.Sequential(nn.LayerNorm(7), nn.Linear(7, 8), nn.ReLU()), spaces.Box(0, 1e6, (7,))
    attention = extractors.Attention(wide)
    traces = [trace(module, module, Inputs(wide)) for module in (norm, attention)]
    check_gradients(traces)
    assert not any(each.inputs.is_tame for each in traces)

"""The table from torch's modules to the engine's layers, and the NumPy actions that come of it."""

import extractors
import jax
import networks
import numpy as np
import pytest
import torch
from parity import build, policy
from torch import nn

from canter.algos.numpy_policy import greedy_function
from canter.algos.translate.table import check_trainable, translate
from canter.algos.translate.translator import NotCoveredError, views_of

ROWS = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)


@pytest.mark.parametrize(
    "module",
    [
        *(activation() for activation in networks.ACTIVATIONS),
        *(nn.ELU(0.3), nn.LeakyReLU(0.5), nn.Hardtanh(-0.2, 0.4), nn.LayerNorm(4, 0.1), nn.Linear(4, 2, bias=False)),
    ],
    ids=repr,
)
def test_a_layer_has_torchs_outputs_and_gradients(module):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 4), module)
    layer, tensors, _ = translate(network)
    assert list(tensors) == list(network.state_dict())
    expected = network(torch.from_numpy(ROWS))
    expected.sin().sum().backward()
    np.testing.assert_allclose(layer.apply(views_of(tensors), {}, ROWS), expected.detach(), atol=1e-6, strict=True)
    gradient = jax.jit(jax.grad(lambda params, x: jax.numpy.sin(layer.apply(params, {}, x)).sum()))
    for name, ours in gradient(views_of(tensors), ROWS).items():
        np.testing.assert_allclose(ours, tensors[name].grad, atol=1e-5)


@pytest.mark.parametrize("compiled", [lambda function: function, jax.jit], ids=["numpy", "jax"])
def test_an_lstm_carries_its_memory_and_clears_it_where_an_episode_starts(compiled):
    lstm, memory, starts = nn.LSTM(4, 3, num_layers=2), torch.rand(2, 2, 9, 3), np.arange(9) % 3 == 0
    layer, tensors, _ = translate(lstm)

    def step(params, x, carry, starts):
        return layer.apply(params, {}, x, carry, starts), carry

    carry = {f"weight_ih_l{index}": tuple(memory[:, index].numpy()) for index in (0, 1)}
    output, carry = compiled(step)(views_of(tensors), ROWS, carry, starts)
    with torch.no_grad():
        expected, after = lstm(torch.from_numpy(ROWS)[None], tuple(memory * torch.tensor(~starts)[:, None]))
    np.testing.assert_allclose(output, expected[0], atol=1e-6)
    np.testing.assert_allclose(list(carry.values()), torch.stack(after, dim=1), atol=1e-6)


def hooked(module):
    module.register_forward_hook(print)
    return module


def patched(module):
    module.forward = torch.neg
    return module


def with_a_fixed_bias(linear):
    del linear.bias
    linear.register_buffer("bias", torch.ones(linear.out_features))
    return linear


class Called(nn.Linear):
    def __call__(self, x):
        return -super().__call__(x)


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (nn.Conv2d(1, 1, 1), "Conv2d"),
        (nn.Dropout(), "Dropout"),
        (nn.GELU("tanh"), r"GELU\(approximate='tanh'\)"),
        (nn.ReLU(inplace=True), r"ReLU\(inplace=True\)"),
        (nn.Flatten(0), r"Flatten\(start_dim=0"),
        (nn.LayerNorm(4, elementwise_affine=False), "elementwise_affine=False"),
        (nn.LSTM(2, 2, bidirectional=True), "bidirectional"),
        (nn.Linear(2, 2).double(), "not a float32 parameter"),
        (with_a_fixed_bias(nn.Linear(2, 2)), "not a float32 parameter"),
        (Called(2, 2), "Called, which overrides __call__"),
        (hooked(nn.Tanh()), "a hook on a Tanh"),
        (patched(nn.Tanh()), r"a replaced Tanh\.forward"),
        (nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), "ParametrizedLinear"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_done_exactly_is_named(module, reason):
    with pytest.raises(NotCoveredError, match=reason):
        translate(nn.Sequential(module))


def test_a_layer_that_its_optimiser_lacks_is_named():
    late = build("sb3", "ppo").policy
    late.action_net = nn.Linear(8, 1)
    with pytest.raises(NotCoveredError, match="an optimiser that does not hold"):
        check_trainable(late)


@pytest.mark.parametrize(
    ("algo", "kwargs"),
    [
        *((algo, {}) for algo in ("a2c", "ddpg", "dqn", "ppo", "sac", "td3", "tqc")),
        ("ppo", {"policy_class": networks.Mixed, **policy(features_extractor_class=networks.Dense)}),
        *(("ppo", policy(activation_fn=kind)) for kind in (nn.ReLU, nn.Tanh, nn.ELU, nn.LeakyReLU, nn.SiLU, nn.GELU)),
        ("ppo", {"env": "FrozenLake-v1"}),
        ("ppo", {"policy_class": extractors.TwoHeadsPolicy, **policy(features_extractor_class=extractors.Residual)}),
        ("td3", policy(activation_fn=lambda: nn.Mish(inplace=True), features_extractor_class=extractors.Attention)),
        ("ppo", {"env": "AimInDict-v0", "use_sde": True, **policy(squash_output=True)}),
        ("sac", {"use_sde": True, **policy(clip_mean=0.5)}),
    ],
)
def test_numpy_takes_the_actions_that_torch_would(algo, kwargs):
    model = build("sb3", algo, n_envs=20, **kwargs)
    act = greedy_function(model.policy)
    for parameter in model.policy.parameters():
        nn.init.uniform_(parameter, -1, 1)
    model.env.reset()
    observations = model.env.step(np.array([model.action_space.sample() for _ in range(20)]))[0]
    expected = model.policy.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(act(observations), expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("kwargs", [policy(activation_fn=nn.Softshrink), {"policy_class": networks.Doubling}])
def test_a_policy_that_numpy_cannot_follow_is_left_to_torch(kwargs):
    assert greedy_function(build("sb3", "ppo", **kwargs).policy) is None


def test_numpy_leaves_a_traced_policy_to_torch_once_its_state_changes():
    network = build("sb3", "td3", **policy(features_extractor_class=extractors.Residual)).policy
    act, rows = greedy_function(network), np.ones((1, *network.observation_space.shape), np.float32)
    before = act(rows)
    network.actor.features_extractor.temperature = 0.1
    np.testing.assert_array_equal(act(rows), network.predict(rows, deterministic=True)[0])
    assert not np.allclose(act(rows), before)


@pytest.mark.parametrize("activation", [nn.LeakyReLU(), nn.Hardtanh(0, 1)], ids=repr)
def test_an_activation_has_torchs_gradient_at_zero(activation):
    x = torch.zeros(1, requires_grad=True)
    activation(x).backward()
    assert jax.grad(lambda x: translate(activation).layer.apply({}, {}, x))(0.0) == pytest.approx(x.grad.item())

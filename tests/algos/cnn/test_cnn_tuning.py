import copy

import pytest
import torch
from harness import small_spec
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.nn.utils import prune

from canter.algos.build.model import build_model
from canter.algos.cnn import tuning
from canter.algos.weights import optimizers_of
from canter.vec_env.training_envs import make_training_envs


class Viewing(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 4 * 8 * 9)
        self.layers = nn.Sequential(nn.Conv2d(6, 4, 8, 4), nn.BatchNorm2d(4), nn.ReLU())

    def forward(self, images):
        return self.layers(images).view(len(images), -1)


def build(algo, is_tuned=True, kind="grey", **policy_kwargs):
    # A large eps keeps Adam from blowing the rounding of a tiny gradient up to a whole step.
    hyperparams = {"batch_size": 8, "policy_kwargs": {"optimizer_kwargs": {"eps": 1e-3}} | policy_kwargs}
    hyperparams |= {"n_steps": 16, "n_epochs": 1} if algo.startswith("ppo") else {"learning_starts": 24}
    policy = "MultiInputPolicy" if kind == "dict" else "CnnLstmPolicy" if algo == "ppo_lstm" else "CnnPolicy"
    fields = {"env_kwargs": {"kind": kind, "continuous": algo == "sac"}, "vec_env": "dummy", "device": "cpu"}
    spec = small_spec(hyperparams, algo=algo, env="frame_envs:Frames-v0", policy=policy, frame_stack=2, **fields)
    with pytest.MonkeyPatch.context() as patch:
        if not is_tuned:
            patch.setattr("canter.algos.build.model.speed_up_cnns", lambda *_, **__: None)
        return build_model(spec, make_training_envs(spec, 1), has_callbacks=False)


@pytest.fixture
def fast_calls(monkeypatch):
    calls, convolve = [], tuning.convolve_bytes
    monkeypatch.setattr(tuning, "convolve_bytes", lambda *args: calls.append(1) or convolve(*args))
    return calls


@pytest.mark.parametrize(
    ("algo", "options"),
    [
        ("ppo", {}),
        ("ppo", {"share_features_extractor": False, "kind": "dict"}),
        ("ppo", {"features_extractor_class": f"{__name__}.Viewing", "kind": "rgb"}),  # SB3 itself needs channels first
        ("ppo_lstm", {"lstm_hidden_size": 8}),
        ("dqn", {}),
        ("sac", {"net_arch": [8]}),
    ],
)
def test_it_learns_as_stock_sb3_does(algo, options, fast_calls):
    ours = build(algo, **options)
    first = copy.deepcopy(ours.policy.state_dict())
    ours.learn(32)
    assert bool(fast_calls) == ("features_extractor_class" not in options)
    stock = build(algo, is_tuned=False, **options).learn(32)
    assert any(not torch.equal(first[name], each) for name, each in ours.policy.state_dict().items() if each.dim() == 4)
    torch.testing.assert_close(ours.policy.state_dict(), stock.policy.state_dict(), rtol=1e-4, atol=1e-5)
    assert all(weight.is_contiguous() for weight in ours.policy.parameters())
    for name, optimizer in optimizers_of(ours).items():
        saved, expected = optimizer.state_dict(), optimizers_of(stock)[name].state_dict()
        assert saved["param_groups"] == expected["param_groups"]
        torch.testing.assert_close(saved["state"], expected["state"], rtol=1e-3, atol=1e-5)


CHANGES = {
    "a hook": lambda cnn: cnn.cnn[2].register_forward_hook(lambda _, __, output: output.view(-1).view_as(output) + 1),
    "a hook on the input": lambda cnn: cnn.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2),
    "pruning": lambda cnn: prune.l1_unstructured(cnn.cnn[0], "weight", 0.5),
    "another activation": lambda cnn: cnn.cnn.__setitem__(1, nn.Tanh()),
    "a replaced forward": lambda cnn: setattr(cnn.cnn[3], "forward", torch.sin),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_network_computes_as_it_would_in_sb3(change, fast_calls):
    images = torch.randint(256, (8, 2, 36, 40), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    ours, stock = (build("dqn", is_tuned).q_net for is_tuned in (True, False))
    for network in (ours, stock):
        CHANGES[change](network.features_extractor)
    torch.testing.assert_close(ours(images), stock(images))
    assert not fast_calls


@pytest.mark.parametrize("is_hooked", [False, True])
@pytest.mark.parametrize("rows", [15, 32, 65])
def test_outputs_and_gradients_are_sb3s_at_any_batch_size(rows, is_hooked):
    images = torch.randint(256, (rows, 2, 36, 40), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    results = []
    for is_tuned in (True, False):
        network = build("dqn", is_tuned).q_net
        if is_hooked:
            network.features_extractor.linear[0].register_forward_hook(lambda _, __, output: output + 1)
        features = network.extract_features(images, network.features_extractor)
        features.view(-1).square().mean().backward()
        results.append([features, *(weight.grad for weight in network.features_extractor.parameters())])
    torch.testing.assert_close(*results)


def test_a_copy_of_the_policy_uses_its_own_weights():
    images, network = torch.full((4, 2, 36, 40), 200, dtype=torch.uint8), build("dqn").q_net
    twin, before = copy.deepcopy(network), network(images)
    nn.init.zeros_(network.features_extractor.cnn[0].weight)
    torch.testing.assert_close(twin(images), before)
    torch.testing.assert_close(twin(images.float()), before)
    assert not torch.allclose(network(images), before)


def test_an_extractor_can_still_be_scripted():
    extractor = build("ppo").policy.features_extractor
    images = torch.rand(2, *extractor._observation_space.shape)
    torch.testing.assert_close(torch.jit.script(extractor)(images), extractor(images))

"""Networks that are not SB3's MLP, against stock SB3."""

import networks
import pytest
import torch
import toys
from meddling import Meddler, read_gradients
from parity import ENGINES, assert_same_training, learn, policy
from torch import nn

DENSE = policy(features_extractor_class=networks.Dense)
CASES = {
    "ppo with every layer and a shared extractor": ("ppo", {"policy_class": networks.Mixed, **DENSE}),
    "a2c with an extractor for each key, one for the actor and one for the critic": (
        "a2c",
        {
            "env": "AimInDict-v0",
            **policy(features_extractor_class=networks.DenseForEachKey, share_features_extractor=False),
        },
    ),
    "dqn with an extractor": ("dqn", {"target_update_interval": 20, **DENSE}),
    "sac with extractors": ("sac", DENSE),
}


@pytest.mark.parametrize("case", CASES)
def test_a_covered_network_learns_as_on_sb3(case):
    algo, kwargs = CASES[case]
    assert_same_training(*(learn(engine, algo, **kwargs) for engine in ENGINES))


def test_a_callback_finds_sb3s_gradients_in_unlike_critics_with_extractors():
    kwargs = {"policy_class": networks.UnlikeCritics, "steps": 50, **DENSE}
    meddlers = [Meddler((read_gradients, "step", 41), (read_gradients, "step", 42)) for _ in ENGINES]
    assert_same_training(
        *(learn(engine, "td3", each, **kwargs) for engine, each in zip(ENGINES, meddlers, strict=True))
    )
    torch.testing.assert_close(*(each.seen for each in meddlers), rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("algo", "kwargs", "reason"),
    [
        ("ppo", {"policy_class": networks.Doubling}, "Doubling, which overrides forward"),
        ("sac", policy(activation_fn=nn.Softplus), "Softplus"),
    ],
)
def test_any_other_network_is_left_to_sb3(algo, kwargs, reason):
    ours, stock = (learn(engine, algo, steps=48, falls_back=True, **kwargs) for engine in ENGINES)
    assert ours.engine.fallback_reason == reason
    assert_same_training(ours, stock)


def test_a_callback_that_gives_the_users_class_a_forward_is_noticed(monkeypatch):
    def patch(call):
        monkeypatch.setattr(networks.Dense, "forward", lambda self, x: nn.Sequential.forward(self, -x))

    model = learn("jax", "ppo", toys.Call(patch), steps=24, falls_back=True, **DENSE)
    assert model.engine.fallback_reason == "a replaced Dense.forward"

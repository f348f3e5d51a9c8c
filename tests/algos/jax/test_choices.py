"""Several choices at once, bits, nested actions and action masks, against stock SB3."""

import choosers
import numpy as np
import pytest
import torch
import toys
from parity import ENGINES, assert_same_training, build, learn, policy

from canter.algos.jax.torch_random import TorchRandom
from canter.algos.numpy_policy import greedy_function
from canter.algos.policies.joint import JointPolicy
from canter.engine.choices import MaskedCategorical, MultiCategorical
from canter.engine.lookup import Lookup

LIVELY = {"n_envs": 2, "ent_coef": 0.1, "learning_rate": 3e-3, **policy(ortho_init=False)}


@pytest.mark.parametrize(
    ("algo", "kind"),
    [
        ("ppo", ("unlike", "choices")),
        ("ppo", ("bits", "dict")),
        ("a2c", ("alike",)),
        ("a2c", ("bits",)),
        # Half are forbidden, so at times a choice has one value left, or none.
        ("ppo_mask", ("one", "box", 0.5)),
        ("ppo_mask", ("unlike", "dict", 0.5)),
        ("ppo_mask", ("bits", "choices", 0.5)),
    ],
    ids=str,
)
def test_losses_weights_and_moments_match(algo, kind):
    assert_same_training(*(learn(engine, algo, env=choosers.spec(*kind), **LIVELY) for engine in ENGINES))


def test_a_first_layer_on_many_classes_is_a_lookup_that_learns_the_same():
    ours, stock = (learn(engine, "ppo", env="Taxi-v4", **LIVELY) for engine in ENGINES)
    assert isinstance(ours.engine.algorithm.policy.value_net.layers[0], Lookup)
    assert_same_training(ours, stock)
    states = np.arange(500)
    assert greedy_function(stock.policy)(states).tolist() == stock.predict(states, deterministic=True)[0].tolist()


def test_dqn_reads_several_choices_as_sb3_does():
    assert_same_training(*(learn(engine, "dqn", env=choosers.spec("one", "choices")) for engine in ENGINES))


@pytest.mark.parametrize(("algo", "actions"), [("ppo", "mixed"), ("a2c", "whole"), ("a2c", "reals")])
def test_nested_and_integer_actions_match(algo, actions, monkeypatch):
    def trained(engine):
        # The engine draws a rollout's normal numbers before its uniform ones, so they get a stream of their own.
        stream = np.random.default_rng(0)
        monkeypatch.setattr(torch, "randn", lambda shape: torch.from_numpy(stream.standard_normal(shape, np.float32)))
        monkeypatch.setattr(torch, "normal", lambda mean, std: mean + std * torch.randn(tuple(mean.shape)))
        return learn(engine, algo, env=choosers.spec(actions), policy_class=JointPolicy, **LIVELY)

    assert_same_training(*map(trained, ENGINES))


def test_a_callback_sees_the_masks_and_may_predict():
    def watch(engine):
        seen = []

        def look(callback):
            masks = callback.locals["action_masks"]
            best, _ = callback.model.predict(np.ones((2, 3)), deterministic=True, action_masks=masks)
            seen.append(np.hstack([best, masks, callback.locals["actions"], callback.locals["log_probs"][:, None]]))

        return learn(engine, "ppo_mask", toys.Call(look), env=choosers.spec("unlike", "box", 0.6), **LIVELY), np.array(
            seen
        )

    (ours, seen), (stock, expected) = map(watch, ENGINES)
    assert_same_training(ours, stock)
    np.testing.assert_allclose(seen, expected, atol=1e-4)


def test_masking_can_be_turned_off_and_is_otherwise_required():
    models = [build(engine, "ppo_mask", env="FrozenLake-v1") for engine in ENGINES]
    models[0].engine.has_callbacks = False
    for model in models:
        with pytest.raises(ValueError, match="does not support action masking"):
            model.learn(24)
        model.set_random_seed(0)
        model.learn(24, use_masking=False, log_interval=None)
    assert_same_training(*models)


def test_the_least_lucky_draw_is_still_an_allowed_action(monkeypatch):
    monkeypatch.setattr(torch, "rand", lambda shape: torch.tensor([0.9, 0.0, 0.9]).expand(shape))
    distribution = MaskedCategorical(np.zeros((1, 3), np.float32), (3,), np.array([[False, True, False]]))
    assert distribution.sample(TorchRandom()).tolist() == [1]


def test_a_choice_with_nothing_allowed_is_uniform_over_its_own_values():
    torch.manual_seed(0)
    logits = np.tile(np.arange(6, dtype=np.float32), (2000, 1))
    actions = MultiCategorical(logits, (2, 4), np.zeros(logits.shape, bool)).sample(TorchRandom())
    np.testing.assert_allclose(np.bincount(actions[:, 0]) / 2000, [0.5] * 2, atol=0.04)
    np.testing.assert_allclose(np.bincount(actions[:, 1]) / 2000, [0.25] * 4, atol=0.04)


@pytest.mark.parametrize("actions", ["one", "unlike", "bits"])
def test_numpy_takes_the_allowed_actions_that_torch_would(actions):
    model = build("sb3", "ppo_mask", env=choosers.spec(actions, "box", 0.5), n_envs=30, **policy(ortho_init=False))
    observations, act = model.env.reset(), greedy_function(model.policy)
    masks = np.stack(model.env.env_method("action_masks"))
    expected = model.policy.predict(observations, deterministic=True, action_masks=masks)[0]
    assert (expected != act(observations)).any()
    np.testing.assert_array_equal(act(observations, action_masks=masks), expected, strict=True)


@pytest.mark.parametrize("actions", ["unlike", "alike", "bits", "mixed", "whole", "reals"])
def test_numpy_takes_the_actions_that_torch_would(actions):
    is_joint = actions in ("mixed", "whole", "reals")
    model = build(
        "sb3", "ppo", env=choosers.spec(actions, "dict"), n_envs=20, policy_class=JointPolicy if is_joint else None
    )
    for parameter in model.policy.parameters():
        torch.nn.init.uniform_(parameter, -1, 1)
    observations = model.env.reset()
    expected = model.policy.predict(observations, deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(greedy_function(model.policy)(observations), expected, atol=1e-5, strict=True)

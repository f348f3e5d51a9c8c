"""TRPO against stock SB3."""

from unittest.mock import Mock

import choosers
import networks
import numpy as np
import pytest
import toys
from parity import ENGINES, InStep, assert_same_training, build, learn, policy
from stable_baselines3.common.logger import KVWriter
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from canter.algos.policies.beta import BetaPolicy
from canter.training.fine_tuning.own_updates import adapt_updates


class ByKey(CombinedExtractor):
    """One of its layers has "value" in its name, so TRPO gives it to the critic, although the actor uses it too."""

    def __init__(self, space):
        super().__init__(space)
        self.extractors.update({"value": nn.Linear(5, 5), "other": nn.Linear(2, 2)})


# Conjugate gradients multiply rounding errors with each step, so most cases take few.
FEW = {"cg_max_steps": 4, "n_envs": 2, "env": choosers.spec("box")}
PICK = FEW | {"env": "Pick-v0"}
CASES = {
    "gaussian": FEW,
    "discrete": PICK,
    "solved exactly": {"env": "Pick-v0", "cg_max_steps": 100, "cg_damping": 1.0, "n_envs": 2},
    "several choices": {**FEW, "env": choosers.spec("unlike", "choices")},
    "bits": {**FEW, "env": choosers.spec("bits")},
    "rates": {**FEW, "cg_damping": 0.5, "target_kl": 0.03, "learning_rate": LinearSchedule(1e-2, 1e-3, 1)},
    "a long line search": {**FEW, "target_kl": 2.0, "line_search_shrinking_factor": 0.6, "cg_max_steps": 2},
    "no line search": {**FEW, "line_search_max_iter": 0},
    "sub-sampling and plain advantages": {**FEW, "sub_sampling_factor": 3, "normalize_advantage": False},
    "a short last minibatch": {**FEW, "n_steps": 25},
    "gsde": {**FEW, "use_sde": True, "sde_sample_freq": 4},
    "squashed gsde": {**FEW, "use_sde": True, **policy(squash_output=True, log_std_init=-1)},
    "a shared extractor": {**PICK, **policy(features_extractor_class=networks.Dense)},
    "two extractors": {**PICK, **policy(features_extractor_class=networks.Dense, share_features_extractor=False)},
    "a name with value": {**FEW, "env": choosers.spec("one", "dict"), **policy(features_extractor_class=ByKey)},
}
# Each of these compiles programs of its own.
SLOW = {"several choices", "a short last minibatch", "gsde", "squashed gsde", "a shared extractor", "two extractors"}


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("case", [pytest.param(case, marks=[pytest.mark.slow] * (case in SLOW)) for case in CASES])
def test_losses_weights_and_moments_match(case):
    ours, stock = (learn(engine, "trpo", **CASES[case]) for engine in ENGINES)
    assert stock.logger.name_to_value["train/is_line_search_success"] == (case != "no line search")
    assert_same_training(ours, stock)


def test_a_line_search_that_fails_leaves_the_actor_as_it_was():
    settings = CASES["a long line search"] | {"target_kl": 50.0, "line_search_max_iter": 1, "steps": 48}
    ours, stock = (learn(engine, "trpo", **settings) for engine in ENGINES)
    assert not stock.logger.name_to_value["train/is_line_search_success"]
    assert not ours.policy.log_std.any()
    assert_same_training(ours, stock)


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:invalid value")
def test_the_critic_may_have_no_updates():
    ours, stock = (learn(engine, "trpo", n_critic_updates=0, **FEW) for engine in ENGINES)
    assert np.isnan(ours.logger.name_to_value["train/value_loss"])
    assert not ours.policy.optimizer.state
    np.testing.assert_allclose(*(each.policy.parameters_to_vector() for each in (ours, stock)), atol=2e-5)


@pytest.mark.parametrize("has_callbacks", [False, True])
def test_frozen_layers_are_left_out_of_both_updates(has_callbacks):
    frozen = "log_std", "mlp_extractor.policy_net.0.weight", "value_net.weight"

    def trained(engine):
        model = build(engine, "trpo", **FEW)
        before = {name: model.policy.get_parameter(name).requires_grad_(False).clone() for name in frozen}
        adapt_updates(model)
        if engine == "jax":
            model.engine.has_callbacks = model.engine.weights.is_shared = has_callbacks
        model.learn(90, InStep(), log_interval=None)
        assert all(model.policy.get_parameter(name).equal(value) for name, value in before.items())
        return model

    ours, stock = map(trained, ENGINES)
    assert ours.engine.fallback_reason is None
    assert_same_training(ours, stock)


def test_a_callback_changes_the_settings_and_sees_only_the_critics_gradients():
    def trained(engine):
        gradients = []

        def meddle(callback):
            model = callback.model
            if model.num_timesteps == 60:
                model.target_kl, model.n_critic_updates, model.sub_sampling_factor = 0.002, 1, 2
                gradients.extend(
                    0 if each.grad is None else float(each.grad.sum()) for each in model.policy.parameters()
                )

        return learn(engine, "trpo", toys.Call(meddle), **FEW), gradients

    (ours, seen), (stock, expected) = map(trained, ENGINES)
    assert 0 in expected
    assert seen == pytest.approx(expected, rel=1e-3)
    assert_same_training(ours, stock)


def test_a_distribution_without_a_kl_divergence_is_left_to_sb3():
    model = build("jax", "trpo", policy_class=BetaPolicy)
    model.learn(0)
    assert model.engine.fallback_reason == "BetaDistribution with TRPO"


def test_the_critics_loss_is_in_the_same_dumps_and_checkpoints_although_it_learns_during_the_rollout(tmp_path):
    def logged(engine):
        model, rows = build(engine, "trpo", **FEW), []
        if engine == "jax":
            model.engine.has_callbacks = False
        model.logger.output_formats.append(Mock(KVWriter, write=lambda values, *_: rows.append(dict(values))))

        def save(callback):
            if model.num_timesteps == 100:
                model.save(tmp_path / "model.zip")
                rows.append(dict(model.logger.name_to_value))

        model.learn(160, [InStep(), toys.Call(save)])
        return [row.get("train/value_loss", 0) for row in (*rows, model.logger.name_to_value)]

    ours, stock = map(logged, ENGINES)
    assert np.count_nonzero(stock) == 5
    assert ours == pytest.approx(stock, rel=1e-3)

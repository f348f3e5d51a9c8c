"""ppo_lstm against sb3-contrib, and ppo_lstm_mask against its own torch code."""

import doors  # noqa: F401 (it registers the envs)
import numpy as np
import pytest
import torch
import toys
from parity import ENGINES, InStep, assert_same_training, build, learn, policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import LinearSchedule

from canter.algos.translate.table import translate
from canter.algos.translate.translator import NotCoveredError


class Gated(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 6)
        self.linear = torch.nn.Linear(observation_space.shape[0], 12)

    def forward(self, observations):
        values, gates = self.linear(observations).chunk(2, dim=1)
        return values * gates.sigmoid()


SHORT = {"env": "OpenDoors-v0", "n_envs": 3, "ent_coef": 0.1}  # whose episodes end in both ways
MASKED = SHORT | {"env": "BriefDoors-v0"}
SDE = {"use_sde": True, "n_envs": 2, "ent_coef": 0.1}
SHARED = policy(shared_lstm=True, enable_critic_lstm=False)
CASES = {
    "defaults": ("ppo_lstm", {}),
    "minibatches over several envs": ("ppo_lstm", {**SHORT, "n_envs": 4, "n_steps": 5, "batch_size": 20}),
    "two layers": ("ppo_lstm", {**SHORT, **policy(n_lstm_layers=2, lstm_kwargs={"bias": False})}),
    "a shared lstm": ("ppo_lstm", {**SHORT, **SHARED}),
    "a critic without one": ("ppo_lstm", policy(enable_critic_lstm=False, share_features_extractor=False)),
    "schedules and clipping": (
        "ppo_lstm",
        {"learning_rate": 1e-2, "clip_range": LinearSchedule(0.05, 0.005, 1), "clip_range_vf": 0.02},
    ),
    "target_kl": ("ppo_lstm", {"target_kl": 2e-3, "learning_rate": 1e-2, "n_epochs": 40}),
    "squashed gsde": ("ppo_lstm", {**SDE, "sde_sample_freq": 4, **policy(squash_output=True, log_std_init=-1)}),
    "masks": ("ppo_lstm_mask", MASKED),
    "masks of several choices, and a dict": ("ppo_lstm_mask", {**MASKED, "env": "DoorPairs-v0"}),
    "a short last minibatch": ("ppo_lstm", {"n_steps": 26}),
    "more minibatches than a call": ("ppo_lstm", {"n_epochs": 35, "normalize_advantage": False}),
    "normalised and stacked": ("ppo_lstm", {"n_envs": 2, "normalize": True, "batch_size": None}),
    "dict observations": ("ppo_lstm", {"env": "AimInDict-v0", "n_envs": 2}),
    "gsde": ("ppo_lstm", SDE),
    "traced modules": ("ppo_lstm", policy(features_extractor_class=Gated, activation_fn=torch.nn.Softplus)),
    "an extractor under a shared lstm": (
        "ppo_lstm_mask",
        {**MASKED, **policy(features_extractor_class=Gated, shared_lstm=True, enable_critic_lstm=False)},
    ),
    "unmasked choices": ("ppo_lstm", {"env": "OpenDoorPairs-v0", "n_envs": 2, "ent_coef": 0.1}),
}
QUICK = ("defaults", "minibatches over several envs", "a shared lstm", "target_kl", "masks")


@pytest.mark.parametrize("case", [pytest.param(case, marks=[pytest.mark.slow] * (case not in QUICK)) for case in CASES])
def test_losses_weights_moments_and_memories_match(case):
    algo, settings = CASES[case]
    ours, stock = (learn(engine, algo, **settings) for engine in ENGINES)
    assert case != "target_kl" or stock._n_updates < 40 * 4
    assert case != "schedules and clipping" or stock.logger.name_to_value["train/clip_fraction"] > 0
    assert_same_training(ours, stock)
    torch.testing.assert_close(ours._last_lstm_states, stock._last_lstm_states, rtol=1e-4, atol=1e-4)
    for name in ("hidden_states_pi", "cell_states_pi", "hidden_states_vf", "cell_states_vf"):
        np.testing.assert_allclose(getattr(ours.rollout_buffer, name), getattr(stock.rollout_buffer, name), atol=1e-4)


@pytest.mark.parametrize("case", ["defaults", "masks"])
def test_a_callback_sees_and_changes_what_it_would_on_stock_sb3(case):
    def watch(engine):
        seen = []

        def look(callback):
            names = "actions", "rewards", "values", "log_probs", "episode_starts", "n_steps"
            states = callback.locals["lstm_states"]
            seen.append(
                np.hstack([np.ravel(each) for each in (*map(callback.locals.get, names), *states.pi, *states.vf)])
            )
            if len(seen) == 27:
                states.vf[1].mul_(3)
                callback.model.policy.lstm_actor.weight_hh_l0.data.mul_(0.5)

        return learn(engine, CASES[case][0], toys.Call(look), **CASES[case][1]), np.array(seen)

    (ours, our_view), (stock, stock_view) = map(watch, ENGINES)
    np.testing.assert_allclose(our_view, stock_view, atol=1e-4)
    assert_same_training(ours, stock)


@pytest.mark.parametrize("case", ["defaults", "masks"])
def test_a_hook_in_mid_rollout_hands_the_memory_and_the_masks_to_stock_sb3(case):
    def hook(callback):
        if callback.n_calls == 5:
            callback.model.policy.lstm_actor.register_forward_pre_hook(lambda _, inputs: (2 * inputs[0], inputs[1]))

    algo, settings = CASES[case]
    assert_same_training(*(learn(engine, algo, toys.Call(hook), falls_back=True, **settings) for engine in ENGINES))


@pytest.mark.slow
def test_a_frozen_lstm_stays_as_it_is():
    def learn_frozen(engine):
        model = build(engine, "ppo_lstm", max_grad_norm=0.05)
        model.policy.lstm_actor.requires_grad_(False)
        return model.learn(72, InStep(), log_interval=None)

    ours, stock = map(learn_frozen, ENGINES)
    assert ours.engine.fallback_reason is None
    assert_same_training(ours, stock)
    untrained = build("sb3", "ppo_lstm").policy.lstm_actor
    torch.testing.assert_close(ours.policy.lstm_actor.state_dict(), untrained.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("option", "value"), [("dropout", 0.5), ("batch_first", True)])
def test_an_lstm_with_other_options_is_refused_by_name(option, value):
    with pytest.raises(NotCoveredError, match=option):
        translate(build("sb3", "ppo_lstm", **policy(n_lstm_layers=2, lstm_kwargs={option: value})).policy)

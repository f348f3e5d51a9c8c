"""Whatever a callback does to a model or reads from it, the engine gives stock SB3's result."""

import meddling
import numpy as np
import pytest
import torch
import toys
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from meddling import MOMENTS, ON_SB3, ON_THE_ENGINE, Meddler
from parity import ENGINES, assert_same_training, build, learn, policy
from stable_baselines3.common.buffers import ReplayBuffer

from canter.algos.policies.beta import BetaPolicy
from canter.algos.weights import optimizers_of

ADAMW = policy(optimizer_class=torch.optim.AdamW, optimizer_kwargs={"weight_decay": 0.3})
SETUPS = {
    "ppo": ("ppo", {"n_envs": 2, "n_steps": 12, **ADAMW}),
    "a2c": ("a2c", {"env": "Pick-v0"}),
    "dqn": ("dqn", {"target_update_interval": 7, "max_grad_norm": 0.1, "train_freq": 3}),
    "td3": ("td3", {"train_freq": 3}),
    "sac": ("sac", {"train_freq": 4, "gradient_steps": 2}),
}
OTHER_SETUPS = {
    "ppo with gsde": ("ppo", {"use_sde": True, "n_envs": 2, "sde_sample_freq": 4, **policy(squash_output=True)}),
    "ppo with beta": ("ppo", {"policy_class": BetaPolicy, "env": "AimInDict-v0"}),
    "ppo that stops early": ("ppo", {"target_kl": 2e-3, "learning_rate": 1e-2, "env": "FrozenLake-v1"}),
    "tqc with gsde": ("tqc", {"use_sde": True, "train_freq": 4, "n_envs": 2}),
}


def train_both(setup, plan, falls_back):
    algo, kwargs = (SETUPS | OTHER_SETUPS)[setup]
    models, seen = [], []
    for engine in ENGINES:
        meddler = Meddler(*plan)
        try:
            models.append(learn(engine, algo, meddler, steps=72, falls_back=falls_back, **kwargs))
        finally:
            for undo in reversed(meddler.undo):
                undo()
        meddling.read_gradients(meddler)
        seen.append(meddler.seen)
    torch.testing.assert_close(*seen, rtol=2e-3, atol=1e-4)
    assert_same_training(*models)
    return models[0]


@pytest.mark.parametrize("setup", ["ppo", "td3"])
@pytest.mark.parametrize("deed", [*ON_THE_ENGINE, *ON_SB3])
def test_each_deed_amid_a_rollout(deed, setup):
    train_both(setup, [(deed, "step", 40)], falls_back=deed in ON_SB3)


def entries(deeds):
    return st.tuples(st.sampled_from(deeds), st.sampled_from(MOMENTS), st.integers(0, 60))


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(list(SETUPS)),
    st.lists(entries(ON_THE_ENGINE), min_size=1, max_size=4),
    st.lists(entries(ON_SB3[2:]), max_size=1),  # a frozen tensor takes no hook
)
def test_any_deeds_at_any_moments(setup, followed, others):
    train_both(setup, [*followed, *others], falls_back=None if others else False)


@pytest.mark.parametrize("setup", SETUPS | OTHER_SETUPS)
def test_frozen_weights_stay_on_the_engine_with_steps_of_their_own(setup):
    plan = [(meddling.read_gradients, "step", 50), (meddling.freeze_biases, "step", 51)]
    model = train_both(setup, [*plan, (meddling.thaw, "rollout_start", 60)], falls_back=False)
    assert len({int(state["step"]) for state in next(iter(optimizers_of(model).values())).state.values()}) == 2


@pytest.mark.parametrize("engine", ENGINES)
def test_a_loss_without_any_trainable_weight_is_torchs_error(engine):
    with pytest.raises(RuntimeError, match="does not require grad"):
        learn(engine, "td3", toys.Call(lambda call: call.model.critic.requires_grad_(False)))


def test_with_overlap_the_envs_act_at_once_on_what_a_callback_writes():
    actions = []

    def write(call):
        actions.append(call.locals["buffer_actions"].item())
        if call.num_timesteps == 42:
            call.model.actor.mu[-2].bias.data += 100

    learn("jax", "td3", toys.Call(write), steps=48, train_freq=8, overlap=True)
    assert np.equal(actions[40:], 1).tolist() == [False] * 2 + [True] * 6


def test_a_buffer_of_the_users_may_read_the_weights_between_updates():
    class Peeking(ReplayBuffer):
        def sample(self, *args, **kwargs):
            self.seen.append(self.bias.item())
            return super().sample(*args, **kwargs)

    def lend(call):
        vars(call.model.replay_buffer).update(seen=[], bias=call.model.critic.qf0[-1].bias)

    kwargs = {"replay_buffer_class": Peeking, "gradient_steps": 2, "steps": 35, "falls_back": True}
    models = (learn(engine, "td3", Meddler((lend, "init", 0)), **kwargs) for engine in ENGINES)
    np.testing.assert_allclose(*(model.replay_buffer.seen for model in models))


def test_a_patch_from_before_the_run_counts_without_any_callback(monkeypatch):
    monkeypatch.setattr("stable_baselines3.td3.td3.polyak_update", lambda *_: None)
    assert_same_training(*(learn(engine, "td3", falls_back=True) for engine in ENGINES))


def test_an_optimiser_option_from_a_checkpoint_is_left_to_sb3():
    model = build("jax", "ppo")
    model.engine.has_callbacks = False
    model.policy.optimizer.param_groups[0]["weight_decay"] = 0.1
    assert model.learn(24).engine.fallback_reason == "an optimiser with weight_decay"

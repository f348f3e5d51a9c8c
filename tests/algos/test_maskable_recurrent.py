"""ppo_lstm_mask. Its envs raise when they get a forbidden action."""

import re

import doors
import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import torch
from harness import ROOT, small_spec, train_in
from sb3_contrib.ppo_recurrent import MlpLstmPolicy
from stable_baselines3.common.env_util import make_vec_env

import canter
from canter.algos.maskable_recurrent import MaskableRecurrentPPO

NETWORK = {"policy_kwargs": {"lstm_hidden_size": 8, "net_arch": [8]}}


def build(model_class, env, policy="MlpLstmPolicy", **settings):
    small = {"n_steps": 16, "batch_size": 12, "n_epochs": 2, "ent_coef": 0.1, **NETWORK}
    return model_class(policy, env, seed=0, device="cpu", **small | settings)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    spec = small_spec(NETWORK, algo="ppo_lstm_mask", env="doors:BriefDoors-v0", policy=None, n_envs=2)
    return train_in(tmp_path_factory.mktemp("logs"), spec).run


def test_where_nothing_is_forbidden_it_learns_what_sb3_contrib_learns(monkeypatch):
    monkeypatch.setattr(doors.Doors, "action_masks", lambda env: np.ones(5, bool))
    kinds = MaskableRecurrentPPO, sb3_contrib.RecurrentPPO
    ours, stock = (build(kind, make_vec_env("OpenDoors-v0", 3)).learn(144) for kind in kinds)
    torch.testing.assert_close(ours.policy.state_dict(), stock.policy.state_dict(), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(ours.rollout_buffer.returns, stock.rollout_buffer.returns, atol=1e-5)


def test_an_update_uses_the_masks_that_each_action_was_drawn_with():
    model = build(MaskableRecurrentPPO, make_vec_env("BriefDoors-v0", 3), learning_rate=0).learn(48)
    assert model.logger.name_to_value["train/approx_kl"] == pytest.approx(0, abs=1e-7)
    assert model.logger.name_to_value["train/entropy_loss"] == pytest.approx(-np.log(3), abs=1e-3)  # of 5 doors


def test_a_policy_of_the_users_gets_masks_and_keeps_its_methods():
    class Counting(MlpLstmPolicy):
        calls = 0

        def forward(self, *args):
            self.calls += 1
            return super().forward(*args)

    assert build(MaskableRecurrentPPO, "BriefDoors-v0", Counting).learn(32).policy.calls == 32


@pytest.mark.parametrize("deterministic", [True, False])
def test_an_agent_takes_only_what_its_masks_allow(run, deterministic):
    agent = canter.load(run.path)
    with pytest.raises(canter.CanterError, match="needs masks"):
        agent.act(np.ones(5))
    assert [agent.act(np.ones(5), deterministic, only) for only in np.eye(5, dtype=bool)] == [0, 1, 2, 3, 4]
    actions, _ = agent.predict(np.ones((5, 5)), None, np.ones(5, bool), deterministic, np.eye(5, dtype=bool))
    assert actions.tolist() == [0, 1, 2, 3, 4]


def test_its_zip_opens_in_sb3_contrib_without_masks_and_here_with_them(run):
    plain, masked = (kind.load(run.final_model) for kind in (sb3_contrib.RecurrentPPO, MaskableRecurrentPPO))
    assert type(plain.policy) is MlpLstmPolicy
    torch.testing.assert_close(plain.policy.state_dict(), masked.policy.state_dict())
    assert masked.predict(np.ones((5, 5)), action_masks=np.eye(5, dtype=bool))[0].tolist() == [0, 1, 2, 3, 4]


def test_the_manuals_example_plays_it_in_sb3_contrib_as_the_agent_does(run):
    example = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/recurrent.md").read_text(), re.DOTALL)[1], example)
    agent, envs = canter.load(run.final_model), [gym.wrappers.TimeLimit(doors.Doors(), 50) for _ in range(2)]
    for env in envs:
        env.reset(seed=1)
    observation, score = envs[0].reset()[0], 0
    for _ in range(50):
        observation, reward, *_ = envs[0].step(agent.act(observation, action_masks=envs[0].unwrapped.action_masks()))
        score += reward
    assert example["play"](run.final_model, envs[1]) == score


def test_ppo_lstm_still_ignores_an_envs_masks(tmp_path):
    spec = small_spec(NETWORK, algo="ppo_lstm", env="doors:OpenDoors-v0", policy=None, n_timesteps=32)
    agent = canter.load(train_in(tmp_path, spec).run.path)
    assert len({agent.act(np.ones(5), False, np.eye(5, dtype=bool)[0]) for _ in range(20)}) > 1


@pytest.mark.parametrize(("env", "message"), [("CartPole-v1", "action_masks"), ("Pendulum-v1", "Discrete")])
def test_an_env_without_masks_or_choices_is_refused(env, message):
    with pytest.raises(ValueError, match=message):
        build(MaskableRecurrentPPO, gym.make(env)).learn(16)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_it_learns_what_needs_memory_and_masks(engine, tmp_path):
    network = {"policy_kwargs": {"net_arch": [], "lstm_hidden_size": 16}}
    hyperparams = {"gamma": 0.5, "learning_rate": 1e-2, "n_epochs": 4, "batch_size": 128, **network}
    fields = {"env": "doors:Doors-v0", "policy": None, "n_envs": 8, "n_timesteps": 6000, "eval_episodes": 20}
    spec = small_spec(hyperparams, algo="ppo_lstm_mask", engine=engine, **fields)
    assert train_in(tmp_path, spec).test.mean_return > 9  # 4 without memory

"""Prioritised replay on the engine against the same on stock SB3."""

import numpy as np
import parity
import pytest
import toys
from parity import ENGINES, assert_same_training, learn, policy
from stable_baselines3.common.vec_env import VecNormalize

from canter.algos.buffers.prioritized import PrioritizedDictReplayBuffer, PrioritizedReplayBuffer, with_priorities

USUAL = {"env": "Pick-v0", "replay_buffer_class": PrioritizedReplayBuffer, "target_update_interval": 9}
BURSTS = {"train_freq": 10, "gradient_steps": 12, "replay_buffer_kwargs": {"alpha": 0.9, "beta0": 0.7, "eps": 0.01}}
QUANTILES = {**policy(n_quantiles=5), "learning_rate": 1e-3}
CASES = {
    "defaults": ("dqn", {}),
    "bursts in a buffer that wraps": ("dqn", {**BURSTS, "n_envs": 2, "buffer_size": 40, "normalize": True}),
    "dict observations": ("dqn", {"env": "Bits-v0", "replay_buffer_class": PrioritizedDictReplayBuffer}),
    "too few updates to copy the buffer for": ("dqn", {**BURSTS, "gradient_steps": 3}),
    "dict observations after each episode": (
        "dqn",
        {
            "env": "Bits-v0",
            "replay_buffer_class": PrioritizedDictReplayBuffer,
            "train_freq": (3, "episode"),
            "gradient_steps": 70,
        },
    ),
    "qrdqn": ("qrdqn", {**BURSTS, **QUANTILES, "max_grad_norm": 0.3}),
}


@pytest.fixture(autouse=True)
def prioritizing(monkeypatch):
    monkeypatch.setattr(parity, "class_of", lambda *args, plain=parity.class_of: with_priorities(plain(*args)))


def assert_same_priorities(ours, stock):
    assert_same_training(ours, stock)
    assert len(np.unique(stock.replay_buffer.priorities)) > 20
    for name in ("priorities", "row_sums", "highest"):
        np.testing.assert_allclose(getattr(ours.replay_buffer, name), getattr(stock.replay_buffer, name), atol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_samples_priorities_losses_and_weights_match(case):
    algo, settings = CASES[case]
    assert_same_priorities(*(learn(engine, algo, **USUAL | settings) for engine in ENGINES))


def test_a_subclass_of_vec_normalize_scales_the_samples(monkeypatch):
    class Halving(VecNormalize):
        def normalize_reward(self, reward):
            return reward / 2

    monkeypatch.setattr(parity, "VecNormalize", Halving)
    assert_same_priorities(*(learn(engine, "dqn", **USUAL, normalize=True) for engine in ENGINES))


@pytest.mark.parametrize("settings", [{}, BURSTS], ids=["single updates", "bursts"])
def test_priorities_follow_a_callback_and_outlast_a_fallback(settings):
    def meddle(callback):
        if callback.num_timesteps == 45:
            callback.model.replay_buffer.prioritize(np.arange(5), np.full(5, 30.0))
        if callback.num_timesteps == 65:
            callback.model.q_net.register_forward_hook(lambda *_: None)

    assert_same_priorities(
        *(learn(engine, "dqn", toys.Call(meddle), falls_back=True, **USUAL | settings) for engine in ENGINES)
    )


def test_with_unequal_weights_left_out_qrdqn_has_the_loss_of_sb3_contrib(monkeypatch):
    def uniformly(buffer, count, beta):
        return np.random.randint(0, buffer.size(), count), np.ones(count)

    monkeypatch.setattr(PrioritizedReplayBuffer, "draw", uniformly)
    ours = learn("sb3", "qrdqn", **USUAL | QUANTILES)
    monkeypatch.setattr(parity, "class_of", lambda engine, algo: parity.ALGOS[algo].model_class)
    del ours.logger.name_to_value["train/prioritized_beta"], ours.logger.name_to_excluded["train/prioritized_beta"]
    assert_same_training(ours, learn("sb3", "qrdqn", **USUAL | QUANTILES | {"replay_buffer_class": None}))

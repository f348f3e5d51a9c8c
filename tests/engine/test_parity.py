"""The engine against stock SB3, from equal weights, batches and noise.

One seed gives both the same batches and noise, as long as a burst's one large draw equals SB3's
many small ones: with one env or one update per burst, and a batch that is a multiple of 16.
"""

import copy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
import toys
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from canter.algos.engine_choice import ENGINE_ACTIVATIONS
from canter.engine import algorithms


def policy(**kwargs):
    # Smooth by default: at a ReLU's kink, a rounding error can switch a whole gradient on or off.
    return {"policy_kwargs": {"net_arch": [16, 8], "activation_fn": torch.nn.Tanh, **kwargs}}


CASES = {
    "defaults": {},
    "ddpg": {"algo": "DDPG"},
    "ddpg with two critics": {"algo": "DDPG", **policy(n_critics=2)},
    "rates": {"gamma": 0.7, "tau": 0.3, "policy_delay": 3, "target_policy_noise": 0.6, "target_noise_clip": 0.4},
    "schedule": {"learning_rate": LinearSchedule(3e-3, 0, 1)},
    "n-step returns": {"n_steps": 4, "gamma": 0.8},
    "n-step returns in a buffer that wraps": {"n_steps": 3, "buffer_size": 25},
    "several envs": {"n_envs": 3, "n_steps": 2, "action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.5))},
    "correlated noise": {"n_envs": 2, "action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 3.0))},
    "normalised and stacked": {"n_envs": 2, "normalize": True, "n_steps": 3},
    "bursts": {"train_freq": 4, "gradient_steps": 3},
    "bursts longer than a call": {"train_freq": 45, "gradient_steps": 70},
    "episodic": {"train_freq": (1, "episode"), "gradient_steps": -1},
    "compact buffer": {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}},
    "three critics, unlike the actor": policy(n_critics=3, net_arch={"pi": [], "qf": [8, 8, 8]}),
    "shared extractor": policy(share_features_extractor=True),
    "adam options": policy(optimizer_kwargs={"betas": [0.5, 0.9], "eps": 1e-3}),
    **{activation.__name__: policy(activation_fn=activation) for activation in ENGINE_ACTIVATIONS},
}


def build(library, algo="TD3", n_envs=1, normalize=False, **kwargs):
    envs = DummyVecEnv([lambda: gym.make("Aim-v0", offset=5.0 if normalize else -1.0)] * n_envs)
    if normalize:
        envs = VecNormalize(VecFrameStack(envs, 2), clip_obs=2, clip_reward=1)
    kwargs = {"batch_size": 32, "learning_starts": 30, "buffer_size": 500, **policy(), **copy.deepcopy(kwargs)}
    model = getattr(library, algo)("MlpPolicy", envs, seed=3, device="cpu", **kwargs)
    model.set_logger(Logger(None, []))
    return model


def learn(library, callback=None, steps=90, **kwargs):
    return build(library, **kwargs).learn(steps, callback, log_interval=None)


def assert_same_training(ours, stock):
    ours_saved, stock_saved = ours.get_parameters(), stock.get_parameters()
    torch.testing.assert_close(ours_saved["policy"], stock_saved["policy"], rtol=1e-4, atol=2e-5)
    for optimizer in ("actor.optimizer", "critic.optimizer"):
        assert ours_saved[optimizer]["param_groups"] == stock_saved[optimizer]["param_groups"]
        assert stock_saved[optimizer]["state"]
        torch.testing.assert_close(
            ours_saved[optimizer]["state"], stock_saved[optimizer]["state"], rtol=1e-3, atol=2e-5
        )
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(stock.logger.name_to_value), rel=1e-4, abs=1e-5)
    for column in ("observations", "actions", "rewards", "dones", "timeouts"):
        np.testing.assert_allclose(getattr(ours.replay_buffer, column), getattr(stock.replay_buffer, column), atol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_losses_weights_moments_and_transitions_match(case):
    stock = learn(sb3, **CASES[case])
    assert {"train/actor_loss", "train/critic_loss"} <= stock.logger.name_to_value.keys()
    assert stock.replay_buffer.dones.any()
    assert_same_training(learn(algorithms, **CASES[case]), stock)


def test_the_comparison_notices_a_small_difference():
    with pytest.raises(AssertionError):
        assert_same_training(learn(algorithms, tau=0.006), learn(sb3))


def test_learning_continues_alike_after_loading_the_other_engines_zip(tmp_path):
    learn(algorithms).save(tmp_path / "model.zip")

    def continue_with(library):
        model = library.TD3.load(tmp_path / "model.zip", gym.make("Aim-v0", offset=-1.0), device="cpu")
        model.set_logger(Logger(None, []))
        return model.learn(60, log_interval=None)

    assert_same_training(continue_with(algorithms), continue_with(sb3))


def test_a_callback_sees_what_it_would_on_stock_sb3():
    def watch(library):
        seen, kept = [], []

        def look(callback):
            kept.append(callback.model.actor.mu[0].bias) if not kept else None
            names = ("actions", "buffer_actions", "new_obs", "rewards", "dones", "num_collected_steps")
            seen.append(np.hstack([kept[0].detach().numpy(), *(np.ravel(callback.locals[name]) for name in names)]))

        learn(library, toys.Call(look))
        return np.array(seen)

    stock = watch(sb3)
    assert np.ptp(stock[:, :16], axis=0).max() > 0.01
    np.testing.assert_allclose(watch(algorithms), stock, atol=1e-4)


def test_a_callbacks_changes_to_weights_and_rates_take_effect():
    def meddle(callback):
        if callback.num_timesteps == 60:
            callback.model.critic.qf0[0].weight.data.mul_(0.5)
            callback.model.tau = 0.5

    assert_same_training(learn(algorithms, toys.Call(meddle)), learn(sb3, toys.Call(meddle)))


def test_predict_uses_the_latest_weights():
    def predictions(library):
        seen = []
        learn(library, toys.Call(lambda callback: seen.append(callback.model.predict(np.ones(2))[0])))
        return np.array(seen)

    np.testing.assert_allclose(predictions(algorithms), predictions(sb3), atol=1e-4)


def test_with_overlap_the_envs_act_on_weights_one_burst_old():
    actors, steps = [], []

    def look(callback):
        actors.append(copy.deepcopy(callback.model.actor))
        steps.append((callback.model._last_obs.copy(), callback.locals["buffer_actions"]))

    learn(algorithms, toys.Call(look), overlap=True, policy_delay=1, learning_rate=0.01)
    for step in range(40, 50):
        observation, action = steps[step]
        older, latest = (actors[index](torch.tensor(observation)).detach().numpy() for index in (step - 1, step))
        np.testing.assert_allclose(action, older, atol=1e-6)
        assert np.abs(action - latest).max() > 1e-5


@pytest.mark.parametrize("overlap", [False, True])
def test_looking_at_the_weights_does_not_change_what_is_learned(overlap):
    watched = learn(algorithms, toys.Call(lambda callback: callback.model.policy), overlap=overlap)
    unwatched = learn(algorithms, overlap=overlap)
    torch.testing.assert_close(watched.policy.state_dict(), unwatched.policy.state_dict(), rtol=0, atol=0)

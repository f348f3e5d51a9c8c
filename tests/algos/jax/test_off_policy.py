"""TD3, DDPG, SAC, TQC, DQN and QR-DQN against stock SB3.

A burst's one large draw of rows equals SB3's many small ones only with one env or one update per burst.
Most of a case's time goes to compiling, so options that each need a program of their own share a case.
"""

import copy

import numpy as np
import pytest
import torch
import toys
from parity import assert_same_training, build, learn, policy
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule

from canter.algos.buffers.n_step import NStepDictReplayBuffer
from canter.algos.jax import td_targets
from canter.algos.jax.weight_sync import TorchNetwork
from canter.algos.policies.scaled import ScaledExtractor

HER = {"env": "ContinuousBits-v0", "replay_buffer_class": HerReplayBuffer}
DICT_N_STEP = {
    "env": "AimInDict-v0",
    "replay_buffer_class": NStepDictReplayBuffer,
    "replay_buffer_kwargs": {"n_steps": 3, "gamma": 0.8},
}
QRDQN = {"env": "Pick-v0", "learning_rate": 1e-3, **policy(n_quantiles=5)}
ACTIVATIONS = torch.nn.ReLU, torch.nn.Tanh, torch.nn.ELU, torch.nn.LeakyReLU, torch.nn.SiLU, torch.nn.GELU
CASES = {
    "td3": {
        "defaults": {},
        "rates": {"gamma": 0.7, "tau": 0.3, "policy_delay": 3, "target_policy_noise": 0.6, "target_noise_clip": 0.4},
        "schedule": {"learning_rate": LinearSchedule(3e-3, 0, 1)},
        "n-step returns": {"n_steps": 4, "gamma": 0.8},
        "n-step returns in a buffer that wraps": {"n_steps": 3, "buffer_size": 25},
        "several envs": {"n_envs": 3, "n_steps": 2, "action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.5))},
        "noise for all envs in one draw": {
            "n_envs": 3,
            "normalize": True,
            "action_noise": NormalActionNoise(np.full(1, 0.1), np.full(1, 0.5)),
        },
        "correlated noise": {"n_envs": 2, "action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 3.0))},
        "normalised and stacked": {"n_envs": 2, "normalize": True, "n_steps": 3},
        "bursts": {"train_freq": 4, "gradient_steps": 3},
        "bursts longer than a call": {"train_freq": 45, "gradient_steps": 70},
        "episodic": {"train_freq": (1, "episode"), "gradient_steps": -1},
        "compact buffer": {
            "optimize_memory_usage": True,
            "replay_buffer_kwargs": {"handle_timeout_termination": False},
        },
        "three critics, unlike the actor": policy(n_critics=3, net_arch={"pi": [], "qf": [8, 8, 8]}),
        "shared extractor": policy(share_features_extractor=True),
        "adam options": policy(optimizer_kwargs={"betas": [0.5, 0.9], "eps": 1e-3}),
        "adamw": policy(optimizer_class=torch.optim.AdamW, optimizer_kwargs={"weight_decay": 0.3}),
        "layer norm": {"layer_norm": True},
        "normalised her in bursts": {
            **HER,
            "env": "crates:Crate-v0",
            "learning_starts": 50,
            "n_envs": 2,
            "normalize": "dict",
            "train_freq": 3,
            "gradient_steps": 3,
        },
        "dict observations": {"env": "AimInDict-v0", "normalize": True},
        "dict n-step returns": {**DICT_N_STEP, "normalize": True, "n_envs": 2, "buffer_size": 50},
        "dict n-step returns on the device": {**DICT_N_STEP, "normalize": True, "on_device": True},
        "replay on the device": {"on_device": True, "n_envs": 2, "normalize": True, "n_steps": 3, "buffer_size": 50},
        "replay on the device, in bursts": {"on_device": True, "train_freq": 5, "gradient_steps": 3, "buffer_size": 32},
        **{activation.__name__: policy(activation_fn=activation) for activation in ACTIVATIONS},
    },
    "ddpg": {"defaults": {}, "layer norm": {"layer_norm": True}, "two critics": policy(n_critics=2)},
    "sac": {
        "defaults": {},
        "rates": {"gamma": 0.7, "tau": 0.3, "target_entropy": 2.0, "ent_coef": "auto_0.2", "learning_rate": 3e-3},
        "fixed entropy coefficient": {"ent_coef": 0.3, "learning_rate": LinearSchedule(3e-3, 0, 1)},
        "delayed target": {"train_freq": 45, "gradient_steps": 70, "target_update_interval": 3, "tau": 0.2},
        "normalised n-step returns": {"n_envs": 2, "normalize": True, "n_steps": 3},
        "gsde": {"use_sde": True, "train_freq": 4, "gradient_steps": 2},
        "gsde options": {
            "use_sde": True,
            "sde_sample_freq": 2,
            "use_sde_at_warmup": True,
            "train_freq": 5,
            "n_envs": 2,
            **policy(use_expln=True, log_std_init=0.1, clip_mean=0.05),
        },
        "her": HER,
        "adamw with its own decay": policy(optimizer_class=torch.optim.AdamW),
        "layer norm": {"layer_norm": True, "ent_coef": 0.02},  # log probabilities round badly where tanh saturates
    },
    "tqc": {
        "defaults": {},
        "quantiles": {"top_quantiles_to_drop_per_net": 3, "gamma": 0.5, **policy(n_critics=3, n_quantiles=7)},
        "gsde and n-step returns": {"use_sde": True, "train_freq": 4, "gradient_steps": 4, "n_steps": 2},
        "her in bursts": {**HER, "train_freq": 3, "gradient_steps": 2},
        "delayed actor": {"policy_delay": 3, "train_freq": 2, "gradient_steps": 2, "n_steps": 2, "tau": 0.3},
        "delayed actor with gsde and a fixed coefficient": {"policy_delay": 2, "use_sde": True, "ent_coef": 0.1},
        "scaled features": {"env": "AimInDict-v0", **policy(features_extractor_class=ScaledExtractor)},
    },
    "dqn": {
        "defaults": {"target_update_interval": 20},
        "rates": {"target_update_interval": 3, "tau": 0.4, "gamma": 0.6, "max_grad_norm": 0.05, "learning_rate": 3e-3},
        "bursts": {"target_update_interval": 10, "train_freq": 30, "gradient_steps": 70, "exploration_fraction": 0.8},
        "normalised n-step returns": {"target_update_interval": 9, "n_envs": 2, "normalize": True, "n_steps": 3},
        "discrete observations": {"env": "FrozenLake-v1", "target_update_interval": 20},
        "her": {**HER, "env": "Bits-v0", "target_update_interval": 20},
        "her in bursts": {
            **HER,
            "env": "Bits-v0",
            "target_update_interval": 20,
            "train_freq": 30,
            "gradient_steps": 40,
        },
    },
    "qrdqn": {
        "defaults": {**QRDQN, "target_update_interval": 20},
        "rates": {**QRDQN, "target_update_interval": 3, "tau": 0.4, "gamma": 0.6, "max_grad_norm": 0.05},
        "bursts": {**QRDQN, "target_update_interval": 10, "train_freq": 30, "gradient_steps": 70, "n_steps": 3},
    },
}


@pytest.mark.parametrize(("algo", "case"), [(algo, case) for algo in CASES for case in CASES[algo]])
def test_losses_weights_moments_and_transitions_match(algo, case):
    assert_same_training(learn("jax", algo, **CASES[algo][case]), learn("sb3", algo, **CASES[algo][case]))


def test_td_targets_of_a_buffer_too_large_to_remember_match(monkeypatch):
    monkeypatch.setattr(td_targets, "MAX_ROWS_REMEMBERED", 60)  # which the buffer passes during the run
    assert_same_training(*(learn(engine, "dqn", **CASES["dqn"]["bursts"]) for engine in ("jax", "sb3")))


@pytest.mark.parametrize("algo", ["td3", "sac"])
def test_the_comparison_notices_a_small_difference(algo):
    with pytest.raises(AssertionError):
        assert_same_training(learn("jax", algo, tau=0.007), learn("sb3", algo))


def test_with_overlap_the_envs_act_on_weights_one_burst_old():
    actors, steps = [], []

    def look(callback):
        actors.append(copy.deepcopy(callback.model.actor))
        steps.append((callback.model._last_obs.copy(), callback.locals["buffer_actions"]))

    learn("jax", "td3", toys.Call(look), overlap=True, policy_delay=1, learning_rate=0.01)
    for step in range(40, 50):
        observation, action = steps[step]
        older, latest = (actors[index](torch.tensor(observation)).detach().numpy() for index in (step - 1, step))
        np.testing.assert_allclose(action, older, atol=1e-6)
        assert np.abs(action - latest).max() > 1e-5


@pytest.mark.parametrize("algo", ["td3", "dqn"])
@pytest.mark.parametrize("overlap", [False, True])
def test_looking_at_the_weights_does_not_change_what_is_learned(algo, overlap):
    watched = learn("jax", algo, toys.Call(lambda callback: callback.model.policy), overlap=overlap)
    unwatched = learn("jax", algo, toys.Call(lambda _: None), overlap=overlap)
    torch.testing.assert_close(watched.policy.state_dict(), unwatched.policy.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("algo", "kwargs"),
    [
        ("td3", {"learning_rate": LinearSchedule(3e-3, 0, 1), "n_envs": 2, "gradient_steps": -1}),
        ("td3", {"n_steps": 3, "buffer_size": 40, "train_freq": 2}),
        ("sac", {}),
    ],
)
def test_bursts_that_start_before_their_env_step_learn_the_same_weights(algo, kwargs, monkeypatch):
    # Both runs keep `.grad`, so that they share a program. XLA may round two programs differently.
    monkeypatch.setattr(TorchNetwork, "read", lambda self, _, read=TorchNetwork.read: read(self, keeps_gradient=True))

    def train(has_callbacks):
        model = build("jax", algo, batch_size=8, **kwargs)
        model.engine.has_callbacks = has_callbacks
        step, early = model.env.step, []
        model.env.step = lambda actions: (early.append(model.engine.schedule.has_started_early), step(actions))[1]
        model.learn(120, log_interval=None)
        return model.get_parameters()["policy"], early[-50:]

    (plain, never), (quick, sometimes) = train(has_callbacks=True), train(has_callbacks=False)
    assert not any(never)
    assert 0 < sum(sometimes) < 50
    torch.testing.assert_close(quick, plain, rtol=0, atol=0)

"""PPO and A2C against stock SB3."""

import numpy as np
import pytest
import toys
from parity import assert_same_training, learn, policy
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.utils import LinearSchedule

from canter.algos.policies.beta import BetaPolicy

SDE = {"use_sde": True, "n_envs": 2}
CASES = {
    "ppo": {
        "defaults": {},
        "discrete actions": {"env": "Pick-v0", "n_envs": 3, "ent_coef": 0.1},
        "discrete observations": {"env": "FrozenLake-v1", "n_envs": 2, "ent_coef": 0.1},
        "rates": {"gamma": 0.7, "gae_lambda": 0.6, "ent_coef": 0.05, "vf_coef": 0.9, "max_grad_norm": 100},
        "schedules and clipping": {
            "learning_rate": LinearSchedule(2e-2, 1e-2, 1),
            "clip_range": LinearSchedule(0.05, 0.005, 1),
            "clip_range_vf": LinearSchedule(0.1, 0.02, 1),
        },
        "target_kl": {"target_kl": 2e-3, "learning_rate": 1e-2, "n_epochs": 40},
        "plain advantages": {"normalize_advantage": False},
        "a short last minibatch": {"n_steps": 25},
        "one minibatch": {"batch_size": 64},
        "more minibatches than a call": {"n_epochs": 35},
        "normalised and stacked": {"n_envs": 2, "normalize": True},
        "dict observations": {"env": "AimInDict-v0", "n_envs": 2},
        "unlike networks": policy(net_arch={"pi": [], "vf": [8, 8, 8]}, ortho_init=False, log_std_init=-1),
        "beta": {
            "policy_class": BetaPolicy,
            "n_envs": 2,
            "ent_coef": 0.1,
            "learning_rate": 3e-3,
            **policy(ortho_init=False),
        },
        "gsde": {**SDE, "ent_coef": 0.1},
        "gsde options": {**SDE, "sde_sample_freq": 4, **policy(use_expln=True, log_std_init=0.01, full_std=False)},
        "squashed gsde": {**SDE, "ent_coef": 0.1, **policy(squash_output=True, log_std_init=-1)},
    },
    "a2c": {
        "defaults": {},
        "discrete actions": {"env": "Pick-v0", "n_envs": 3, "ent_coef": 0.1},
        "rates": {"gamma": 0.7, "gae_lambda": 0.6, "vf_coef": 0.9, "learning_rate": LinearSchedule(3e-3, 0, 1)},
        "adam and normalised advantages": {"use_rms_prop": False, "normalize_advantage": True},
        "tensorflow's rmsprop": policy(optimizer_class=RMSpropTFLike, optimizer_kwargs={"eps": 1e-5, "alpha": 0.9}),
        "beta": {"policy_class": BetaPolicy, "ent_coef": 0.1},
        "normalised gsde": {**SDE, "normalize": True},
    },
}


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize(("algo", "case"), [(algo, case) for algo in CASES for case in CASES[algo]])
def test_losses_weights_moments_and_advantages_match(algo, case):
    stock = learn("sb3", algo, **CASES[algo][case])
    assert stock.rollout_buffer.episode_starts.any()
    assert case != "target_kl" or stock._n_updates < 40 * 4
    assert case != "schedules and clipping" or stock.logger.name_to_value["train/clip_fraction"] > 0
    assert_same_training(learn("jax", algo, **CASES[algo][case]), stock)


def test_limits_that_a_callback_turns_on_apply_from_then_on():
    """Without them, the engine runs a program that lacks them."""

    def limit(callback):
        if callback.model.num_timesteps > 30:
            callback.model.target_kl, callback.model.clip_range_vf = 2e-3, lambda _: 0.02

    ours, stock = (learn(each, "ppo", toys.Call(limit), learning_rate=1e-2, n_epochs=40) for each in ("jax", "sb3"))
    assert len(ours.engine.algorithm.programs) == 2
    assert 40 < stock._n_updates < 40 * 4
    assert_same_training(ours, stock)


def test_the_comparison_notices_a_small_difference():
    with pytest.raises(AssertionError):
        assert_same_training(learn("jax", "ppo", gae_lambda=0.949), learn("sb3", "ppo"))


def test_a_time_limit_adds_the_value_of_what_it_cut_off():
    buffer = learn("jax", "a2c", env="Pick-v0", steps=12).rollout_buffer
    is_plain = np.isin(buffer.rewards[:, 0], (0, 1))
    assert is_plain.tolist() == [step != 9 for step in range(12)]

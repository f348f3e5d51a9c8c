"""The unit in which XQC's critics count."""

import gymnasium as gym
import numpy as np
import pytest
import toys  # noqa: F401 (it registers the envs)
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from canter.algos.xqc.model import XQC
from canter.algos.xqc.returns import ReturnStatistics
from canter.common.errors import SettingError

TINY = {"buffer_size": 300, "seed": 0, "device": "cpu", "policy_kwargs": {"net_arch": [4]}}


def collect(reward, gamma=0.99, normalize=False):
    """Fill a buffer from episodes of 20 steps that a time limit ends."""
    envs = DummyVecEnv([lambda: gym.wrappers.TransformReward(gym.make("Pendulum-v1", max_episode_steps=20), reward)])
    return XQC("MlpPolicy", VecNormalize(envs) if normalize else envs, gamma=gamma, **TINY).learn(200)


def test_the_statistics_are_those_of_all_the_returns():
    returns, statistics = np.random.default_rng(0).normal(1000, 3, (50, 4)), ReturnStatistics(0, 0, 0, 0)
    for row in returns:
        statistics = statistics.including(row, row.max())
    assert statistics == pytest.approx((200, returns.mean(), returns.var(), returns.max()))


@pytest.mark.parametrize(("statistics", "unit"), [((9, 1, 16, 10), 4), ((9, 1, 16, 50), 10), ((9, 0, 0, 0), 1)])
def test_the_unit_is_the_deviation_unless_the_largest_return_needs_more(statistics, unit):
    assert ReturnStatistics(*statistics).unit(5) == unit


@pytest.mark.parametrize("reward", [1e-3, -1, 1e4])
def test_a_steady_reward_fits_the_atoms_although_a_time_limit_cuts_its_return(reward):
    assert abs(reward) / (1 - 0.99) * collect(lambda _: reward).reward_scale == pytest.approx(5)


def test_an_undiscounted_return_is_counted_by_its_episodes():
    assert collect(lambda _: 1, gamma=1).reward_scale == pytest.approx(1 / np.arange(1, 21).std())


def test_normalize_does_not_scale_the_rewards_twice():
    def sampled(model):
        np.random.seed(0)
        return model.reward_scale * model.replay_buffer.sample(16, model.get_vec_normalize_env()).rewards

    np.testing.assert_allclose(sampled(collect(float, normalize=True)), sampled(collect(float)), rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"target_update_interval": 2}, "tau"),
        ({"batch_size": 1}, "batch_size"),
        ({"policy_kwargs": {"n_atoms": 1}}, "n_atoms"),
    ],
)
def test_settings_that_it_cannot_follow_are_refused(settings, named):
    with pytest.raises(SettingError, match=named):
        XQC("MlpPolicy", "Pendulum-v1", **TINY | settings)

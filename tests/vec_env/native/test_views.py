"""Scoring on a vector env plays the episodes that a single env would."""

import gymnasium as gym
import pytest
import toys
from stable_baselines3.common.env_util import make_vec_env

import canter


def aim():
    return gym.make("toys:Aim-v0")


@pytest.mark.parametrize(
    "make", [lambda: gym.vector.SyncVectorEnv([aim] * 3), lambda: make_vec_env(aim, 2)], ids=["gymnasium", "sb3"]
)
@pytest.mark.parametrize("seed", [0, 5])
def test_each_episode_has_its_own_seed(make, seed):
    alone, among = (canter.evaluate(None, 5, seed=seed, policy=toys.hold_still, env=env) for env in (aim, make()))
    assert among.returns == pytest.approx(alone.returns, abs=1e-4)
    assert len(set(alone.returns)) == 5

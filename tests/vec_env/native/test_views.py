"""Scoring on a vector env plays the episodes that a single env would."""

import gymnasium as gym
import pytest
import torch
import toys
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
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


class InTorch(CartPoleVectorEnv):
    def reset(self, **kwargs):
        observations, infos = super().reset(**kwargs)
        return torch.as_tensor(observations), infos

    def step(self, actions):
        *arrays, infos = super().step(actions)
        return *map(torch.as_tensor, arrays), infos


def test_a_vector_env_that_returns_tensors_learns_what_one_with_arrays_does(tmp_path):
    small = {"n_envs": 2, "n_steps": 32, "seed": 0, "eval_episodes": 1, "verbose": 0, "log_folder": tmp_path}
    with_tensors, with_arrays = (canter.train("a2c", env, 128, **small) for env in (InTorch, CartPoleVectorEnv))
    assert with_tensors.episodes.values.tolist() == with_arrays.episodes.values.tolist() != []

import contextlib

import gymnasium as gym
import numpy as np
import pytest
import toys
from stable_baselines3.common.vec_env import DummyVecEnv

from canter.vec_env.env_groups import EnvGroup, GroupedVecEnv, InProcessRemote


def split(env_id, sizes):
    return GroupedVecEnv(
        [InProcessRemote(EnvGroup(lambda: gym.make(env_id), size)) for size in sizes], contextlib.ExitStack()
    )


@pytest.mark.parametrize("env_id", ["Aim-v0", "AimInDict-v0", "FrozenLake-v1"])
@pytest.mark.parametrize("sizes", [None, (2, 1)], ids=["one group", "two groups"])
def test_groups_give_what_sb3s_own_envs_give(env_id, sizes):
    def history(envs):
        envs.seed(7)
        envs.action_space.seed(0)
        steps = [envs.reset()]
        for _ in range(40):
            actions = np.array([envs.action_space.sample() for _ in range(3)])
            steps.append((*envs.step(actions), list(envs.reset_infos)))
        return steps

    stock = history(DummyVecEnv([lambda: gym.make(env_id)] * 3))
    assert any(dones.any() for _, _, dones, *_ in stock[1:])
    np.testing.assert_equal(history(split(env_id, sizes) if sizes else EnvGroup(lambda: gym.make(env_id), 3)), stock)


def test_attributes_and_methods_reach_the_envs_that_are_named():
    envs = split("Aim-v0", (2, 2))
    for rank in range(4):
        envs.env_method("set_wrapper_attr", "offset", rank, indices=rank)
    assert envs.get_attr("offset", [3, 0, -2]) == [3, 0, 2]
    envs.set_attr("offset", 9, [1, 2])
    assert envs.env_method("get_wrapper_attr", "offset") == [0, 9, 9, 3]
    assert (envs.has_attr("offset"), envs.has_attr("absent")) == (True, False)
    assert envs.env_is_wrapped(gym.wrappers.TimeLimit, 3) == [True]
    assert envs.env_is_wrapped(toys.ScaleReward) == [False] * 4


def test_what_an_env_returned_is_kept_when_it_goes_on_to_change_it():
    class Reusing(gym.Wrapper):
        def step(self, action):
            *result, _ = super().step(action)
            shared["trail"].append(len(shared["trail"]))
            return *result, shared

    shared, envs = {"trail": []}, EnvGroup(lambda: Reusing(gym.make("Aim-v0")), 1)
    envs.reset()
    infos = [envs.step(np.zeros((1, 1)))[3][0] for _ in range(2)]
    assert [info["trail"] for info in infos] == [[0], [0, 1]]

import gymnasium as gym
import numpy as np
import pytest
from harness import small_spec

from canter.vec_env.single import make_env


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0"])
def test_an_env_that_gets_plain_ints_steps_as_with_numpys(name):
    ours, stock = make_env(small_spec(env=name)), gym.make(name)
    assert ours._takes_ints
    ours.reset(seed=0), stock.reset(seed=0)
    for action in np.random.default_rng(0).integers(stock.action_space.n, size=1000):
        step, expected = ours.step(action), stock.step(action)
        assert (list(ours.unwrapped.state), step[1:4]) == (list(stock.unwrapped.state), expected[1:4])
        if any(step[2:4]):
            ours.reset(), stock.reset()


def test_a_wrapper_still_gets_numpys_integer():
    env = make_env(small_spec(env="CartPole-v1", env_wrapper=["gymnasium.wrappers.TimeAwareObservation"]))
    seen, step = [], env.env.step
    env.env.step = lambda action: seen.append(type(action)) or step(action)
    env.reset(), env.step(np.int64(1))
    assert seen == [np.int64]

import gymnasium as gym
import numpy as np
import pytest
from harness import small_spec
from pybullet_envs_gymnasium.gym_locomotion_envs import HopperBulletEnv

from canter.envs.walkers import KNOWN_ENVS, batch_walker_calls
from canter.vec_env.single import make_env


def is_batched(env):
    return "calc_state" in vars(env.unwrapped.robot)


def play(env, dtype, steps=150):
    """Everything that the env gives, with actions beyond their bounds too."""
    actions = np.random.default_rng(0).uniform(-1.5, 1.5, (steps, *env.action_space.shape)).astype(dtype)
    seen = [env.reset(seed=3)[0].tobytes()]
    for number, action in enumerate(actions, 1):
        observation, *outcome, _ = env.step(action)
        seen.append((observation.tobytes(), *outcome, *env.robot.body_real_xyz))
        if outcome[1] or number % 60 == 0:
            seen.append(env.reset()[0].tobytes())
    return seen


@pytest.mark.parametrize("name", KNOWN_ENVS)
def test_batched_calls_give_the_packages_own_numbers(name):
    with make_env(small_spec(env=f"{name}-v0")) as ours, gym.make(f"{name}-v0") as theirs:
        theirs.reset()
        assert (is_batched(ours), is_batched(theirs)) == (True, False)
        for dtype in (np.float32, np.float64):
            assert play(ours.unwrapped, dtype) == play(theirs.unwrapped, dtype)


def test_a_subclass_and_another_version_are_left_alone(monkeypatch):
    subclass, stock = type("HopperBulletEnv", (HopperBulletEnv,), {})(), HopperBulletEnv()
    batch_walker_calls(subclass)
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.7.0")
    batch_walker_calls(stock)
    assert (is_batched(subclass), is_batched(stock)) == (False, False)

"""An env for each kind of action, with action masks. Importing the module registers it."""

import dataclasses

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from canter.algos.policies.joint import FlatActions

ACTIONS = {
    "one": lambda: spaces.Discrete(4),
    "unlike": lambda: spaces.MultiDiscrete([3, 2, 4]),
    "alike": lambda: spaces.MultiDiscrete([3, 3]),
    "bits": lambda: spaces.MultiBinary(3),
    "box": lambda: spaces.Box(-1, 1, (2,)),
    # As JointPolicy sees them.
    "mixed": lambda: FlatActions(
        spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-1, 1, (2,)), spaces.Box(2, 6, (1,), np.int32)])
    ),
    "whole": lambda: FlatActions(spaces.Box(2, 6, (2,), np.int32)),
    "reals": lambda: FlatActions(spaces.Tuple([spaces.Box(-1, 1, (2,))])),
}
OBSERVATIONS = {
    "box": lambda: spaces.Box(-1, 1, (3,)),
    "choices": lambda: spaces.MultiDiscrete([3, 4]),
    "dict": lambda: spaces.Dict(value=spaces.MultiDiscrete([2, 3]), other=spaces.Box(-1, 1, (2,))),
}


class Choose(gym.Env):
    """The reward depends on the action and the observation. Episodes end both ways.

    :param allowed: The chance that the mask allows a value. A choice that has an allowed value must take one.
    """

    def __init__(self, actions="one", observations="box", allowed=1.0):
        self.action_space, self.observation_space = ACTIONS[actions](), OBSERVATIONS[observations]()
        self.allowed = allowed
        self.counts = {"one": [4], "unlike": [3, 2, 4], "alike": [3, 3], "bits": [2, 2, 2]}.get(actions, [])

    def observe(self):
        self.masks = [self.np_random.random(count) < self.allowed for count in self.counts]
        self.seen = self.observation_space.sample()
        return self.seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observe(), {}

    def step(self, action):
        assert np.shape(action) == self.action_space.shape
        assert all(mask[int(each)] or not mask.any() for mask, each in zip(self.masks, np.ravel(action), strict=False))
        reward = float(np.cos(np.sum(action) + spaces.flatten(self.observation_space, self.seen)[0]))
        return self.observe(), reward, bool(self.np_random.random() < 0.1), False, {}

    def action_masks(self):
        return np.concatenate(self.masks)


gym.register("Choose-v0", Choose, max_episode_steps=10, disable_env_checker=True)


def spec(actions, observations="box", allowed=1.0):
    """Return what `gym.make` takes to make the env with these arguments."""
    arguments = {"actions": actions, "observations": observations, "allowed": allowed}
    return dataclasses.replace(gym.spec("Choose-v0"), kwargs=arguments)

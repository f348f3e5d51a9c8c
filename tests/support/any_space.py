"""An env for any pair of spaces, which insists on legal actions. Importing the module registers it."""

import copy

import gymnasium as gym
import numpy as np

from canter.common.spaces import leaves_of

SPACES = {}  # "observation" and "action", as the test in progress has set them


class AnySpace(gym.Env):
    def __init__(self, masked=False):
        self.observation_space, self.action_space = copy.deepcopy([SPACES["observation"], SPACES["action"]])
        if masked:
            self.action_masks = self.all_but_the_lowest

    def all_but_the_lowest(self):
        counts = np.concatenate([leaf.counts.ravel() for leaf in leaves_of(self.action_space)])
        return tuple(np.arange(n) >= min(1, n - 1) for n in counts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        for leaf in leaves_of(self.action_space) if hasattr(self, "action_masks") else ():
            assert np.all((leaf.of(action) > leaf.starts) | (leaf.counts == 1)), f"{action!r} is masked"
        return self.observation_space.sample(), np.array([self.np_random.random()]), False, False, {}


gym.register("AnySpace-v0", AnySpace, max_episode_steps=4, disable_env_checker=True)

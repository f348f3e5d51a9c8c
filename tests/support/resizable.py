"""An env whose spaces its arguments give, and networks to fine-tune on it. Importing the module registers it."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import TD3
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


def space_of(size):
    """A number is a vector, a list is an image, and a dict holds those."""
    if isinstance(size, dict):
        return spaces.Dict({key: space_of(part) for key, part in size.items()})
    return spaces.Box(-2, 2, (size,), np.float32) if isinstance(size, int) else spaces.Box(0, 255, size, np.uint8)


class Resizable(gym.Env):
    def __init__(self, observation=3, action=2, choices=False):
        self.observation_space = space_of(observation)
        self.action_space = spaces.Discrete(action) if choices else space_of(action)
        if choices:
            self.action_masks = lambda: np.ones(action, bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(np.sum(action) + self.np_random.random()), False, False, {}


gym.register("Resizable-v0", Resizable, max_episode_steps=5)


class Normed(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 6)
        self.linear, self.norm = nn.Linear(observation_space.shape[0], 6), nn.BatchNorm1d(6)

    def forward(self, observations):
        return self.norm(self.linear(observations))


class ShrinkingTD3(TD3):
    """It writes to every weight of its actor, whether or not that is frozen."""

    def train(self, *args, **kwargs):
        super().train(*args, **kwargs)
        with torch.no_grad():
            for weight in self.actor.parameters():
                weight *= 0.99

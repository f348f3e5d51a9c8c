"""A user's own functions, noise, wrappers and algorithms, which settings name."""

from __future__ import annotations

import enum
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import LinearSchedule


def falling(progress_remaining):
    return 1e-2 * progress_remaining


def too_steep(progress_remaining):
    return progress_remaining - 0.5


def make_schedule(start):
    return lambda progress_remaining: start * progress_remaining


def two_arguments(first, second):
    return first


def triple(value):
    return 3 * value


def leaky():
    return torch.nn.LeakyReLU(0.25)


halfway = LinearSchedule(1e-2, 0.0, 0.5)


class Push(ActionNoise):
    def __init__(self, size):
        self.size = size

    def __call__(self):
        return np.full(1, self.size, np.float32)


class Keeps(gym.Wrapper):
    """It keeps its arguments, for a test to look at."""

    def __init__(
        self,
        env,
        declared: Callable[[str], float] | None = None,
        by_default=triple,
        several: list[Callable] = (),
        schedule: Schedule | None = None,
        either: str | Callable = "",
        label: str = "",
        unknown=None,
        level=1,
    ):
        super().__init__(env)
        self.arguments = locals()


class Transformed(gym.wrappers.TransformReward):
    def __init__(self, env, **kwargs):
        super().__init__(env, **kwargs)


class Squashing(BaseFeaturesExtractor):
    def __init__(self, observation_space, squash: Callable):
        super().__init__(observation_space, observation_space.shape[0])
        self.squash = squash

    def forward(self, observations):
        return self.squash(observations)


class Gait(enum.Enum):
    TROT = 1


class Roomy(SAC):
    def __init__(
        self,
        *args,
        beta: float = 0.0,
        anything=None,
        pair=(1, 2),
        count: int = 1,
        label: str = "",
        weight=1.0,
        temperature: float | Schedule = 1.0,
        layer: type[torch.nn.Module] = torch.nn.ReLU,
        file: Path | None = None,
        gamma=0.99,
        **kwargs,
    ):
        self.temperature, self.weight = temperature, weight
        super().__init__(*args, gamma=gamma, **kwargs)


class FadingEntropy(PPO):
    def __init__(self, *args, ent_coef: float | Schedule = 0.0, **kwargs):
        self.ent_schedule = ent_coef
        super().__init__(*args, **kwargs)

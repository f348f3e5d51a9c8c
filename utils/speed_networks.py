"""The network of `speed.py`'s residual case: a features extractor with its own `forward`, as a user would write it."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

WIDTH = 64


class Residual(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space, WIDTH)
        self.embed = nn.Linear(observation_space.shape[0], WIDTH)
        self.norm, self.first, self.second = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        x = self.embed(observations)
        return torch.add(x, self.second(torch.relu(self.first(self.norm(x)))))


class ResidualPolicy(ActorCriticPolicy):
    """RL Zoo's YAML files can name a policy class, but not an extractor."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["features_extractor_class"] = Residual
        super().__init__(*args, **kwargs)

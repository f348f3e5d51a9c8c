"""Gives the policy a features extractor of your own, written as it is for plain SB3."""

import gymnasium as gym
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import canter


class GatedFeatures(BaseFeaturesExtractor):
    """A gated linear unit: one layer computes the features, and another says how much of each to keep."""

    def __init__(self, observation_space: gym.Space, features_dim: int = 32) -> None:
        super().__init__(observation_space, features_dim)
        self.values = nn.Linear(gym.spaces.flatdim(observation_space), features_dim)
        self.gates = nn.Linear(gym.spaces.flatdim(observation_space), features_dim)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.values(observations) * torch.sigmoid(self.gates(observations))


policy_kwargs = {
    "features_extractor_class": GatedFeatures,
    "features_extractor_kwargs": {"features_dim": 16},
    "net_arch": [64],
}
run = canter.train("ppo", "CartPole-v1", 10_000, policy_kwargs=policy_kwargs, learning_rate=3e-3, n_epochs=10, seed=0)

print("The trained extractor:", run.load().policy.features_extractor)
print("The agent:", canter.evaluate(run, episodes=5, seed=0))

"""Gives the policy a features extractor of your own, written as it is for plain SB3. It trains on the engine."""

import gymnasium as gym
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import canter


class AttendedFeatures(BaseFeaturesExtractor):
    """Makes a token of each number in the observation, and lets the tokens attend to each other."""

    def __init__(self, observation_space: gym.Space, width: int = 16) -> None:
        count = gym.spaces.flatdim(observation_space)
        super().__init__(observation_space, count * width)
        self.directions = nn.Parameter(torch.randn(count, width))
        self.attention = nn.MultiheadAttention(width, num_heads=2, batch_first=True)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        tokens = observations.unsqueeze(-1) * self.directions
        attended, _ = self.attention(tokens, tokens, tokens)
        return (tokens + attended).flatten(1)


policy_kwargs = {
    "features_extractor_class": AttendedFeatures,
    "features_extractor_kwargs": {"width": 8},
    "net_arch": [64],
}
# With engine="jax", an extractor that cannot be traced is an error. By default, it would train on stock SB3.
run = canter.train("ppo", "CartPole-v1", 10_000, policy_kwargs=policy_kwargs, engine="jax", n_epochs=10, seed=0)

print("The trained extractor:", run.load().policy.features_extractor)
print("The agent:", canter.evaluate(run, episodes=5, seed=0))

"""Networks that a user might write. The engine's table covers all of them but `Doubling`."""

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor
from stable_baselines3.td3.policies import TD3Policy
from torch import nn

ACTIVATIONS = nn.Tanh, nn.ELU, nn.SiLU, nn.GELU, nn.LeakyReLU, nn.ReLU


class Dense(nn.Sequential, BaseFeaturesExtractor):
    def __init__(self, observation_space):
        BaseFeaturesExtractor.__init__(self, observation_space, 6)
        self.extend([nn.Flatten(), nn.Linear(observation_space.shape[0], 6, bias=False), nn.Tanh()])


class DenseForEachKey(CombinedExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self._features_dim = 0
        for key, space in observation_space.items():
            self.extractors[key] = nn.Sequential(nn.Flatten(), nn.Linear(int(torch.tensor(space.shape).prod()), 3))
            self._features_dim += 3


class Mixed(ActorCriticPolicy):
    """Its actor has every activation, a LayerNorm, and one layer that it uses twice."""

    def _build_mlp_extractor(self):
        super()._build_mlp_extractor()
        width = self.mlp_extractor.latent_dim_pi
        twice = nn.Linear(width, width)
        blocks = [nn.Sequential(nn.Linear(width, width), activation()) for activation in ACTIVATIONS]
        self.mlp_extractor.policy_net.extend([twice, nn.LayerNorm(width, eps=0.01), *blocks, nn.Identity(), twice])


class UnlikeCritics(TD3Policy):
    def make_critic(self, features_extractor=None):
        critic = super().make_critic(features_extractor)
        critic.qf1[1] = nn.ELU(0.5)
        return critic


class Doubling(ActorCriticPolicy):
    def forward(self, observation, deterministic=False):
        return super().forward(2 * observation, deterministic)

"""A3C's policy: one dense layer, an LSTM, and the actor's and the critic's heads on it."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from canter.algos.policies.heads import stock_extractor
from canter.config.types import Count

Memory = tuple[np.ndarray, np.ndarray]  # the LSTM's hidden state and its cell, each of shape (1, batch, size)


class Embedding(BaseFeaturesExtractor):
    def __init__(
        self, observation_space: spaces.Space[Any], inner: BaseFeaturesExtractor, size: int, activation: nn.Module
    ) -> None:
        super().__init__(observation_space, size)
        self.inner, self.linear, self.activation = inner, nn.Linear(inner.features_dim, size), activation

    def forward(self, observations: Any) -> Tensor:
        features: Tensor = self.activation(self.linear(self.inner(observations)))
        return features


class A3CPolicy(RecurrentActorCriticPolicy):
    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        embedding_size: Count = 200,
        lstm_hidden_size: Count = 128,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        ortho_init: bool = True,
        log_std_init: float = 0.0,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
    ) -> None:
        self.embedding_size = embedding_size
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            net_arch or [],
            activation_fn,
            ortho_init,
            log_std_init=log_std_init,
            features_extractor_class=features_extractor_class or stock_extractor(observation_space),
            features_extractor_kwargs=features_extractor_kwargs,
            normalize_images=normalize_images,
            lstm_hidden_size=lstm_hidden_size,
            shared_lstm=True,
            enable_critic_lstm=False,
        )

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        inner = super().make_features_extractor()
        return Embedding(self.observation_space, inner, self.embedding_size, self.activation_fn())

    def unroll(self, observations: Any, memory: Memory) -> tuple[Distribution, Tensor]:
        """Run one env's consecutive observations. Return the actions of all but the last, and each one's value."""
        features: Any = self.extract_features(observations)
        outputs = self.lstm_actor(features[:, None], tuple(map(torch.from_numpy, memory)))[0][:, 0]
        distribution = self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(outputs[:-1]))
        return distribution, self.value_net(self.mlp_extractor.forward_critic(outputs))[:, 0]

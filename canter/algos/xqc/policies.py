"""XQC's actor and critics: SAC's, with batch norm before each activation and weights of unit length."""

import itertools
from typing import Any, TypeVar

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel, ContinuousCritic
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import Actor, SACPolicy
from torch import Tensor, nn

from canter.common.errors import SettingError

PUBLISHED_SIZE = {"pi": [256] * 4, "qf": [512] * 4}
BATCH_NORM: dict[str, Any] = {"eps": 1e-3, "momentum": 0.01}
NetworkT = TypeVar("NetworkT", bound=BaseModel)


class BatchNormMlp(nn.Sequential):
    """It has its own class, since the engine may run batch norm only where the update knows of its training mode."""


class XQCPolicy(SACPolicy):
    """It takes the arguments of SAC's policy.

    :param n_atoms: How many values a critic gives logits for.
    :param balance_inputs: Start the critics' first batch norm so that the action is as long as the features.
    """

    return_statistics: Tensor

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Box,
        lr_schedule: Schedule,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        n_atoms: int = 101,
        balance_inputs: bool = False,
        **kwargs: Any,
    ) -> None:
        if n_atoms < 2:
            raise SettingError("policy_kwargs", f"n_atoms should be at least 2, not {n_atoms}.")
        self.n_atoms, self.balance_inputs = n_atoms, balance_inputs
        net_arch = PUBLISHED_SIZE if net_arch is None else net_arch
        super().__init__(observation_space, action_space, lr_schedule, net_arch, **kwargs)
        # The critics' unit depends on these, so they go wherever the weights do.
        self.register_buffer("return_statistics", torch.zeros(4, dtype=torch.float64))

    def make_actor(self, features_extractor: Any = None) -> Actor:
        actor = super().make_actor(features_extractor)
        actor.latent_pi = self._hidden_layers(actor.features_dim, actor.net_arch)
        return self._initialized(actor)

    def make_critic(self, features_extractor: Any = None) -> ContinuousCritic:
        critic = super().make_critic(features_extractor)
        features, actions = critic.features_extractor.features_dim, spaces.flatdim(self.action_space)
        inputs = features + actions
        widths: Any = self.critic_kwargs["net_arch"]
        for index in range(critic.n_critics):
            network = self._hidden_layers(inputs, widths).append(nn.Linear([inputs, *widths][-1], self.n_atoms))
            if self.balance_inputs:
                nn.init.constant_(network.get_parameter("0.weight")[features:], (features / actions) ** 0.5)
            critic.q_networks[index] = network
            critic.add_module(f"qf{index}", network)
        return self._initialized(critic)

    def _hidden_layers(self, inputs: int, widths: list[int]) -> BatchNormMlp:
        # The next batch norm would cancel a bias, so Adam would move it by rounding errors alone.
        layers = BatchNormMlp(nn.BatchNorm1d(inputs, bias=False, **BATCH_NORM))
        for before, width in itertools.pairwise([inputs, *widths]):
            layers.extend([nn.Linear(before, width, False), nn.BatchNorm1d(width, **BATCH_NORM), self.activation_fn()])
        return layers

    def _initialized(self, network: NetworkT) -> NetworkT:
        for layer in _own_linear_layers(network):
            self.init_weights(layer)
        normalize_weights(network)
        return network.to(self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"n_atoms": self.n_atoms, "balance_inputs": self.balance_inputs}


class MultiInputPolicy(XQCPolicy):
    def __init__(self, *args: Any, features_extractor_class: Any = CombinedExtractor, **kwargs: Any) -> None:
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)


@torch.no_grad()
def normalize_weights(network: BaseModel) -> None:
    """Rescale each unit's incoming weights to length 1. A frozen layer stays as it is."""
    for layer in _own_linear_layers(network):
        if layer.weight.requires_grad:
            layer.weight /= layer.weight.norm(dim=1, keepdim=True).clamp(min=1e-12)


def _own_linear_layers(network: BaseModel) -> list[nn.Linear]:
    layers = ((name, each) for name, each in network.named_modules() if isinstance(each, nn.Linear))
    return [layer for name, layer in layers if not name.startswith("features_extractor")]

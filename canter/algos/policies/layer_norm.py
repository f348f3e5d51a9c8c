"""`layer_norm: true`: a LayerNorm between each hidden layer of an actor or a critic and its activation."""

import functools
from typing import Any

from stable_baselines3.common.policies import BasePolicy
from torch import nn


class _Normalised:
    def make_actor(self, *args: Any, **kwargs: Any) -> Any:
        actor = super().make_actor(*args, **kwargs)  # type: ignore[misc]
        is_soft = hasattr(actor, "latent_pi")
        _insert(actor.latent_pi if is_soft else actor.mu, has_output=not is_soft)
        return actor

    def make_critic(self, *args: Any, **kwargs: Any) -> Any:
        critic = super().make_critic(*args, **kwargs)  # type: ignore[misc]
        for network in critic.q_networks:
            _insert(network, has_output=True)
        return critic


@functools.cache
def with_layer_norm(policy: type[BasePolicy]) -> type[BasePolicy]:
    return type(policy.__name__, (_Normalised, policy), {"__module__": __name__})


def _insert(network: nn.Sequential, has_output: bool) -> None:
    linear = [(index, layer) for index, layer in enumerate(network) if isinstance(layer, nn.Linear)]
    for index, layer in reversed(linear[:-1] if has_output else linear):
        network.insert(index + 1, nn.LayerNorm(layer.out_features, device=layer.weight.device))

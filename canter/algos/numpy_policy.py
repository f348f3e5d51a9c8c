"""A stock MLP policy's best actions, in NumPy. On a few rows that has finished before torch would have started.

Nothing here imports JAX, so replay starts without it.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.ars import policies as ars
from sb3_contrib.tqc import policies as tqc
from stable_baselines3.common import policies as on_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn import policies as dqn
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import nn

from canter.algos.alterations import acts_as_stock
from canter.engine.features import features, unreadable

Function = Callable[[np.ndarray], np.ndarray]
FLATTENING_EXTRACTORS = (FlattenExtractor, CombinedExtractor)


@functools.cache
def _special() -> Any:
    import scipy.special  # slow to import, and seldom needed

    return scipy.special


# By the name of the torch module, with that module's default parameters.
NUMPY_ACTIVATIONS: dict[str, Function] = {
    "ReLU": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
    "ELU": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "SiLU": lambda x: x * _special().expit(x),
    "GELU": lambda x: x * _special().ndtr(x),
}
ACTIVATION_CLASSES = tuple(getattr(nn, name) for name in NUMPY_ACTIVATIONS)


def layer_norm(x: Any, gain: Any, shift: Any) -> Any:
    """torch's, for NumPy's arrays or JAX's."""
    centred = x - x.sum(axis=-1, keepdims=True) / x.shape[-1]
    variance = (centred * centred).sum(axis=-1, keepdims=True) / x.shape[-1]
    return centred / x.__array_namespace__().sqrt(variance + 1e-5) * gain + shift


def greedy_function(policy: Any) -> Callable[[Any], np.ndarray] | None:
    """`policy.predict(batch, deterministic=True)`, reading the policy's own weights. None if only torch can do it."""
    modules, space = _modules_to_action(policy), getattr(policy, "action_space", None)
    if not (
        modules
        and isinstance(space, spaces.Box | spaces.Discrete)
        and policy.device.type == "cpu"
        and policy.activation_fn in ACTIVATION_CLASSES
        and policy.features_extractor_class in FLATTENING_EXTRACTORS
        and all(only_flattens(each) for each in policy.modules() if isinstance(each, BaseFeaturesExtractor))
        and not unreadable(policy.observation_space)
        and all(each.dtype is torch.float32 for each in policy.parameters())
        and acts_as_stock(policy)
    ):
        return None
    network = in_numpy(modules)
    observation_space, is_squashed = policy.observation_space, policy.squash_output

    def act(observations: Any) -> np.ndarray:
        x = network(features(observation_space, observations))
        if isinstance(space, spaces.Discrete):
            return np.asarray(x.argmax(axis=1))
        x = x.reshape(-1, *space.shape)
        return in_env_units(space, x) if is_squashed else x.clip(space.low, space.high)

    return act


def only_flattens(extractor: nn.Module) -> bool:
    return all(type(each) in (*FLATTENING_EXTRACTORS, nn.ModuleDict, nn.Flatten) for each in extractor.modules())


def in_numpy(modules: list[nn.Module]) -> Function:
    """One after the other."""
    steps = [_in_numpy(leaf) for leaf in _leaves(modules)]

    def network(x: np.ndarray) -> np.ndarray:
        for step in steps:
            x = step(x)
        return x

    return network


def in_env_units(space: spaces.Box, actions: np.ndarray) -> np.ndarray:
    """From [-1, 1]."""
    return np.asarray(space.low + 0.5 * (actions + 1) * (space.high - space.low))


def in_unit_range(space: spaces.Box, actions: np.ndarray) -> np.ndarray:
    """From the env's units."""
    return np.asarray(2 * (actions - space.low) / (space.high - space.low) - 1)


def _modules_to_action(policy: Any) -> list[nn.Module]:
    kind = vars(type(policy)).get("without_layer_norm", type(policy))  # a subclass may compute anything
    if kind in (on_policy.ActorCriticPolicy, on_policy.MultiInputActorCriticPolicy):
        return [policy.mlp_extractor.policy_net, policy.action_net, *[nn.Tanh()] * policy.squash_output]
    if kind in (sac.SACPolicy, sac.MultiInputPolicy, tqc.TQCPolicy, tqc.MultiInputPolicy):
        return [policy.actor.latent_pi, policy.actor.mu, nn.Tanh()]
    if kind in (td3.TD3Policy, td3.MultiInputPolicy):
        return [policy.actor.mu]
    if kind in (ars.ARSPolicy, ars.ARSLinearPolicy):
        return [policy.action_net]
    return [policy.q_net.q_net] if kind in (dqn.DQNPolicy, dqn.MultiInputPolicy) else []


def _leaves(modules: Any) -> list[nn.Module]:
    return [leaf for each in modules for leaf in (_leaves(each) if type(each) is nn.Sequential else [each])]


def _in_numpy(module: Any) -> Function:
    if type(module) is nn.Linear:
        weight, bias = module.weight.detach().numpy().T, 0 if module.bias is None else module.bias.detach().numpy()
        return lambda x: x.dot(weight) + bias
    if type(module) is nn.LayerNorm and module.eps == 1e-5 and module.bias is not None:
        gain, shift = module.weight.detach().numpy(), module.bias.detach().numpy()
        return lambda x: layer_norm(x, gain, shift)
    if type(module) is nn.Hardtanh:
        return lambda x: x.clip(module.min_val, module.max_val)
    if type(module) in ACTIVATION_CLASSES and module.extra_repr() == type(module)().extra_repr():
        return NUMPY_ACTIVATIONS[type(module).__name__]
    return lambda x: module(torch.from_numpy(x)).detach().numpy()

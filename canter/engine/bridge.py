"""Copies weights and optimiser state between SB3's torch modules and the engine's learners."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from canter.engine.learner import Adam, Learner, RmsProp
from canter.engine.networks import Layout, Weights


def layers_of(*networks: torch.nn.Module) -> list[tuple[torch.Tensor, ...]]:
    layers: list[tuple[torch.Tensor, ...]] = []
    for module in (module for network in networks for module in network.modules()):
        if isinstance(module, torch.nn.Linear):
            layers.append((module.weight, module.bias))
        elif isinstance(module, torch.nn.LayerNorm):
            layers[-1] += module.weight, module.bias
    return layers


class TorchLearner:
    """The torch side of a `Learner`: its weights and its target's, with parameters as their leaves."""

    def __init__(self, weights: Weights, optimizer: torch.optim.Optimizer, target: Weights = None) -> None:
        self.optimizer = optimizer
        self._parameters, structure = jax.tree.flatten(weights)
        self._target = jax.tree.leaves(target)
        self._layout = Layout(structure, tuple(tuple(parameter.shape) for parameter in self._parameters))

    def read(self) -> Learner:
        """As NumPy arrays of its own."""
        optimizer, first_moments = _describe(self.optimizer)
        states = [self.optimizer.state.get(parameter, {}) for parameter in self._parameters]
        flat = _flatten(self._parameters)
        moments = {
            name: _flatten(state[name] for state in states) if states[0] else np.full_like(flat, first)
            for name, first in first_moments.items()
        }
        target = _flatten(self._target) if self._target else None
        return Learner(flat, target, moments, np.int32(states[0].get("step", 0)), self._layout, optimizer)

    def write(self, learner: Learner) -> None:
        self._copy(learner.flat, self._parameters)
        if self._target:
            self._copy(learner.flat_target, self._target)
        if steps := int(learner.steps):
            moments = {name: self._tensors(flat) for name, flat in learner.moments.items()}
            for index, parameter in enumerate(self._parameters):
                step = steps if isinstance(self.optimizer, RMSpropTFLike) else torch.tensor(float(steps))
                self.optimizer.state[parameter] = {"step": step} | {name: each[index] for name, each in moments.items()}

    def _copy(self, flat: jax.Array | None, parameters: list[torch.Tensor]) -> None:
        for parameter, value in zip(parameters, self._tensors(flat), strict=True):
            parameter.detach().copy_(value)

    def _tensors(self, flat: jax.Array | None) -> list[torch.Tensor]:
        """Copies: the engine's buffers are donated, and so overwritten in place."""
        return [torch.from_numpy(part.copy()) for part in self._layout.split(np.asarray(flat))]


def _describe(optimizer: Any) -> tuple[Adam | RmsProp, dict[str, float]]:
    """Its rule, and the value of each of its moments before the first step."""
    group = optimizer.param_groups[0]
    if isinstance(optimizer, torch.optim.Adam):
        b1, b2 = group["betas"]
        return Adam(b1, b2, group["eps"], group["weight_decay"]), {"exp_avg": 0, "exp_avg_sq": 0}
    like_tensorflow = isinstance(optimizer, RMSpropTFLike)
    return RmsProp(group["alpha"], group["eps"], like_tensorflow), {"square_avg": float(like_tensorflow)}


def _flatten(tensors: Iterable[torch.Tensor]) -> np.ndarray:
    return np.concatenate([tensor.detach().numpy().ravel() for tensor in tensors])

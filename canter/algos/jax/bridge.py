"""Copies weights and optimiser state between SB3's torch modules and the engine's learners."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from canter.engine.learner import Adam, Learner, RmsProp
from canter.engine.networks import Layout, Weights

KNOWN_OPTIONS = {"params", "lr", "initial_lr", "betas", "eps", "alpha", "decoupled_weight_decay"}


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
        self._weights, self._target = _Views(self._parameters), _Views(jax.tree.leaves(target)) if target else None
        self._layout = Layout(structure, tuple(tuple(parameter.shape) for parameter in self._parameters))

    @property
    def is_frozen(self) -> bool:
        return not any(parameter.requires_grad for parameter in self._parameters)

    def unknown_option(self) -> str | None:
        """A checkpoint can bring one that the settings lack."""
        group = self.optimizer.param_groups[0]
        known = KNOWN_OPTIONS | ({"weight_decay"} if group.get("decoupled_weight_decay") else set())
        return next((name for name, value in group.items() if name not in known and value), None)

    def flat_weights(self, out: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate(self._weights(), axis=None, out=out)

    def read(self, keeps_gradient: bool = False) -> Learner:
        """As NumPy arrays of its own."""
        optimizer, first_moments = _describe(self.optimizer)
        states = [self.optimizer.state.get(parameter) or {} for parameter in self._parameters]
        flat, pairs = self.flat_weights(), list(zip(states, self._layout.shapes, strict=True))
        moments = {
            name: _flatten(
                state[name].numpy() if state else np.full(shape, first, np.float32) for state, shape in pairs
            )
            for name, first in first_moments.items()
        }
        target = _flatten(self._target()) if self._target else None
        steps = np.array([int(state.get("step", 0)) for state in states], np.int32)
        trainable = np.array([parameter.requires_grad for parameter in self._parameters])
        is_even = trainable.all() and (steps == steps[0]).all()
        gradient = (np.zeros_like(flat), np.False_) if keeps_gradient else ()
        counts = (steps[0], self._layout, optimizer, None) if is_even else (steps, self._layout, optimizer, trainable)
        return Learner(flat, target, moments, *counts, *gradient)

    def write(self, learner: Learner) -> None:
        """In place, as torch's optimisers do, since a callback may have kept any of these tensors."""
        self._copy(learner.flat, self._weights())
        if self._target:
            self._copy(learner.flat_target, self._target())
        moments = {name: self._layout.split(np.asarray(flat)) for name, flat in learner.moments.items()}
        for index, steps in enumerate(np.broadcast_to(learner.steps, len(self._parameters)).tolist()):
            if steps:
                self._write_state(self._parameters[index], steps, {name: each[index] for name, each in moments.items()})
        if learner.has_gradient is not None and np.asarray(learner.has_gradient):
            gradients = self._layout.split(np.array(learner.gradient))
            trainable = np.ones(len(gradients)) if learner.trainable is None else np.asarray(learner.trainable)
            for parameter, gradient, has_one in zip(self._parameters, gradients, trainable, strict=True):
                parameter.grad = torch.from_numpy(gradient) if has_one else None

    def _write_state(self, parameter: torch.Tensor, steps: int, moments: dict[str, np.ndarray]) -> None:
        state = self.optimizer.state[parameter]
        if not state:
            first = 0 if isinstance(self.optimizer, RMSpropTFLike) else torch.tensor(0.0)
            state.update({"step": first} | {name: torch.empty(moment.shape) for name, moment in moments.items()})
        state["step"] = state["step"].fill_(steps) if torch.is_tensor(state["step"]) else steps
        for name, moment in moments.items():
            np.copyto(state[name].numpy(), moment)

    def _copy(self, flat: jax.Array | None, views: list[np.ndarray]) -> None:
        for view, value in zip(views, self._layout.split(np.asarray(flat)), strict=True):
            np.copyto(view, value)


class _Views:
    """Parameters as NumPy arrays on the same memory, even after their `data` was replaced."""

    def __init__(self, parameters: list[torch.Tensor]) -> None:
        self._parameters = parameters
        self._places: list[Any] = []

    def __call__(self) -> list[np.ndarray]:
        if (places := [(each.data_ptr(), each.stride()) for each in self._parameters]) != self._places:
            self._places, self._views = places, [each.detach().numpy() for each in self._parameters]
        return self._views


def _describe(optimizer: Any) -> tuple[Adam | RmsProp, dict[str, float]]:
    """Its rule, and the value of each of its moments before the first step."""
    group = optimizer.param_groups[0]
    if isinstance(optimizer, torch.optim.Adam):
        b1, b2 = group["betas"]
        return Adam(b1, b2, group["eps"], group["weight_decay"]), {"exp_avg": 0, "exp_avg_sq": 0}
    like_tensorflow = isinstance(optimizer, RMSpropTFLike)
    return RmsProp(group["alpha"], group["eps"], like_tensorflow), {"square_avg": float(like_tensorflow)}


def _flatten(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate(list(arrays), axis=None)

"""Traces a policy's deterministic action through its own `_predict`, so that a subclass's overrides are called."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.distributions import Distribution

from canter.agent.export.adapters import masks_to_policy
from canter.agent.export.step import MASKS, Step
from canter.agent.export.tensors import clip, constant
from canter.algos.policies.maskable_recurrent import MaskableRecurrentPolicy
from canter.algos.registry import Algo
from canter.algos.spaces.actions import ActionAdapter
from canter.common.errors import CanterError
from canter.common.patching import replaced
from canter.engine.layers import lstm_step

# They work on NumPy arrays or branch on data, so the graph has its own form of each.
REPLACED_METHODS = ("predict", "obs_to_tensor", "unscale_action", "_process_sequence")
Memory = tuple[Tensor, Tensor]


class PolicyGraph(torch.nn.Module):
    def __init__(self, policy: Any, algo: Algo, actions: ActionAdapter) -> None:
        super().__init__()
        self._in_jax = None
        if not list(policy.parameters()):  # the export's check shows whether its `predict` is SB3's in effect
            from canter.agent.export.from_jax import JaxPolicy  # which imports JAX

            self._in_jax = JaxPolicy(policy)
        for name in () if self._in_jax else REPLACED_METHODS:
            method = _beneath_masks(type(policy), name)
            if method and not method.__module__.startswith(("stable_baselines3.", "sb3_contrib.")):
                raise CanterError(
                    f"{type(policy).__name__} overrides {name}(), which an ONNX graph cannot call. "
                    "Make that change in _predict(), or in a method that it calls."
                )
        policy.set_training_mode(False)
        if algo.recurrent:
            if type(policy.lstm_actor) is not torch.nn.LSTM:
                raise CanterError(f"an ONNX graph can hold torch's LSTM, but not {type(policy.lstm_actor).__name__}.")
            policy._process_sequence = _one_step
        self.policy, self._algo, self._actions = policy, algo, actions

    def forward(self, step: Step, observation: Any) -> Tensor:
        with _without_validation():
            action = self._choose(step, observation)
        space = self.policy.action_space
        action = action.reshape(-1, *space.shape)
        if not isinstance(space, spaces.Box):
            return action
        if self.policy.squash_output:
            return constant(space.low) + 0.5 * (action + 1) * constant(space.high - space.low)
        return clip(action, space.low, space.high)

    def _choose(self, step: Step, observation: Any) -> Any:
        policy = self.policy
        if self._in_jax:
            return self._in_jax(observation)
        options: dict[str, Any] = {"deterministic": True}
        if self._algo.masked:
            masks = step.given(MASKS, np.ones((1, policy.action_net.out_features), bool))
            options["action_masks"] = masks_to_policy(self._actions, masks)
        if not self._algo.recurrent:
            return policy._predict(observation, **options)
        # The batch comes first in the graph's state, and second in torch's.
        names, (layers, _, size) = ("lstm_hidden", "lstm_cell"), policy.lstm_hidden_state_shape
        memory = tuple(step.recall(PolicyGraph, name, [layers, size]).transpose(0, 1) for name in names)
        starts = torch.zeros_like(memory[0][0, :, 0])  # the state is zeros then anyway
        action, memory = policy._predict(observation, lstm_states=memory, episode_starts=starts, **options)
        for name, part in zip(names, memory, strict=True):
            step.keep(PolicyGraph, name, part.transpose(0, 1))
        return action


def _beneath_masks(kind: type, name: str) -> Any:
    """Find a method. That of `MaskableRecurrentPolicy` only notes the masks, and calls the one that it hides."""
    owners = (each for each in kind.__mro__ if each is not MaskableRecurrentPolicy and name in vars(each))
    return getattr(next(owners, None), name, None)


@contextlib.contextmanager
def _without_validation() -> Iterator[None]:
    """torch's distributions branch on their data to validate it."""
    stock = Distribution.__init__

    def unvalidated(self: Distribution, *shapes: Any, **arguments: Any) -> None:
        arguments["validate_args"] = False
        stock(self, *shapes[:2], **arguments)

    with replaced(Distribution, "__init__", unvalidated):
        yield


def _one_step(x: Tensor, memory: Memory, episode_starts: Tensor, lstm: torch.nn.LSTM) -> tuple[Tensor, Memory]:
    """Step torch's LSTM in plain operations, which every runtime has."""
    hiddens, cells = [], []
    for layer, weights in enumerate(lstm.all_weights):
        x, cell = lstm_step(torch, weights, x, memory[0][layer], memory[1][layer])
        hiddens.append(x)
        cells.append(cell)
    return x, (torch.stack(hiddens), torch.stack(cells))

"""skill_ddpg: DDPG whose action is a choice and its parameters (Hausknecht and Stone, 2016).

SB3 sees one flat Box: a one-hot selector, then all parameters in [-1, 1].
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DDPG
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.td3 import policies as td3
from torch import Tensor

from canter.agent.export.tensors import constant
from canter.algos.spaces.actions import ActionAdapter
from canter.common.spaces import Leaf, is_nested, join_columns, leaves_of, nest, split_columns


def _choices_and_parameters(space: spaces.Space[Any]) -> tuple[list[Leaf], list[Leaf]]:
    leaves = leaves_of(space)
    choices = [leaf for leaf in leaves if isinstance(leaf.space, spaces.Discrete)]
    return choices, [leaf for leaf in leaves if not isinstance(leaf.space, spaces.Discrete)]


class SelectorActions(spaces.Box):
    def __init__(self, space: spaces.Space[Any]) -> None:
        (self.choice,), self.parameters = _choices_and_parameters(space)
        self.nested, self.choices = space, int(self.choice.space.n)
        super().__init__(-1, 1, (self.choices + sum(leaf.size for leaf in self.parameters),), np.float32)

    def sample(self, *args: Any, **kwargs: Any) -> np.ndarray:
        action = super().sample(*args, **kwargs)
        action[: self.choices] = np.eye(self.choices)[action[: self.choices].argmax()]
        return action

    def nest(self, action: np.ndarray) -> Any:
        """Convert a flat action to the env's own structure and units."""
        values: dict[Any, Any] = {self.choice.path: self.choice.space.start + action[: self.choices].argmax()}
        columns = split_columns(self.parameters, action[None, self.choices :]) if self.parameters else []
        for leaf, column in zip(self.parameters, columns, strict=True):
            low, high = leaf.bounds
            values[leaf.path] = low + (column[0] + 1) / 2 * (high - low)
        return nest(self.nested, (leaf.nearest(values[leaf.path]) for leaf in leaves_of(self.nested)))

    def flatten(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """The inverse of `nest`, for a batch of each leaf."""
        by_path = {leaf.path: column for leaf, column in zip(leaves_of(self.nested), columns, strict=True)}
        parts = [by_path[self.choice.path][:, None] - self.choice.starts == np.arange(self.choices)]
        for leaf in self.parameters:
            low, high = leaf.bounds
            parts.append(2 * (by_path[leaf.path] - low) / np.where(high > low, high - low, 1) - 1)
        return join_columns(parts)


class SelectedActions(ActionAdapter):
    def __init__(self, raw: spaces.Space[Any]) -> None:
        super().__init__(raw)
        self.space = SelectorActions(raw)

    @staticmethod
    def misfit(raw: spaces.Space[Any]) -> str | None:
        choices, parameters = _choices_and_parameters(raw)
        are_real = all(isinstance(leaf.space, spaces.Box) and not leaf.is_integer_valued for leaf in parameters)
        if is_nested(raw) and len(choices) == 1 and are_real and all(leaf.space.is_bounded() for leaf in parameters):
            return None
        return "whose action is not a choice with bounded parameters (--skillset gives it one)"

    def to_env(self, action: Any) -> Any:
        return self.space.nest(action)

    def batch_to_policy(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(self.space.flatten(columns))

    def rows_to_env(self, rows: Tensor) -> Tensor:
        space = self.space
        selector, *pieces = rows.split([space.choices, *(leaf.size for leaf in space.parameters)], 1)
        columns = {space.choice.path: (selector.argmax(1, keepdim=True) + int(space.choice.space.start)).float()}
        for leaf, piece in zip(space.parameters, pieces, strict=True):
            low, high = (constant(bound.ravel()) for bound in leaf.bounds)
            columns[leaf.path] = low + (piece + 1) / 2 * (high - low)
        return torch.cat([columns[leaf.path] for leaf in self.leaves], 1)


class SelectorActor(td3.Actor):
    action_space: SelectorActions

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        del self.mu[-1]  # tanh is for the parameters alone

    def forward(self, obs: Any, samples: bool = False) -> Tensor:
        """In training, the selector is a straight-through Gumbel-softmax: one-hot, with the softmax's gradient."""
        output, choices = super().forward(obs), self.action_space.choices
        logits, parameters = output[:, :choices], output[:, choices:].tanh()
        if self.training or samples:
            selector = torch.nn.functional.gumbel_softmax(logits, hard=True)
        else:
            selector = (logits.argmax(1, keepdim=True) == torch.arange(choices, device=logits.device)).float()
        return torch.cat([selector, parameters], 1)


class SelectorPolicy(td3.TD3Policy):
    def make_actor(self, features_extractor: Any = None) -> td3.Actor:
        return SelectorActor(**self._update_features_extractor(self.actor_kwargs, features_extractor)).to(self.device)

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        action: Tensor = self.actor(observation, samples=not deterministic)
        return action


class CnnSelectorPolicy(SelectorPolicy, td3.CnnPolicy):
    pass


class MultiInputSelectorPolicy(SelectorPolicy, td3.MultiInputPolicy):
    pass


class SkillDDPG(DDPG):
    action_adapter = SelectedActions
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": SelectorPolicy,
        "CnnPolicy": CnnSelectorPolicy,
        "MultiInputPolicy": MultiInputSelectorPolicy,
    }

"""skill_ddpg: DDPG whose action is a choice and its parameters (Hausknecht and Stone, 2016).

SB3 sees one flat Box: a one-hot selector, then all parameters in [-1, 1].
"""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DDPG, HerReplayBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.td3 import policies as td3
from torch import Tensor

from canter.nesting import Leaf, as_member, is_nested, leaves_of, nest, split_columns

# In the `info` of a step that ran a skill: how many steps of the env that took, and the achieved goal after each.
PRIMITIVE_STEPS, ACHIEVED_GOALS = "primitive_steps", "achieved_goals"


def is_choice_with_parameters(space: spaces.Space[Any]) -> bool:
    """One Discrete leaf, and bounded Boxes of real numbers."""
    choices, parameters = _sorted_leaves(space)
    are_real = all(isinstance(leaf.space, spaces.Box) and not leaf.is_whole for leaf in parameters)
    return is_nested(space) and len(choices) == 1 and are_real and all(leaf.space.is_bounded() for leaf in parameters)


def _sorted_leaves(space: spaces.Space[Any]) -> tuple[list[Leaf], list[Leaf]]:
    leaves = leaves_of(space)
    choices = [leaf for leaf in leaves if isinstance(leaf.space, spaces.Discrete)]
    return choices, [leaf for leaf in leaves if not isinstance(leaf.space, spaces.Discrete)]


class SelectorActions(spaces.Box):
    def __init__(self, space: spaces.Space[Any]) -> None:
        (self.choice,), self.parameters = _sorted_leaves(space)
        self.nested, self.choices = space, int(self.choice.space.n)
        super().__init__(-1, 1, (self.choices + sum(leaf.size for leaf in self.parameters),), np.float32)

    def sample(self, *args: Any, **kwargs: Any) -> np.ndarray:
        action = super().sample(*args, **kwargs)
        action[: self.choices] = np.eye(self.choices)[action[: self.choices].argmax()]
        return action

    def nest(self, action: np.ndarray) -> Any:
        """In the env's own structure and units."""
        values: dict[Any, Any] = {self.choice.path: self.choice.space.start + action[: self.choices].argmax()}
        columns = split_columns(self.parameters, action[None, self.choices :]) if self.parameters else []
        for leaf, column in zip(self.parameters, columns, strict=True):
            low, high = leaf.bounds
            values[leaf.path] = (low + (column[0] + 1) / 2 * (high - low)).clip(low, high)
        return nest(self.nested, (as_member(leaf, values[leaf.path]) for leaf in leaves_of(self.nested)))


class SelectorActor(td3.Actor):
    action_space: SelectorActions

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        del self.mu[-1]  # tanh is for the parameters alone

    def forward(self, obs: Any, samples: bool = False) -> Tensor:
        """While it learns, the selector is a straight-through Gumbel-softmax: one-hot, with the softmax's gradient."""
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
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": SelectorPolicy,
        "CnnPolicy": CnnSelectorPolicy,
        "MultiInputPolicy": MultiInputSelectorPolicy,
    }


class SkillHerBuffer(HerReplayBuffer):
    """A decision's reward is a sum over the env's steps, so a new goal is held against each of them.

    Each of them is also discounted. If a decision were discounted once, a skill that stops at once would look cheap.
    """

    def __init__(self, *args: Any, commit_for: int, gamma: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gamma = gamma
        self.paths = np.zeros((*self.rewards.shape, commit_for, *self.obs_shape["achieved_goal"]), np.float32)
        self.path_lengths = np.ones(self.rewards.shape, np.int32)
        self._lengths: dict[str, np.ndarray] = {}  # of the two halves of a sample

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any) -> None:
        for index, info in enumerate(infos):
            length = self.path_lengths[self.pos, index] = info[PRIMITIVE_STEPS]
            self.paths[self.pos, index, :length] = info[ACHIEVED_GOALS]
        super().add(obs, next_obs, action, reward, done, infos)

    def sample(self, batch_size: int, env: Any = None) -> Any:
        samples = super().sample(batch_size, env)
        lengths = np.concatenate([self._lengths.pop("real"), self._lengths.pop("virtual")])
        return samples._replace(discounts=self.to_torch(np.power(self.gamma, lengths[:, None], dtype=np.float32)))

    def _get_real_samples(self, batch_indices: np.ndarray, env_indices: np.ndarray, env: Any = None) -> Any:
        self._lengths["real"] = self.path_lengths[batch_indices, env_indices]
        return super()._get_real_samples(batch_indices, env_indices, env)

    def _sample_goals(self, batch_indices: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        self._goals = [super()._sample_goals(batch_indices, env_indices)]  # in a list, which resume points leave out
        return self._goals[0]

    def _get_virtual_samples(self, batch_indices: np.ndarray, env_indices: np.ndarray, env: Any = None) -> Any:
        samples, at = super()._get_virtual_samples(batch_indices, env_indices, env), (batch_indices, env_indices)
        lengths = self._lengths["virtual"] = self.path_lengths[at]
        rows, times = np.nonzero(np.arange(self.paths.shape[2]) < lengths[:, None])
        assert self.env is not None
        pairs = self.paths[at][rows, times], self._goals[0][rows], self.infos[at][rows]
        (rewards,) = self.env.env_method("compute_reward", *pairs, indices=[0])
        totals = np.bincount(rows, np.ravel(rewards), len(batch_indices)).astype(np.float32)[:, None]
        return samples._replace(rewards=self.to_torch(self._normalize_reward(totals, env)))

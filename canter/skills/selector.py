"""skill_ddpg: DDPG whose action is a choice and its parameters (Hausknecht and Stone, 2016; Bester et al., 2019).

SB3 sees one flat Box: a one-hot selector, then all parameters in [-1, 1].
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DDPG
from stable_baselines3.common.policies import BasePolicy, ContinuousCritic
from stable_baselines3.common.utils import polyak_update
from stable_baselines3.td3 import policies as td3
from torch import Tensor
from torch.nn.functional import cross_entropy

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

    def uses(self) -> np.ndarray:
        """Whether each choice (a row) uses each parameter. Only a skill set says so, and otherwise each may use all."""
        counts = getattr(self.nested, "parameter_counts", None)
        everything = np.ones((self.choices, self.shape[0] - self.choices))
        return np.eye(self.choices).repeat(counts, 1) if counts else everything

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

    def logits_and_parameters(self, obs: Any) -> tuple[Tensor, Tensor]:
        output, choices = super().forward(obs), self.action_space.choices
        return output[:, :choices], output[:, choices:].tanh()

    def forward(self, obs: Any, samples: bool = False) -> Tensor:
        logits, parameters = self.logits_and_parameters(obs)
        choice = torch.multinomial(logits.softmax(1), 1) if samples else logits.argmax(1, keepdim=True)
        return torch.cat([(choice == torch.arange(logits.shape[1], device=logits.device)).float(), parameters], 1)


class SelectorCritic(ContinuousCritic):
    """It sees only the parameters of the chosen skill, since the others would give the actor false gradients."""

    action_space: SelectorActions
    uses: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("uses", torch.tensor(self.action_space.uses(), dtype=torch.float32), persistent=False)

    def forward(self, obs: Any, actions: Tensor) -> tuple[Tensor, ...]:
        selector, parameters = actions[:, : len(self.uses)], actions[:, len(self.uses) :]
        return super().forward(obs, torch.cat([selector, parameters * (selector @ self.uses)], 1))

    def of_each_choice(self, obs: Any, parameters: Tensor) -> Tensor:
        """Return the value of each choice with these parameters, as (batch, choices)."""
        with torch.no_grad():
            features = self.extract_features(obs, self.features_extractor)
        selectors = torch.eye(len(self.uses), device=parameters.device).expand(len(parameters), -1, -1)
        parts = features[:, None].expand(-1, len(self.uses), -1), selectors, parameters[:, None] * self.uses
        values: Tensor = self.q_networks[0](torch.cat(parts, 2))
        return values[..., 0]


class SelectorPolicy(td3.TD3Policy):
    def make_actor(self, features_extractor: Any = None) -> td3.Actor:
        return SelectorActor(**self._update_features_extractor(self.actor_kwargs, features_extractor)).to(self.device)

    def make_critic(self, features_extractor: Any = None) -> ContinuousCritic:
        return SelectorCritic(**self._update_features_extractor(self.critic_kwargs, features_extractor)).to(self.device)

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
    actor: SelectorActor
    critic: SelectorCritic

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """DDPG's update, except that the actor learns from the value of every choice, not only from its own choice."""
        if not isinstance(self.policy, SelectorPolicy):  # the user's own
            super().train(gradient_steps, batch_size)
            return
        assert self.replay_buffer is not None
        self.policy.set_training_mode(True)
        self._update_learning_rate([self.actor.optimizer, self.critic.optimizer])
        losses = []
        for _ in range(gradient_steps):
            batch = self.replay_buffer.sample(batch_size, env=self._vec_normalize_env)
            losses.append(
                [_descend(self.critic, self._critic_loss(batch)), _descend(self.actor, self._actor_loss(batch))]
            )
            for online, target in ((self.critic, self.critic_target), (self.actor, self.actor_target)):
                polyak_update(online.parameters(), target.parameters(), self.tau)
            polyak_update(self.critic_batch_norm_stats, self.critic_batch_norm_stats_target, 1.0)
            polyak_update(self.actor_batch_norm_stats, self.actor_batch_norm_stats_target, 1.0)
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, mean in zip(("critic", "actor"), np.mean(losses, 0), strict=True):
            self.logger.record(f"train/{name}_loss", mean)

    def _critic_loss(self, batch: Any) -> Tensor:
        with torch.no_grad():
            values = self.critic_target(batch.next_observations, self.actor_target(batch.next_observations))
            discounts = self.gamma if batch.discounts is None else batch.discounts
            targets = batch.rewards + (1 - batch.dones) * discounts * torch.cat(values, 1).amin(1, keepdim=True)
        return (torch.cat(self.critic(batch.observations, batch.actions), 1) - targets).square().mean(0).sum()

    def _actor_loss(self, batch: Any) -> Tensor:
        logits, parameters = self.actor.logits_and_parameters(batch.observations)
        values = self.critic.of_each_choice(batch.observations, parameters)
        return cross_entropy(logits, values.argmax(1)) - values.mean()


def _descend(network: Any, loss: Tensor) -> float:
    network.optimizer.zero_grad()
    loss.backward()
    network.optimizer.step()
    return loss.item()

"""Prioritised replay for DQN and QR-DQN (Schaul et al., 2016), in its proportional form."""

import math
from typing import Any

import numpy as np
import torch
from sb3_contrib import QRDQN
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor
from torch.nn.functional import smooth_l1_loss


class PriorityBuffer(ReplayBuffer):
    """The priorities lie in a square, beside each row's sum, so that a draw takes two vectorised searches."""

    def __init__(self, *args: Any, alpha: float = 0.6, beta0: float = 0.4, eps: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.alpha, self.beta0, self.eps, self.highest = alpha, beta0, eps, 1.0
        self.forget_priorities()

    def forget_priorities(self) -> None:
        side = math.isqrt(self.rewards.size) + 1
        self.priorities, self.row_sums = np.zeros((side, side)), np.zeros(side)
        self.priorities.flat[: self.size() * self.n_envs] = self.highest
        self.row_sums[:] = self.priorities.sum(axis=1)

    def add(self, *args: Any, **kwargs: Any) -> None:
        """Add a step at the highest priority so far, so that it is soon sampled."""
        self._set(self.pos * self.n_envs + np.arange(self.n_envs), self.highest)
        super().add(*args, **kwargs)

    def beta_at(self, progress_remaining: float) -> float:
        """Return the exponent of the importance weights, which rises from `beta0` to 1 over the run."""
        return min(1 - (1 - self.beta0) * progress_remaining, 1)

    def draw(self, count: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
        """Draw transitions' numbers, with the importance weights (N * P(i))^-beta, divided by the batch's largest."""
        rows = _weighted_choice(self.row_sums[None], count)
        numbers = rows * len(self.row_sums) + _weighted_choice(self.priorities[rows], count)
        weights = self.priorities.flat[numbers] ** -beta
        return numbers, weights / weights.max()

    def prioritize(self, numbers: np.ndarray, errors: np.ndarray) -> None:
        # A diverged network is reported by its loss, and must not spoil the draw first.
        priorities = (np.where(np.isfinite(errors), np.abs(errors), 0).astype(float) + self.eps) ** self.alpha
        self.highest = max(self.highest, float(priorities.max()))
        self._set(numbers, priorities)

    def transitions(self, numbers: np.ndarray, normalizer: VecNormalize | None) -> ReplayBufferSamples:
        at = np.divmod(numbers, self.n_envs)

        def observed(column: Any) -> Any:
            if not isinstance(column, dict):
                return self.to_torch(self._normalize_obs(column[at], normalizer))  # type: ignore[arg-type]
            parts: Any = self._normalize_obs({key: part[at] for key, part in column.items()}, normalizer)
            return {key: self.to_torch(part) for key, part in parts.items()}

        return ReplayBufferSamples(
            observed(self.observations),
            self.to_torch(self.actions[at]),
            observed(self.next_observations),
            self.to_torch(self.dones[at] * (1 - self.timeouts[at])),
            self.to_torch(self._normalize_reward(self.rewards[at], normalizer)),
        )

    def _set(self, numbers: np.ndarray, priorities: np.ndarray | float) -> None:
        self.priorities.flat[numbers] = priorities
        rows = numbers // len(self.row_sums)
        rows = np.unique(rows) if len(rows) > len(self.row_sums) else rows
        self.row_sums[rows] = self.priorities[rows].sum(axis=1)


class PrioritizedReplayBuffer(PriorityBuffer):
    stock_class = ReplayBuffer  # which saved files name in its place


class PrioritizedDictReplayBuffer(PriorityBuffer, DictReplayBuffer):
    stock_class = DictReplayBuffer


def _weighted_choice(weights: np.ndarray, count: int) -> np.ndarray:
    """Draw a column for each of `count` rows. A column of weight 0 is never drawn."""
    totals = weights.cumsum(axis=1)
    return np.asarray((totals < (1 - np.random.random((count, 1))) * totals[:, -1:]).sum(axis=1))


class Prioritizing(OffPolicyAlgorithm):
    """It goes before a Q-learning class. Each update's TD errors set the priorities that the next one samples by."""

    max_grad_norm: Any  # QRDQN has None for no clipping

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        buffer, losses = self.replay_buffer, []
        assert isinstance(buffer, PriorityBuffer)
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        beta = buffer.beta_at(self._current_progress_remaining)
        for _ in range(gradient_steps):
            numbers, weights = buffer.draw(batch_size, beta)
            each_loss, errors = self._losses(buffer.transitions(numbers, self._vec_normalize_env))
            loss = (each_loss.new_tensor(weights) * each_loss).mean()
            self.policy.optimizer.zero_grad()
            loss.backward()
            if self.max_grad_norm is not None:
                torch.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
            self.policy.optimizer.step()
            buffer.prioritize(numbers, errors.detach().cpu().numpy())
            losses.append(loss.item())
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", np.mean(losses))
        self.logger.record("train/prioritized_beta", beta)

    def _losses(self, batch: ReplayBufferSamples) -> tuple[Tensor, Tensor]:
        """Return each transition's loss and its TD error."""
        raise NotImplementedError


class PrioritizedDQN(Prioritizing, DQN):
    def _losses(self, batch: ReplayBufferSamples) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            next_q = self.q_net_target(batch.next_observations).max(dim=1).values
            target = batch.rewards + (1 - batch.dones) * self.gamma * next_q
        q = self.q_net(batch.observations).gather(1, batch.actions.long())[:, 0]
        return smooth_l1_loss(q, target, reduction="none"), q - target


class PrioritizedQRDQN(Prioritizing, QRDQN):
    def _losses(self, batch: ReplayBufferSamples) -> tuple[Tensor, Tensor]:
        """The TD error is that of the Q value, which is the quantiles' mean."""
        rows = torch.arange(len(batch.actions), device=self.device)
        with torch.no_grad():
            following = self.quantile_net_target(batch.next_observations)
            greedy = following[rows, :, following.mean(dim=1).argmax(dim=1)]
            target = batch.rewards[:, None] + (1 - batch.dones[:, None]) * self.gamma * greedy
        quantiles = self.quantile_net(batch.observations)[rows, :, batch.actions[:, 0].long()]
        levels = (torch.arange(self.n_quantiles, device=self.device)[:, None] + 0.5) / self.n_quantiles
        errors = target[:, None, :] - quantiles[:, :, None]
        huber = smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
        return ((levels - (errors < 0).float()).abs() * huber).sum(dim=1).mean(dim=1), (quantiles - target).mean(dim=1)


def with_priorities(model_class: type[BaseAlgorithm]) -> type[BaseAlgorithm]:
    """Return the subclass that learns from a `PriorityBuffer`.

    :param model_class: DQN or QRDQN, or its subclass on the engine, whose methods stay in front.
    """
    ours = PrioritizedQRDQN if issubclass(model_class, QRDQN) else PrioritizedDQN
    return ours if issubclass(ours, model_class) else type(ours.__name__, (model_class, ours), {})

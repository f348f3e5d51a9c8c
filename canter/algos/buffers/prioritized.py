"""Prioritised replay for DQN (Schaul et al., 2016), in its proportional form."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize


class _Priorities(ReplayBuffer):
    """The priorities lie in a square, beside each row's sum, so that a draw takes two vectorised searches."""

    def __init__(self, *args: Any, alpha: float = 0.6, beta0: float = 0.4, eps: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.alpha, self.beta0, self.eps, self.highest = alpha, beta0, eps, 1.0
        self.forget_priorities()

    def forget_priorities(self) -> None:
        side = math.isqrt(self.rewards.size) + 1
        self.priorities, self.row_sums = np.zeros((side, side)), np.zeros(side)
        self._set(np.arange(self.size() * self.n_envs), self.highest)

    def add(self, *args: Any, **kwargs: Any) -> None:
        """Add a step at the highest priority so far, so that it is soon sampled."""
        self._set(self.pos * self.n_envs + np.arange(self.n_envs), self.highest)
        super().add(*args, **kwargs)

    def draw(self, count: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
        """Draw transitions' numbers, with the importance weights (N * P(i))^-beta, divided by the batch's largest."""
        rows = _weighted_choice(self.row_sums[None], count)
        numbers = rows * len(self.row_sums) + _weighted_choice(self.priorities[rows], count)
        weights = self.priorities.flat[numbers] ** -beta
        return numbers, weights / weights.max()

    def prioritize(self, numbers: np.ndarray, errors: np.ndarray) -> None:
        # A diverged network is reported by its loss, and must not spoil the draw first.
        priorities = (np.nan_to_num(np.abs(errors), nan=0, posinf=0).astype(float) + self.eps) ** self.alpha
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
        rows = np.unique(numbers // len(self.row_sums))
        self.row_sums[rows] = self.priorities[rows].sum(axis=1)


class PrioritizedReplayBuffer(_Priorities):
    pass


class PrioritizedDictReplayBuffer(_Priorities, DictReplayBuffer):
    pass


def _weighted_choice(weights: np.ndarray, count: int) -> np.ndarray:
    """Draw a column for each of `count` rows. A column of weight 0 is never drawn."""
    totals = weights.cumsum(axis=1)
    return np.asarray((totals < (1 - np.random.random((count, 1))) * totals[:, -1:]).sum(axis=1))


class PrioritizedDQN(DQN):
    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        buffer, losses = self.replay_buffer, []
        assert isinstance(buffer, _Priorities)
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        beta = min(1 - (1 - buffer.beta0) * self._current_progress_remaining, 1)
        for _ in range(gradient_steps):
            numbers, weights = buffer.draw(batch_size, beta)
            batch = buffer.transitions(numbers, self._vec_normalize_env)
            with torch.no_grad():
                next_q = self.q_net_target(batch.next_observations).max(dim=1).values
                target = batch.rewards + (1 - batch.dones) * self.gamma * next_q
            q = self.q_net(batch.observations).gather(1, batch.actions.long())[:, 0]
            loss = (q.new_tensor(weights) * torch.nn.functional.smooth_l1_loss(q, target, reduction="none")).mean()
            self.policy.optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
            self.policy.optimizer.step()
            buffer.prioritize(numbers, (q - target).detach().cpu().numpy())
            losses.append(loss.item())
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", np.mean(losses))
        self.logger.record("train/prioritized_beta", beta)

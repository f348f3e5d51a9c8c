"""Hindsight replay for a policy whose step runs a whole skill."""

from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer

# In the `info` of a step that ran a skill: how many steps of the env that took, and the achieved goal after each.
PRIMITIVE_STEPS, ACHIEVED_GOALS = "primitive_steps", "achieved_goals"


class SkillHerBuffer(HerReplayBuffer):
    """A transition's reward is a discounted sum over its env steps, so relabelling recomputes the reward of each step.

    Its discount is gamma ** steps.
    """

    def __init__(self, *args: Any, commit_for: int, gamma: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gamma = gamma
        self.paths = np.zeros((*self.rewards.shape, commit_for, *self.obs_shape["achieved_goal"]), np.float32)
        self.path_lengths = np.ones(self.rewards.shape, np.int32)
        self._lengths: dict[str, np.ndarray] = {}  # of the real and the relabelled part of a batch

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
        # In a list, so that resume checkpoints leave the array out.
        self._goals = [super()._sample_goals(batch_indices, env_indices)]
        return self._goals[0]

    def _get_virtual_samples(self, batch_indices: np.ndarray, env_indices: np.ndarray, env: Any = None) -> Any:
        samples = super()._get_virtual_samples(batch_indices, env_indices, env)
        at = batch_indices, env_indices
        lengths = self._lengths["virtual"] = self.path_lengths[at]
        rows, times = np.nonzero(np.arange(self.paths.shape[2]) < lengths[:, None])
        assert self.env is not None
        pairs = self.paths[at][rows, times], self._goals[0][rows], self.infos[at][rows]
        (rewards,) = self.env.env_method("compute_reward", *pairs, indices=[0])
        totals = np.bincount(rows, np.ravel(rewards) * self.gamma**times, len(lengths)).astype(np.float32)[:, None]
        return samples._replace(rewards=self.to_torch(self._normalize_reward(totals, env)))

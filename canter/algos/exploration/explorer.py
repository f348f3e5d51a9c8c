"""Exploration that SB3 lacks, on either engine: a chain of explorers, each of which may change the actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from canter.algos.numpy_policy import in_env_units


class Explorer:
    precedes_action_noise = False  # whether it acts before the model's `action_noise` is added

    def act(self, model: OffPolicyAlgorithm, actions: np.ndarray) -> np.ndarray:
        """Return the actions to take instead. Both have a row for each env, in [-1, 1]."""
        raise NotImplementedError

    def after_step(self, model: OffPolicyAlgorithm, dones: np.ndarray) -> None:
        """Take note of a step, once it is in the replay buffer."""


class Exploring(OffPolicyAlgorithm):
    """It goes before an off-policy class, and runs `explorers` on each of its actions."""

    explorers: Sequence[Explorer] = ()

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        _, actions = super()._sample_action(learning_starts, None, n_envs)
        for explorer in self.explorers:
            if explorer.precedes_action_noise:
                actions = explorer.act(self, actions).clip(-1, 1).astype(np.float32)
        if action_noise is not None:
            actions = (actions + action_noise()).clip(-1, 1)
        for explorer in self.explorers:
            if not explorer.precedes_action_noise:
                actions = explorer.act(self, actions).clip(-1, 1).astype(np.float32)
        return in_env_units(self.action_space, actions), actions  # type: ignore[arg-type]

    def _store_transition(
        self, replay_buffer: Any, action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any
    ) -> None:
        super()._store_transition(replay_buffer, action, new_obs, reward, dones, infos)
        for explorer in self.explorers:
            explorer.after_step(self, dones)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "explorers"]

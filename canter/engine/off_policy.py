"""The engine's side of SB3's off-policy `learn` loop: a lean rollout, then a burst of updates."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise, VectorizedActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv

from canter.engine.burst import Metrics, Update, run_burst, stack_batches
from canter.engine.model import EngineModel

# Bounds the memory that the batches of one compiled call take.
MOST_UPDATES_PER_CALL = 64


class OffPolicyEngine(EngineModel, OffPolicyAlgorithm):
    """With `overlap`, a burst computes while the envs collect the next rollout, one burst behind."""

    action_space: spaces.Box
    _update: ClassVar[Update]

    def __init__(self, *args: Any, overlap: bool = False, **kwargs: Any) -> None:
        self.overlap = overlap
        self._unlogged: list[Metrics] = []
        super().__init__(*args, **kwargs)

    @abstractmethod
    def _design_and_rates(self, learning_rate: float) -> tuple[Hashable, Any]:
        """The update's first two arguments."""

    @abstractmethod
    def _copy_actor(self) -> Callable[[np.ndarray], np.ndarray]:
        """A NumPy function from rows of observations to actions in [-1, 1]."""

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: ActionNoise | None = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        # Callbacks read these variables by SB3's names for them.
        num_collected_steps = num_collected_episodes = 0
        callback.on_rollout_start()
        while should_collect_more_steps(train_freq, num_collected_steps, num_collected_episodes):
            actions, buffer_actions = self._sample_action(learning_starts, action_noise, env.num_envs)
            new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += env.num_envs
            num_collected_steps += 1
            callback.update_locals(locals())
            if not callback.on_step():
                return RolloutReturn(num_collected_steps * env.num_envs, num_collected_episodes, False)
            self._update_info_buffer(infos, dones)
            self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)  # type: ignore[arg-type]
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            for index in dones.nonzero()[0].tolist():
                num_collected_episodes += 1
                self._end_episode(index, action_noise, log_interval)
        callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * env.num_envs, num_collected_episodes, True)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        assert self.replay_buffer is not None
        capacity = self.gradient_steps if 0 < self.gradient_steps < MOST_UPDATES_PER_CALL else MOST_UPDATES_PER_CALL
        with self._updating():
            self._update_learning_rate([learner.optimizer for learner in self._torch_learners.values()])
            design, rates = self._design_and_rates(self.lr_schedule(self._current_progress_remaining))
            for first in range(0, gradient_steps, capacity):
                if first and self.between_bursts:
                    self.between_bursts()
                count = min(capacity, gradient_steps - first)
                samples = self.replay_buffer.sample(count * batch_size, env=self._vec_normalize_env)
                batches = stack_batches(samples, self.gamma, count, capacity)
                if self.overlap and first == 0:
                    self._finish_burst()
                self._learners, metrics = run_burst(
                    type(self)._update, design, rates, self._learners, batches, self._n_updates, count
                )
                self._n_updates += count
                self._unlogged.append(metrics)
        if not self.overlap:
            self._finish_burst()
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _finish_burst(self) -> None:
        """Wait for the updates under way, act with their result from now on, and log their losses."""
        self._act = self._copy_actor()
        for name in self._unlogged[0] if self._unlogged else ():
            total, count = sum(np.asarray(metrics[name]) for metrics in self._unlogged)  # type: ignore[misc]
            if count:
                self.logger.record(f"train/{name}", float(total / count))
        self._unlogged = []

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions in the env's units, and in [-1, 1] for the replay buffer."""
        low, high = self.action_space.low, self.action_space.high
        if self.num_timesteps < learning_starts:
            scaled = 2 * (np.array([self.action_space.sample() for _ in range(n_envs)]) - low) / (high - low) - 1
        else:
            rows = np.asarray(self._last_obs, np.float32).reshape(n_envs, -1)
            scaled = self._act(rows).reshape(n_envs, *low.shape)
        if action_noise is not None:
            scaled = np.clip(scaled + action_noise(), -1, 1)
        return low + 0.5 * (scaled + 1) * (high - low), scaled

    def _end_episode(self, env_index: int, action_noise: ActionNoise | None, log_interval: int | None) -> None:
        self._episode_num += 1
        if isinstance(action_noise, VectorizedActionNoise):
            action_noise.reset([env_index])
        elif action_noise is not None:
            action_noise.reset()
        if log_interval is not None and self._episode_num % log_interval == 0:
            self.dump_logs()

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        result = super()._setup_learn(*args, **kwargs)
        self._read_torch()
        self._finish_burst()
        return result

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "overlap", "_unlogged", "_act"]

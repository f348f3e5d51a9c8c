"""The off-policy adapter: a lean rollout, and then a burst of updates."""

import inspect
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise, VectorizedActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.alterations import is_from_a_library
from canter.algos.jax.adapter import Adapter, EngineState
from canter.algos.jax.off_policy_schedule import OffPolicySchedule
from canter.algos.jax.replay_sampler import ReplaySampler
from canter.algos.jax.stock_loop import StandIn, run_stock_loop
from canter.algos.jax.weight_sync import WeightSync
from canter.algos.numpy_policy import in_env_units, in_unit_range


class OffPolicyAdapter(Adapter, OffPolicyAlgorithm):
    engine: EngineState[ReplaySampler, OffPolicySchedule]
    train_freq: TrainFreq  # type: ignore[assignment]
    # Those of DQN and its kin.
    exploration_rate: float
    exploration_schedule: Any
    target_update_interval: int
    _n_calls: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.engine = EngineState(WeightSync(), ReplaySampler(self), OffPolicySchedule(self))
        super().__init__(*args, **kwargs)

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
        arguments = env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval
        if not self._can_act():
            return super().collect_rollouts(*arguments)
        if self.engine.has_callbacks:
            self._leave_training_mode()
            return run_stock_loop(super().collect_rollouts, StandIn(self, "policy"), *arguments)
        steps = episodes = 0
        callback.on_rollout_start()
        while should_collect_more_steps(train_freq, steps, episodes):
            if self.use_sde:
                self._renew_sde_matrices(self.engine.random, steps)
            actions, buffer_actions = self._sample_action(learning_starts, action_noise, env.num_envs)
            if steps == train_freq.frequency - 1:
                self.engine.schedule.start_early()
            new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += env.num_envs
            steps += 1
            if not callback.on_step():
                return RolloutReturn(steps * env.num_envs, episodes, continue_training=False)
            self._update_info_buffer(infos, dones)
            self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            for index in dones.nonzero()[0].tolist():
                episodes += 1
                self._episode_num += 1
                if isinstance(action_noise, VectorizedActionNoise):
                    action_noise.reset([index])
                elif action_noise is not None:
                    action_noise.reset()
                if log_interval is not None and self._episode_num % log_interval == 0:
                    self.dump_logs()
        callback.on_rollout_end()
        return RolloutReturn(steps * env.num_envs, episodes, continue_training=True)

    def train(self, gradient_steps: int, batch_size: int | None = None) -> None:
        batch_size = batch_size or inspect.signature(super().train).parameters["batch_size"].default
        if self._can_learn():
            self.engine.schedule.train(gradient_steps, batch_size)
        else:
            super().train(gradient_steps, batch_size)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the actions in the env's units, and as the replay buffer holds them."""
        if not self._can_act():
            return super()._sample_action(learning_starts, action_noise, n_envs)
        engine, weights, space = self.engine, self.engine.weights, self.action_space
        is_warming_up = self.num_timesteps < learning_starts and not (self.use_sde and self.use_sde_at_warmup)
        is_random = is_warming_up or (engine.algorithm.is_q_learning and np.random.rand() < self.exploration_rate)
        if is_random:
            actions = np.array([space.sample() for _ in range(n_envs)])
        else:
            self._leave_training_mode()
            actions = engine.algorithm.act(weights.acting_params, weights.acting_stats, self._last_obs, engine.random)
        if not isinstance(space, spaces.Box):
            return actions, actions
        actions = in_unit_range(space, actions) if is_random else actions.reshape(n_envs, *space.shape)
        if action_noise is not None:
            actions = (actions + self._draw_noise(action_noise, actions.shape)).clip(-1, 1)
        return in_env_units(space, actions), actions

    def _store_transition(
        self, replay_buffer: ReplayBuffer, buffer_action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any
    ) -> None:
        """Skip SB3's deep copy, which it needs only to put a terminal observation in. The plain buffers copy anyway."""
        is_plain = type(replay_buffer) in (ReplayBuffer, NStepReplayBuffer) and self._vec_normalize_env is None
        if self.engine.has_callbacks or not is_plain or True in dones.tolist():
            return super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        replay_buffer.add(self._last_obs, new_obs, buffer_action, reward, dones, infos)  # type: ignore[arg-type]
        self._last_original_obs, self._last_obs = self._last_obs, new_obs
        return None

    def _leave_training_mode(self) -> None:
        """Do so where SB3 does, or a callback's next call of a network could move its running statistics."""
        weights = self.engine.weights
        if weights.is_shared and weights.acting_stats:
            vars(self)["policy"].set_training_mode(False)

    def _draw_noise(self, noise: ActionNoise, shape: tuple[int, ...]) -> np.ndarray:
        if self.engine.has_callbacks or not self.engine.schedule.has_one_gaussian:
            return noise()
        base: Any = getattr(noise, "base_noise", noise)
        # The same numbers as from one call for each env.
        return np.asarray(base._mu + base._sigma * np.random.standard_normal(shape), base._dtype)

    def _on_step(self) -> None:
        """DQN and its kin update their target network and their exploration rate here."""
        if not self.algorithm_class.is_q_learning:
            return super()._on_step()
        is_due = (self._n_calls + 1) % max(self.target_update_interval // self.n_envs, 1) == 0
        if self.engine.fallback_reason or (is_due and not self._can_learn()):
            return super()._on_step()
        self._n_calls += 1
        if is_due:
            self.engine.schedule.update_targets()
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        return self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self.engine.schedule.start()
        result = super()._setup_learn(*args, **kwargs)
        self.engine.sampler.start(self.engine.weights.device)
        return result

    def _obstacle(self) -> str | None:
        # A burst's batches are all sampled first, and a buffer of the user's may have been given the networks.
        if self.engine.weights.is_shared and not is_from_a_library(type(self.replay_buffer)):
            return f"a {type(self.replay_buffer).__name__} beside a callback that takes the networks"
        return super()._obstacle()

    def _fall_back_for(self, reason: str | None) -> None:
        if reason and self.engine.schedule.pending:
            self.engine.schedule.finish()
        super()._fall_back_for(reason)

    def _act_on_torch_weights(self) -> None:
        """Overlap delays what is learned, but not what a callback writes."""
        schedule = self.engine.schedule
        if schedule.overlap and not schedule.was_written:
            schedule.was_written = self.engine.weights.has_torch_changed()
        if schedule.was_written or not schedule.overlap:
            self.engine.weights.act_on_torch()

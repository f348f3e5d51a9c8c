"""The engine's side of SB3's off-policy `learn` loop: a lean rollout, then a burst of updates."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, VectorizedActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.alterations import is_from_a_library
from canter.algos.jax.device_replay import DeviceReplay, fits_on
from canter.algos.jax.model import EngineModel
from canter.algos.jax.replay import Batch, Draw, can_gather, draw_from, gather_from, reaches_newest_step, sample_batches
from canter.algos.jax.stock_loop import StandIn, run_stock_loop
from canter.algos.numpy_policy import in_env_units, in_unit_range
from canter.engine.burst import MOST_UPDATES_PER_CALL, Table, Update, capacity_for, padded, read_tables, run_burst
from canter.engine.distributions import normal
from canter.engine.features import features


class OffPolicyEngine(EngineModel, OffPolicyAlgorithm):
    overlap = False  # a burst computes while the envs collect the next rollout, one burst behind
    replay_on_device = False
    _update: ClassVar[Update]
    _device_replay: DeviceReplay | None = None
    _unlogged: list[tuple[Table, int]]
    _early_draw: Draw | None = None  # for the coming burst, made before the env step that precedes it
    _has_started_early = False
    _was_written = False  # to the acting weights, by a callback, since the last burst
    _unsaved = (
        *(*EngineModel._unsaved, "overlap", "replay_on_device"),
        *("_device_replay", "_unlogged", "_early_draw", "_has_started_early", "_was_written"),
    )

    @abstractmethod
    def _rates(self, learning_rate: float) -> Any: ...

    @abstractmethod
    def _explore(self, rows: np.ndarray) -> np.ndarray:
        """An action for each row: in [-1, 1], or the number of a discrete one."""

    def _noise_shape(self, batch_size: int) -> tuple[int, ...] | None:
        """Of the standard normal numbers that one update needs."""
        return None

    def _update_number(self, index: int) -> int:
        """What the next update, the `index`th of this call of `train`, is told to time its delayed parts by."""
        return 0

    def _draw_sde_matrices(self, n_envs: int) -> None:
        raise NotImplementedError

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
        arguments = train_freq, replay_buffer, action_noise, learning_starts, log_interval
        if not self._can_act():
            return super().collect_rollouts(env, callback, *arguments)
        if self.has_callbacks:
            loop, policy = super().collect_rollouts.__func__, StandIn(self, "policy")  # type: ignore[attr-defined]
            rollout: RolloutReturn = run_stock_loop(loop, self, policy, env, callback, *arguments)
            return rollout
        num_collected_steps = num_collected_episodes = 0
        callback.on_rollout_start()
        while should_collect_more_steps(train_freq, num_collected_steps, num_collected_episodes):
            if self._is_due_new_sde_matrices(num_collected_steps):
                self._draw_sde_matrices(env.num_envs)
            actions, buffer_actions = self._sample_action(learning_starts, action_noise, env.num_envs)
            if num_collected_steps == train_freq.frequency - 1 and self._can_draw_early():
                self._draw_early(replay_buffer)
            new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += env.num_envs
            num_collected_steps += 1
            if not callback.on_step():
                return RolloutReturn(num_collected_steps * env.num_envs, num_collected_episodes, False)
            self._update_info_buffer(infos, dones)
            self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)  # type: ignore[arg-type]
            if self._device_replay:
                self._device_replay.new_steps += 1
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            for index in dones.nonzero()[0].tolist():
                num_collected_episodes += 1
                self._end_episode(index, action_noise, log_interval)
        callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * env.num_envs, num_collected_episodes, True)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if not self._can_learn():
            super().train(gradient_steps, batch_size)
            return
        if not self._has_started_early:
            self._start_updates(gradient_steps, batch_size)
        self._early_draw, self._has_started_early, self._was_written = None, False, False
        if not self.overlap:
            self._finish_burst()
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _lack(self) -> str | None:
        """A burst's batches are all sampled first, and a buffer of the user's may have been given the networks."""
        if self._torch_is_shared and not is_from_a_library(type(self.replay_buffer)):
            return f"a {type(self.replay_buffer).__name__} beside a callback that takes the networks"
        return super()._lack()

    def _fall_back_for(self, reason: str | None) -> None:
        if reason and self._unlogged:
            self._finish_burst()
        super()._fall_back_for(reason)

    def _act_on_torch_weights(self) -> None:
        """Overlap delays what is learned, but not what a callback writes."""
        if self.overlap and not self._was_written:
            learned = np.asarray(self._learners[self._acting_learner].flat)
            self._was_written = not np.array_equal(self._torch_learners[self._acting_learner].flat_weights(), learned)
        if self._was_written or not self.overlap:
            super()._act_on_torch_weights()

    def _can_draw_early(self) -> bool:
        """Whether the coming env step can change nothing about the burst after it but one step of the buffer."""
        is_watched = self.has_callbacks or self._torch_is_shared or self._vec_normalize_env
        if is_watched or self.overlap or self._device_replay or self.train_freq.unit.value != "step":  # type: ignore[union-attr]
            return False
        return self.num_timesteps + self.n_envs > self.learning_starts and can_gather(self.replay_buffer, None)  # type: ignore[arg-type]

    def _draw_early(self, buffer: ReplayBuffer) -> None:
        """Most bursts sample nothing of the step before them, and so can compute while the envs take it."""
        count = self.gradient_steps if self.gradient_steps >= 0 else self.train_freq.frequency * self.n_envs  # type: ignore[union-attr]
        if count != capacity_for(count, self.batch_size):
            return
        step = self.num_timesteps + self.n_envs
        self._early_draw = draw_from(buffer, None, self.gamma, (count, self.batch_size), ahead=1)
        if not (reaches_newest_step(buffer, self._early_draw) or (self.is_looked_at and self.is_looked_at(step))):
            self._update_current_progress_remaining(step, self._total_timesteps)
            self._start_updates(count, self.batch_size)
            self._has_started_early = True

    def _start_updates(self, gradient_steps: int, batch_size: int) -> None:
        # After an episode the count may differ each time.
        is_steady = self.train_freq.unit.value == "step"  # type: ignore[union-attr]
        capacity = capacity_for(gradient_steps if is_steady else MOST_UPDATES_PER_CALL, batch_size)
        with self._updating():
            rates = self._rates(self._next_learning_rate())
            for first in range(0, gradient_steps, capacity):
                count = min(capacity, gradient_steps - first)
                batches = self._sample(count, capacity, batch_size)
                if first:
                    self._between_calls()
                elif self.overlap:
                    self._finish_burst()
                self._learners, table = run_burst(
                    type(self)._update, self._design, rates, self._learners, batches, count, self._update_number(first)
                )
                self._n_updates += count
                self._unlogged.append((table, count))

    def _sample(self, count: int, capacity: int, batch_size: int) -> Batch:
        assert self.replay_buffer is not None
        normalizer = self._vec_normalize_env
        if self._early_draw:
            batches = gather_from(self.replay_buffer, self._early_draw)
        elif self._device_replay:
            batches = self._device_replay.sample(normalizer, self.gamma, count, capacity, batch_size)
        else:
            batches = padded(sample_batches(self.replay_buffer, normalizer, self.gamma, count, batch_size), capacity)
        shape = self._noise_shape(batch_size)
        return batches._replace(noise=padded([normal(count, *shape)], capacity)[0]) if shape else batches

    def _finish_burst(self) -> None:
        """Wait for the updates under way, act with their result from now on, and log their losses."""
        self._act_on_latest_weights()
        if self._unlogged:
            self._log(read_tables(self._unlogged))
        self._unlogged = []

    def _log(self, metrics: dict[str, np.ndarray]) -> None:
        for name, values in metrics.items():
            if len(values):
                self.logger.record(f"train/{name}", float(values.sum()) / len(values))

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions in the env's units, and as the replay buffer holds them."""
        if not self._can_act():
            return super()._sample_action(learning_starts, action_noise, n_envs)
        space = self.action_space
        if self.num_timesteps < learning_starts and not (self.use_sde and self.use_sde_at_warmup):
            actions = np.array([space.sample() for _ in range(n_envs)])
            if isinstance(space, spaces.Box):
                actions = in_unit_range(space, actions)
        else:
            actions = self._explore(features(self.observation_space, self._last_obs))
        if not isinstance(space, spaces.Box):
            return actions, actions
        actions = actions.reshape(n_envs, *space.shape)
        if action_noise is not None:
            actions = (actions + self._draw_noise(action_noise, actions.shape)).clip(-1, 1)
        return in_env_units(space, actions), actions

    def _draw_noise(self, noise: ActionNoise, shape: tuple[int, ...]) -> np.ndarray:
        base = getattr(noise, "base_noise", noise)
        if self.has_callbacks or type(base) is not NormalActionNoise:
            return noise()
        # The same numbers as from one call for each env.
        return np.asarray(base._mu + base._sigma * np.random.standard_normal(shape), base._dtype)

    def _end_episode(self, env_index: int, action_noise: ActionNoise | None, log_interval: int | None) -> None:
        self._episode_num += 1
        if isinstance(action_noise, VectorizedActionNoise):
            action_noise.reset([env_index])
        elif action_noise is not None:
            action_noise.reset()
        if log_interval is not None and self._episode_num % log_interval == 0:
            self.dump_logs()

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        buffer, self._device_replay, self._unlogged = self.replay_buffer, None, []
        result = super()._setup_learn(*args, **kwargs)
        self._early_draw, self._has_started_early = None, False
        can_copy = self.replay_on_device and buffer and can_gather(buffer, self._vec_normalize_env)
        if buffer and can_copy and fits_on(self.jax_device, buffer):  # or else each burst's batches cross the bus
            self._device_replay = DeviceReplay(buffer, self.jax_device)
        return result

"""`--teleop`: SB3's own `learn` in a second thread, fed by the teleoperation loop one episode at a time.

The main thread keeps the window and the env, as macOS and many simulators demand.
"""

import concurrent.futures
import contextlib
import sys
from pathlib import Path
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from canter.algos.numpy_policy import in_unit_range
from canter.common.errors import SettingError
from canter.common.files import expand_home
from canter.common.spaces import RawSpaces
from canter.common.threads import torch_threads
from canter.config.spec import RunSpec
from canter.datasets.recording import MANUAL_ACTION
from canter.runs.replay_buffer import truncate_unfinished_episodes
from canter.teleop.channel import Channel
from canter.teleop.driven_env import DrivenEnv
from canter.teleop.loop import TeleopLoop
from canter.teleop.takeover import TakeoverGuard
from canter.training.callback import TrainingCallback
from canter.training.evaluation.snapshots import Snapshots
from canter.training.hooks import Learn
from canter.training.signals import StopLearning
from canter.wrappers.base import Env, Reset, Step, Wrapper

# With Python's default, the window's thread would wait 5 ms after each call to NumPy, Pillow or SDL.
SECONDS_BETWEEN_THREAD_SWITCHES = 0.0002
EACH_EPISODE = TrainFreq(1, TrainFrequencyUnit.EPISODE)


class LearnerEnv(Wrapper):
    """The env as the learner sees it. Its steps and resets come from the main thread, through the channel."""

    guard: TakeoverGuard  # set once the model exists

    def __init__(self, env: Env, channel: Channel) -> None:
        super().__init__(env)
        self._channel, self._is_manual = channel, False
        self.observation: Any = None
        self.manual_action: Any = None

    def close(self) -> None:
        """Leave the real env open, since the main thread owns it."""

    def await_episode(self) -> None:
        if (start := self._channel.next_start()) is None:
            raise StopLearning
        self.observation, self._is_manual = start

    def reset(self, **kwargs: Any) -> Reset:
        return self.observation, {}

    def step(self, action: Any) -> Step:
        if not self._is_manual:
            self._channel.actions.put(action)
        if (transition := self._channel.next_transition()) is None:
            raise StopLearning
        step = self.guard.for_learner(transition.step, transition.paid_takeover_reward)
        self.observation, self.manual_action = step[0], transition.manual_action
        if self.manual_action is not None:
            step[4][MANUAL_ACTION] = self.manual_action
        return step


class Teleoperation(BaseCallback):
    """Runs the two threads. As a callback, it makes SB3 store a person's actions and update between episodes."""

    model: OffPolicyAlgorithm

    def __init__(self, spec: RunSpec, record_folder: Path | None, cleanup: contextlib.ExitStack) -> None:
        super().__init__()
        options = spec.hyperparams.get("replay_buffer_kwargs")
        if isinstance(options, dict) and not options.get("handle_timeout_termination", True):
            raise SettingError(
                "replay_buffer_kwargs",
                "--teleop needs handle_timeout_termination, or else a reset would let the agent avoid later penalties.",
            )
        self._channel = Channel()
        driven = DrivenEnv(spec)
        self.learner_env = LearnerEnv(cleanup.enter_context(driven.env), self._channel)
        key_map = expand_home(spec.key_map) if spec.key_map else None
        self.loop = TeleopLoop(driven, spec.env_id, key_map, record_folder, channel=self._channel)
        cleanup.callback(self.loop.close)

    def run(self, learn: Learn, training: TrainingCallback) -> None:
        """Call `learn` in a second thread, and run the window in this one until either stops."""
        assert isinstance(training.model, OffPolicyAlgorithm)
        model = self.model = training.model
        spec, stop = training.context.spec, training.stop
        self._snapshots = Snapshots(model, spec, RawSpaces.of(self.learner_env))
        self._move_updates_to_episode_ends()
        self.learner_env.guard = _guard_for(model)
        self._channel.steps_left = spec.n_timesteps - model.num_timesteps
        self.learner_env.observation = self.loop.start(training.seed)

        def learn_with_own_threads() -> None:
            with torch_threads(1 if spec.engine == "jax" else spec.num_threads or 1):
                learn()

        with contextlib.ExitStack() as cleanup:
            cleanup.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(SECONDS_BETWEEN_THREAD_SWITCHES)
            cleanup.callback(setattr, stop, "main_thread", "learns")
            stop.main_thread = "drives"
            learning = cleanup.enter_context(concurrent.futures.ThreadPoolExecutor(1)).submit(learn_with_own_threads)
            try:
                self.loop.run(lambda: learning.done() or stop.signal is not None)
            finally:
                if self.loop.was_quit:
                    training.is_called_off = True
                stop.main_thread = "waits"
                if not learning.done():
                    stop.start_grace()
                if isinstance(learning.exception(), StopLearning):
                    stop.is_updating = False
                    self._store_unread_episodes()
        learning.result()

    def _store_unread_episodes(self) -> None:
        """Put what the person drove into the replay buffer, so that the resume checkpoint has it."""
        buffer = self.model.replay_buffer
        assert buffer is not None
        while self._channel.has_unread_episodes:
            truncate_unfinished_episodes(buffer)
            self.model.collect_rollouts(self.training_env, self, EACH_EPISODE, buffer)

    def _move_updates_to_episode_ends(self) -> None:
        """Update only between episodes, but as often in all as `train_freq` and `gradient_steps` ask."""
        model = self.model
        count, unit = cast("TrainFreq", model.train_freq)
        self._updates_per_step = self._updates_per_episode = self._updates_owed = 0.0
        if model.gradient_steps < 0:
            self._updates_per_step = 1.0
        elif unit == TrainFrequencyUnit.STEP:
            self._updates_per_step = model.gradient_steps / count
        else:
            self._updates_per_episode = model.gradient_steps / count
        model.train_freq = EACH_EPISODE  # type: ignore[assignment]

    def _on_rollout_start(self) -> None:
        model = self.model
        self._first_step = model.num_timesteps
        self._channel.snapshot = self._snapshots.take()
        self.learner_env.await_episode()
        model._last_obs = self.training_env.reset()  # type: ignore[assignment]
        if normalizer := model.get_vec_normalize_env():
            model._last_original_obs = normalizer.get_original_obs()

    def _on_step(self) -> bool:
        """Put the person's action in place of the model's, before SB3 stores the step."""
        action, space = self.learner_env.manual_action, self.model.action_space
        if action is not None:
            action = self.training_env.get_attr("action_adapter")[0].to_policy(action)
            self.locals["actions"][0] = action
            self.locals["buffer_actions"][0] = in_unit_range(space, action) if isinstance(space, spaces.Box) else action
        if self.num_timesteps > self.model.learning_starts:
            self._updates_owed += self._updates_per_step
        return True

    def _on_rollout_end(self) -> None:
        due, self._updates_owed = divmod(self._updates_owed + self._updates_per_episode, 1)
        model = self.model
        model.gradient_steps = 0 if self._channel.is_closed else int(due)
        # The updates stand for those of the whole episode. At its end, a falling rate would be too low, or even 0.
        middle = (max(self._first_step, model.learning_starts) + model.num_timesteps) // 2
        model._update_current_progress_remaining(min(middle, model.num_timesteps - 1), model._total_timesteps)


def _guard_for(model: OffPolicyAlgorithm) -> TakeoverGuard:
    """A guard that knows the rewards in a resumed run's buffer, except final ones, which may be takeovers."""
    buffer, normalizer = model.replay_buffer, model.get_vec_normalize_env()
    assert buffer is not None
    normalizes_rewards = normalizer is not None and normalizer.norm_reward
    guard = TakeoverGuard(model.gamma, isinstance(buffer, HerReplayBuffer) or normalizes_rewards)
    rewards = buffer.rewards[: buffer.size()][buffer.dones[: buffer.size()] == 0]
    guard.note_rewards(rewards, np.zeros_like(rewards))
    return guard

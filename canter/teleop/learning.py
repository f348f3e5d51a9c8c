"""`--teleop`: SB3's own `learn` in a second thread, fed by the cockpit one episode at a time.

The main thread keeps the window and the env, as macOS and many simulators demand.
"""

import concurrent.futures
import contextlib
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from canter.algos.numpy_policy import in_unit_range
from canter.common.errors import SettingError
from canter.common.files import expanded
from canter.common.spaces import RawSpaces
from canter.common.threads import torch_threads
from canter.config.spec import RunSpec
from canter.datasets.recording import MANUAL_ACTION
from canter.runs.replay_buffer import end_open_episodes
from canter.teleop.cockpit import Cockpit
from canter.teleop.link import Link
from canter.teleop.takeover import TakeoverGuard
from canter.teleop.vehicle import Vehicle
from canter.training.evaluation.snapshots import Snapshots
from canter.training.signals import StopLearning, StopRequest
from canter.wrappers.base import Env, Reset, Step, Wrapper

# Python's usual 5 ms would be paid each time that the window's thread came back from NumPy, Pillow or SDL.
SECONDS_BETWEEN_THREAD_SWITCHES = 0.0002


class Relay(Wrapper):
    """The env as the learner sees it. A reset moves nothing: the cockpit says when and where an episode starts."""

    guard: TakeoverGuard  # once there is a model

    def __init__(self, env: Env, link: Link) -> None:
        super().__init__(env)
        self._link, self._is_manual = link, False
        self.observation: Any = None
        self.manual_action: Any = None

    def close(self) -> None:
        """The env is not the learner's."""

    def await_episode(self) -> None:
        if (start := self._link.next_start()) is None:
            raise StopLearning
        self.observation, self._is_manual = start

    def reset(self, **kwargs: Any) -> Reset:
        return self.observation, {}

    def step(self, action: Any) -> Step:
        if not self._is_manual:
            self._link.actions.put(action)
        if (transition := self._link.next_transition()) is None:
            raise StopLearning
        step = self.guard.for_learner(transition.step, transition.paid_takeover_reward)
        self.observation, self.manual_action = step[0], transition.manual_action
        if self.manual_action is not None:
            step[4][MANUAL_ACTION] = self.manual_action
        return step


class Teleoperation(BaseCallback):
    model: Any

    def __init__(self, spec: RunSpec, record_folder: Path | None, cleanup: contextlib.ExitStack) -> None:
        super().__init__()
        options = spec.hyperparams.get("replay_buffer_kwargs")
        if isinstance(options, dict) and not options.get("handle_timeout_termination", True):
            raise SettingError(
                "replay_buffer_kwargs",
                "--teleop needs handle_timeout_termination, or else a reset would spare the agent its further costs.",
            )
        self._link, vehicle = Link(), Vehicle(spec)
        self.relay = Relay(cleanup.enter_context(vehicle.env), self._link)
        key_map = expanded(spec.key_map) if spec.key_map else None
        self.cockpit = Cockpit(vehicle, spec.env_id, key_map, record_folder, link=self._link)
        cleanup.callback(self.cockpit.close)

    def run(self, learn: Callable[[], Any], model: Any, spec: RunSpec, seed: int, stop: StopRequest) -> None:
        """`spec` is the resolved one."""
        self._snapshots = Snapshots(model, spec, RawSpaces.of(self.relay))
        self._hold_updates_to_episode_ends(model)
        self.relay.guard = _guard_for(model)
        self._link.steps_left = spec.n_timesteps - model.num_timesteps
        self.relay.observation = self.cockpit.start(seed)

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
                self.cockpit.run(lambda: learning.done() or stop.signal is not None)
            finally:
                stop.main_thread = "waits"
                if not learning.done():
                    stop.start_grace()
                if isinstance(learning.exception(), StopLearning):
                    stop.is_updating = False
                    self._store_waiting_episodes(model)
        learning.result()

    def _store_waiting_episodes(self, model: Any) -> None:
        """What a person drove goes into the resume checkpoint, however learning was stopped."""
        while self._link.has_episodes_in_store:
            end_open_episodes(model.replay_buffer)
            model.collect_rollouts(model.env, self, model.train_freq, model.replay_buffer)

    def _hold_updates_to_episode_ends(self, model: Any) -> None:
        """As many in all as the settings ask for."""
        count, unit = model.train_freq
        self._updates_per_step = self._updates_per_episode = self._updates_owed = 0.0
        if model.gradient_steps < 0:
            self._updates_per_step = 1.0
        elif unit == TrainFrequencyUnit.STEP:
            self._updates_per_step = model.gradient_steps / count
        else:
            self._updates_per_episode = model.gradient_steps / count
        model.train_freq = TrainFreq(1, TrainFrequencyUnit.EPISODE)

    def _on_rollout_start(self) -> None:
        model = self.model
        self._link.snapshot = self._snapshots.take()
        self.relay.await_episode()
        model._last_obs = model.env.reset()
        if normalizer := model.get_vec_normalize_env():
            model._last_original_obs = normalizer.get_original_obs()

    def _on_step(self) -> bool:
        """It comes before SB3 stores the step."""
        action, space = self.relay.manual_action, self.model.action_space
        if action is not None:
            action = self.training_env.get_attr("action_adapter")[0].to_policy(action)
            self.locals["actions"][0] = action
            self.locals["buffer_actions"][0] = in_unit_range(space, action) if isinstance(space, spaces.Box) else action
        self._updates_owed += self._updates_per_step * (self.num_timesteps > self.model.learning_starts)
        return True

    def _on_rollout_end(self) -> None:
        due, self._updates_owed = divmod(self._updates_owed + self._updates_per_episode, 1)
        self.model.gradient_steps = 0 if self._link.is_closed else math.floor(due)


def _guard_for(model: Any) -> TakeoverGuard:
    """It starts from the steps that a resumed run has stored, but for their endings, which may be takeovers."""
    buffer, normalizer = model.replay_buffer, model.get_vec_normalize_env()
    guard = TakeoverGuard(
        model.gamma, isinstance(buffer, HerReplayBuffer) or bool(normalizer and normalizer.norm_reward)
    )
    rewards = buffer.rewards[: buffer.size()][buffer.dones[: buffer.size()] == 0]
    guard.see(rewards, np.zeros_like(rewards))
    return guard

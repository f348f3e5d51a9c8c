"""The teleoperation loop: it steps the env in real time, with the actions of a person, an agent or a learner."""

import contextlib
import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from canter.agent.agent import Agent
from canter.agent.rollout import masks_of
from canter.common.finite import check_finite
from canter.common.text import counted, show_score
from canter.common.threads import torch_threads
from canter.datasets.recording import EpisodeRecorder
from canter.runs.frames import Recorder
from canter.teleop.channel import Channel, Start, Transition
from canter.teleop.controls import Command, Controls
from canter.teleop.driven_env import DrivenEnv
from canter.teleop.key_map import read_key_map, takeover_reward_of
from canter.teleop.window import Dashboard, Window
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Step
from canter.wrappers.commands import executed_action

FRAME_SECONDS, POLL_SECONDS, HINT_SECONDS = 1 / 30, 0.002, 3.0
SECONDS_FOR_A_LAST_ACTION = 2.0  # a learner that has failed never sends it
# A teacher is a person whose steps go to the learner. A tester is an agent that acts deterministically.
Driver = Literal["person", "teacher", "tester", "learner"]
Images = tuple[np.ndarray | None, np.ndarray | None]  # the camera's frame and its reconstruction


class TeleopLoop:
    """Owns the window and steps the env. To wrappers, agents and the learner, each change of driver starts an episode.

    :param key_map: The user's key map file, or None for the shipped one.
    :param record_folder: The folder that the space bar records frames to.
    :param agent: A trained agent that the person can hand over to.
    :param channel: The way to the learner, with `train --teleop`.
    :param demonstrations: Where the space bar records the person's episodes.
    """

    def __init__(
        self,
        driven: DrivenEnv,
        env_id: str,
        key_map: Path | None,
        record_folder: Path | None,
        agent: Agent | None = None,
        channel: Channel | None = None,
        demonstrations: EpisodeRecorder | None = None,
    ) -> None:
        self.driven, self._env = driven, driven.env
        self._agent, self._channel, self._demonstrations = agent, channel, demonstrations
        keys = read_key_map(key_map, env_id, self._env.action_space)
        if channel:
            has_failure_reward = driven.handover.has_wrapper_attr("failure_reward")
            driven.handover.takeover_reward = takeover_reward_of(keys, env_id, has_failure_reward)
        self._window = Window(env_id, keys, self._env.action_space, driven.reconstruction_size)
        try:
            self._controls = Controls(keys, self._env.action_space)
            self.recorder = Recorder(record_folder) if record_folder else None
        except BaseException:
            self._window.close()
            raise
        self.is_manual, self.is_training = True, channel is not None
        self.is_recording = self.is_teaching = self.was_quit = self._wants_reset = False
        self.driver: Driver | None = None  # None while the env waits for one
        self._taught: list[Start | Transition] = []
        self._action: Any = None
        self._return, self._length = 0.0, 0
        self._hint, self._hinted = "", -HINT_SECONDS

    def start(self, seed: int | None) -> Any:
        """Reset the env, and return its first observation."""
        self._reset(in_place=False, seed=seed)
        return self._observation

    def run(self, is_over: Callable[[], bool] = lambda: False) -> None:
        next_step = next_image = time.monotonic()
        with torch_threads(1), contextlib.closing(self):
            while not (self.was_quit or is_over()):
                for command in self._controls.poll():
                    self._handle(command)
                if (now := time.monotonic()) >= next_step and not self.was_quit:
                    seconds = self._advance() * self.driven.seconds_per_step
                    next_step = max(next_step, now - seconds) + seconds  # catch up by one late step at most
                if now >= next_image:
                    self._window.show(self._dashboard())
                    next_image = now + FRAME_SECONDS
                time.sleep(min(max(next_step - time.monotonic(), POLL_SECONDS / 4), POLL_SECONDS))
            self._finish_takeover()

    def _finish_takeover(self) -> None:
        """If the person took over just before the end, the learner still takes the step that pays the penalty."""
        if self._channel and self.driver == "learner" and self.is_manual:
            deadline = time.monotonic() + SECONDS_FOR_A_LAST_ACTION
            while self._channel.actions.empty() and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
            self._step_for_learner(is_last=True)

    def close(self) -> None:
        self._window.close()
        self._end_demonstration()
        if self._channel and not self._channel.is_closed:
            self._send_taught_episode()
            self._channel.close()

    def _handle(self, command: Command) -> None:
        if command == "mode" and not (self._agent or self._channel):
            self._give_hint("There is no agent: name a run to let it drive.")
        elif command == "record" and not (self.recorder or self._demonstrations):
            self._give_hint("To record, start with --record-folder DIR for frames, or --record DIR for a dataset.")
        elif command in ("train", "buffer") and not self._channel:
            self._give_hint("Nothing is learning: that takes train --teleop.")
        elif command == "mode":
            self.is_manual = not self.is_manual
        elif command == "record":
            self.is_recording = not self.is_recording
        elif command == "train":
            self.is_training = not self.is_training
        elif command == "buffer":
            self.is_teaching = not self.is_teaching
        elif command == "reset":
            self._wants_reset = True
        else:
            self.was_quit = True

    def _wanted_driver(self) -> Driver | None:
        """Who should drive now. Until a busy learner is ready, a person goes on driving, or else the env waits."""
        if not self.is_manual:
            if not self.is_training and self._tester():
                return "tester"
            if self.is_training and self._learner_can_drive():
                return "learner"
            # Not as a teacher, whose episodes would keep the learner busy for ever.
            return "person" if self.driver in ("person", "teacher") else None
        return "teacher" if self.is_teaching and self._steps_left() > 0 else "person"

    def _steps_left(self) -> int:
        """What is left of the run's budget, after the taught steps that have not been sent yet."""
        return self._channel.steps_left - max(len(self._taught) - 1, 0) if self._channel else 0

    def _learner_can_drive(self) -> bool:
        return self.driver == "learner" or bool(self._channel and self._channel.learner_is_waiting)

    def _tester(self) -> Agent | None:
        return self._channel.snapshot if self._channel else self._agent

    def _advance(self) -> int:
        """Take one step, if the driver is ready. Return how many steps the bare env took."""
        handover, wanted = self.driven.handover, self._wanted_driver()
        before = handover.steps
        if self.driver == "learner":
            self._step_for_learner(is_last=wanted != "learner" or self._wants_reset)
            return handover.steps - before
        if wanted != self.driver or self._wants_reset:
            self._send_taught_episode()
            self._reset(in_place=not self._wants_reset)
            self._set_driver(wanted)
        if self.driver == "tester":
            self._step_unmonitored(self._testing.act(self._observation, action_masks=masks_of(self._env)()))
        elif self.driver in ("person", "teacher"):
            self._step_unmonitored(self._controls.action(self._seconds_of_last_step))
        return handover.steps - before

    def _set_driver(self, driver: Driver | None) -> None:
        self.driver = driver
        if driver == "tester":
            self._testing: Any = copy.copy(self._tester())
        elif driver == "teacher":
            self._taught = [Start(copy.deepcopy(self._observation), is_manual=True)]
        elif driver == "learner" and self._channel:
            self._channel.send(Start(self._observation, is_manual=False))

    def _step_for_learner(self, is_last: bool) -> None:
        """Take the learner's action. After a takeover it takes one more, so that its own action is penalised."""
        channel, handover = self._channel, self.driven.handover
        assert channel is not None
        if channel.actions.empty():
            return
        handover.is_taken_over, handover.must_truncate = self.is_manual, is_last or channel.steps_left <= 1
        step = self._step(channel.actions.get())
        channel.send(Transition(copy.deepcopy(step), paid_takeover_reward=handover.paid_takeover_reward))
        if step[2] or step[3]:
            self._reset(in_place=handover.must_truncate and not self._wants_reset)
            self.driver = "person" if self.is_manual else None

    def _step_unmonitored(self, action: Any) -> None:
        with monitor_of(self._env).logging_paused():
            step = self._step(action)
        step[4].pop("episode", None)
        if self.driver == "teacher":
            self._taught.append(copy.deepcopy(Transition(step, self._action)))
        if step[2] or step[3]:
            self._send_taught_episode()
            self._reset(in_place=False)
            self._set_driver(self.driver)

    def _step(self, action: Any) -> Step:
        check_finite("action", action)
        before, demonstrations = self.driven.handover.steps, self._active_demonstration()
        self._observation, reward, _, _, info = step = self._env.step(action)
        self._action = executed_action(action, info)
        if demonstrations:
            demonstrations.add(self._action, step)
        self._seconds_of_last_step = (self.driven.handover.steps - before) * self.driven.seconds_per_step
        self._return, self._length = self._return + float(reward), self._length + 1
        self._images: Images | None = None
        if self.is_recording and self.recorder and (frame := self._current_images()[0]) is not None:
            self.recorder.add(frame)
        return step

    def _active_demonstration(self) -> EpisodeRecorder | None:
        """The recorder of the person's episode, if this step belongs in it."""
        if not (self._demonstrations and self.is_recording and self.driver == "person"):
            self._end_demonstration()
            return None
        if not self._demonstrations.has_begun:
            self._demonstrations.begin(self._observation)
        return self._demonstrations

    def _end_demonstration(self) -> None:
        """Store the person's unfinished episode as truncated, so that it is not lost."""
        if self._demonstrations:
            self._demonstrations.end()

    def _reset(self, in_place: bool, seed: int | None = None) -> None:
        self._end_demonstration()
        self.driven.handover.stays_in_place = in_place
        self._observation, _ = self._env.reset(seed=seed)
        self._return, self._length = 0.0, 0
        self._wants_reset, self._images = False, None
        self._seconds_of_last_step = self.driven.seconds_per_step

    def _send_taught_episode(self) -> None:
        messages, self._taught = self._taught, []
        if self._channel and messages and isinstance(last := messages[-1], Transition):
            observation, reward, terminated, _, info = last.step
            for message in (*messages[:-1], last._replace(step=(observation, reward, terminated, True, info))):
                self._channel.send(message)

    def _current_images(self) -> Images:
        if self._images is None:
            camera = self.driven.camera()
            self._images = camera, self.driven.reconstruction(camera)
        return self._images

    def _give_hint(self, hint: str) -> None:
        self._hint, self._hinted = hint, time.monotonic()

    def _dashboard(self) -> Dashboard:
        channel = self._channel
        recorded = f"{self.recorder.count if self.recorder else 0:,} frames"
        if self._demonstrations:
            recorded = counted(self._demonstrations.episodes, "episode")
        keys = [
            ("m", "manual or autonomous", bool(self._agent or channel)),
            ("space", f"{'recording' if self.is_recording else 'record'} ({recorded})", self.is_recording),
        ]
        score = f"{self._length:,} steps, reward {show_score(self._return)}"
        mode = "training" if self.is_training else "testing"
        note = "" if self.is_manual else mode
        if channel:
            keys.append(("t", f"train or test: {mode}", True))
            keys.append(("b", f"learn from manual steps: {'on' if self.is_teaching else 'off'}", self.is_teaching))
            score += f"      {max(self._steps_left(), 0):,} steps of training left"
            if not self._learner_can_drive():
                is_awaited = not self.is_manual and self.driver != "tester"
                note = "the agent drives once it has learned" if is_awaited else "the agent is learning"
        keys += [("r", "reset", True), ("q, Esc", "save and quit" if channel else "quit", True)]
        note = self._hint if time.monotonic() - self._hinted < HINT_SECONDS else note
        # After a takeover the learner still has its last step, which pays the penalty.
        is_manual = (self.is_manual and self.driver != "learner") or self.driver in ("person", "teacher")
        action = self.driven.handover.action if self.driven.has_same_action_space else self._action
        return Dashboard(is_manual, note, *self._current_images(), action, keys, score)

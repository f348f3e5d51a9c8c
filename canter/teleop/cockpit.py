"""The loop of teleoperation: it steps the env in real time, with the actions of whoever has the wheel."""

import contextlib
import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from canter.agent.agent import Agent
from canter.agent.rollout import masks_of
from canter.common.finite import check_finite
from canter.common.text import counted
from canter.common.threads import torch_threads
from canter.datasets.recording import EpisodeRecorder
from canter.runs.frames import Recorder
from canter.teleop.controls import Command, Controls
from canter.teleop.key_map import read_key_map, takeover_reward_of
from canter.teleop.link import Link, Start, Transition
from canter.teleop.vehicle import Vehicle
from canter.teleop.window import Dashboard, Window
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Step
from canter.wrappers.commands import executed_action

SECONDS_BETWEEN_IMAGES, SECONDS_BETWEEN_LOOKS, SECONDS_OF_A_HINT = 1 / 30, 0.002, 3.0
# A teacher is a person whose steps go to the learner. A tester is an agent that acts deterministically.
Driver = Literal["person", "teacher", "tester", "learner"]


class Cockpit:
    """A stint is one driver's part of an episode. To wrappers, agents and learners, each is an episode."""

    def __init__(
        self,
        vehicle: Vehicle,
        env_id: str,
        key_map: Path | None,
        record_folder: Path | None,
        agent: Agent | None = None,
        link: Link | None = None,
        demonstrations: EpisodeRecorder | None = None,
    ) -> None:
        self._demonstrations = demonstrations
        self.vehicle, self._env, self._agent, self._link = vehicle, vehicle.env, agent, link
        keys = read_key_map(key_map, env_id, self._env.action_space)
        if link:
            vehicle.seat.takeover_reward = takeover_reward_of(
                keys, env_id, vehicle.seat.has_wrapper_attr("failure_reward")
            )
        self._window = Window(env_id, keys, self._env.action_space)
        self._window.reconstruction_proportions = vehicle.reconstruction_size
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._window.close)
            self._controls = Controls(keys, self._env.action_space)
            self.recorder = Recorder(record_folder) if record_folder else None
            cleanup.pop_all()
        self.is_manual, self.is_training = True, link is not None
        self.is_recording = self.is_teaching = self.was_quit = self._wants_reset = False
        self.driver: Driver | None = None  # None between stints
        self._lesson: list[Start | Transition] = []
        self._action: Any = None
        self._return, self._length = 0.0, 0
        self._hint, self._hinted = "", -SECONDS_OF_A_HINT

    def start(self, seed: int | None) -> Any:
        """The first observation."""
        self._reset(in_place=False, seed=seed)
        return self._observation

    def run(self, is_over: Callable[[], bool] = lambda: False) -> None:
        next_step = next_image = time.monotonic()
        with torch_threads(1), contextlib.closing(self):
            while not (self.was_quit or is_over()):
                for command in self._controls.poll():
                    self._obey(command)
                if (now := time.monotonic()) >= next_step and not self.was_quit:
                    seconds = self._advance() * self.vehicle.seconds_per_step
                    next_step = max(next_step, now - seconds) + seconds  # it makes up for one late step at most
                if now >= next_image:
                    self._window.show(self._dashboard())
                    next_image = now + SECONDS_BETWEEN_IMAGES
                time.sleep(min(max(next_step - time.monotonic(), SECONDS_BETWEEN_LOOKS / 4), SECONDS_BETWEEN_LOOKS))

    def close(self) -> None:
        self._window.close()
        self._end_demonstration()
        if self._link and not self._link.is_closed:
            self._hand_in_lesson()
            self._link.close()

    def _obey(self, command: Command) -> None:
        if command == "mode" and not (self._agent or self._link):
            self._give_hint("There is no agent: name a run to let it drive.")
        elif command == "record" and not (self.recorder or self._demonstrations):
            self._give_hint("To record, start with --record-folder DIR for frames, or --record DIR for a dataset.")
        elif command in ("train", "buffer") and not self._link:
            self._give_hint("Nothing is learning: that takes train --teleop.")
        else:
            self.is_manual ^= command == "mode"
            self.is_recording ^= command == "record"
            self.is_training ^= command == "train"
            self.is_teaching ^= command == "buffer"
            self._wants_reset |= command == "reset"
            self.was_quit |= command == "quit"

    def _wanted_driver(self) -> Driver | None:
        """Until a busy learner is ready, a person drives on, and else the env waits."""
        if not self.is_manual:
            if not self.is_training and self._tester():
                return "tester"
            if self.is_training and self._learner_can_drive():
                return "learner"
            # A teacher would keep the learner busy for ever.
            return "person" if self.driver in ("person", "teacher") else None
        return "teacher" if self.is_teaching else "person"

    def _learner_can_drive(self) -> bool:
        return self.driver == "learner" or bool(self._link and self._link.learner_is_waiting)

    def _tester(self) -> Agent | None:
        return self._link.snapshot if self._link else self._agent

    def _advance(self) -> int:
        """Returns how many steps the env took below its wrappers."""
        seat, wanted = self.vehicle.seat, self._wanted_driver()
        before = seat.steps
        if self.driver == "learner":
            self._step_for_learner(is_last=wanted != "learner" or self._wants_reset)
            return seat.steps - before
        if wanted != self.driver or self._wants_reset:
            self._hand_in_lesson()
            self._reset(in_place=not self._wants_reset)
            self._begin_stint(wanted)
        if self.driver == "tester":
            self._step_off_the_record(self._testing.act(self._observation, action_masks=masks_of(self._env)()))
        elif self.driver in ("person", "teacher"):
            self._step_off_the_record(self._controls.action(self._seconds_of_last_step))
        return seat.steps - before

    def _begin_stint(self, driver: Driver | None) -> None:
        self.driver = driver
        if driver == "tester":
            self._testing: Any = copy.copy(self._tester())
        elif driver == "teacher":
            self._lesson = [Start(copy.deepcopy(self._observation), is_manual=True)]
        elif driver == "learner" and self._link:
            self._link.send(Start(self._observation, is_manual=False))

    def _step_for_learner(self, is_last: bool) -> None:
        """Its last action is still its own, so that a takeover's penalty falls on what it did."""
        link, seat = self._link, self.vehicle.seat
        assert link is not None
        if link.actions.empty():
            return
        seat.is_taken_over, seat.is_cut_short = self.is_manual, is_last or link.steps_left <= 1
        step = self._step(link.actions.get())
        link.send(Transition(copy.deepcopy(step), paid_takeover_reward=seat.paid_takeover_reward))
        if step[2] or step[3]:
            self._reset(in_place=seat.is_cut_short and not self._wants_reset)
            self.driver = "person" if self.is_manual else None

    def _step_off_the_record(self, action: Any) -> None:
        with monitor_of(self._env).off_the_record():
            step = self._step(action)
        step[4].pop("episode", None)
        if self.driver == "teacher":
            self._lesson.append(copy.deepcopy(Transition(step, self._action)))
        if step[2] or step[3]:
            self._hand_in_lesson()
            self._reset(in_place=False)
            self._begin_stint(self.driver)

    def _step(self, action: Any) -> Step:
        check_finite("action", action)
        before, demonstrations = self.vehicle.seat.steps, self._demonstration_under_way()
        self._observation, reward, _, _, info = step = self._env.step(action)
        self._action = executed_action(action, info)
        if demonstrations:
            demonstrations.add(self._action, step)
        self._seconds_of_last_step = (self.vehicle.seat.steps - before) * self.vehicle.seconds_per_step
        self._return, self._length = self._return + float(reward), self._length + 1
        self._images: Any = None
        if self.is_recording and self.recorder and (frame := self._look()[0]) is not None:
            self.recorder.add(frame)
        return step

    def _demonstration_under_way(self) -> EpisodeRecorder | None:
        """A person's steps make one, while recording is on."""
        if not (self._demonstrations and self.is_recording and self.driver == "person"):
            self._end_demonstration()
            return None
        if not self._demonstrations.has_begun:
            self._demonstrations.begin(self._observation)
        return self._demonstrations

    def _end_demonstration(self) -> None:
        """As a truncated episode, since a person's work is not thrown away."""
        if self._demonstrations:
            self._demonstrations.end()

    def _reset(self, in_place: bool, seed: int | None = None) -> None:
        self._end_demonstration()
        self.vehicle.seat.stays_in_place = in_place
        self._observation, _ = self._env.reset(seed=seed)
        self._return, self._length, self._wants_reset, self._images = 0.0, 0, False, None
        self._seconds_of_last_step = self.vehicle.seconds_per_step

    def _hand_in_lesson(self) -> None:
        lesson, self._lesson = self._lesson, []
        if self._link and lesson and isinstance(last := lesson[-1], Transition):
            observation, reward, terminated, _, info = last.step
            for message in (*lesson[:-1], last._replace(step=(observation, reward, terminated, True, info))):
                self._link.send(message)

    def _look(self) -> tuple[Any, Any]:
        if self._images is None:
            camera = self.vehicle.camera()
            self._images = camera, self.vehicle.reconstruction(camera)
        return self._images[0], self._images[1]

    def _give_hint(self, hint: str) -> None:
        self._hint, self._hinted = hint, time.monotonic()

    def _dashboard(self) -> Dashboard:
        link, shown = self._link, self._demonstrations
        recorded = (
            counted(shown.episodes, "episode") if shown else f"{self.recorder.count if self.recorder else 0:,} frames"
        )
        keys = [
            ("m", "manual or autonomous", bool(self._agent or link)),
            ("space", f"{'recording' if self.is_recording else 'record'} ({recorded})", self.is_recording),
        ]
        score = f"{self._length:,} steps, reward {self._return:,.1f}"
        note = "" if self.is_manual else "training" if self.is_training else "testing"
        if link:
            keys.append(("t", f"train or test: {'training' if self.is_training else 'testing'}", True))
            keys.append(("b", f"learn from manual steps: {'on' if self.is_teaching else 'off'}", self.is_teaching))
            score += f"      {max(link.steps_left, 0):,} steps of training left"
            if not self._learner_can_drive():
                is_awaited = not self.is_manual and self.driver != "tester"
                note = "the agent drives once it has learned" if is_awaited else "the agent is learning"
        keys += [("r", "reset", True), ("q, Esc", "save and quit" if link else "quit", True)]
        note = self._hint if time.monotonic() - self._hinted < SECONDS_OF_A_HINT else note
        # After a takeover the learner still has its last step, which pays the penalty.
        is_manual = (self.is_manual and self.driver != "learner") or self.driver in ("person", "teacher")
        action = self.vehicle.seat.action if self.vehicle.keeps_units else self._action
        return Dashboard(is_manual, note, *self._look(), action, keys, score)

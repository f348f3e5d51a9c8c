"""Watches a model learn: evaluates it, saves it and keeps its run's record, each when it is due."""

import contextlib
import functools
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from canter.agent.evaluation import Evaluation
from canter.algos.weights import check_weights
from canter.common.errors import RunError
from canter.common.processes import saving
from canter.common.progress import ProgressDisplay
from canter.runs.checkpoint import save_checkpoint
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.replay_buffer import write_replay_buffer
from canter.runs.resume_checkpoint import making_room, save_resume_checkpoint
from canter.training.evaluation.evaluator import Evaluator
from canter.training.outputs import Outputs
from canter.training.refill import Refill
from canter.training.setup.assemble import RunContext
from canter.training.signals import StopLearning, StopRequest
from canter.vec_env.time_limits import evaluation_limit

SECONDS_BETWEEN_RECORDS = 15.0
# Resume checkpoints are this far apart, or further where that keeps them to this share of the time.
SECONDS_BETWEEN_RESUME_CHECKPOINTS, SHARE_OF_TIME = 120.0, 0.01


class TrainingCallback(CallbackList):
    """The one callback that SB3 sees. The user's run inside it."""

    def __init__(
        self, rig: RunContext, run: RunFolder, record: Record, outputs: Outputs, stop: StopRequest, refill: int = 0
    ) -> None:
        super().__init__(rig.callbacks)
        self.model, self.evaluator = rig.model, Evaluator(rig, run, record, stop.check)
        self.rig, self.run, self.record, self.outputs, self.stop = rig, run, record, outputs, stop
        silent = not (outputs.verbose or outputs.progress)
        self.progress = ProgressDisplay(rig.spec.n_timesteps, silent=silent, first_step=rig.model.num_timesteps)
        self.is_called_off = False
        self.refill = Refill(rig.model, refill)
        self._lacks_buffer = self._has_cut = False
        self._save_period = rig.spec.in_whole_steps(rig.spec.save_freq)
        self._saved_step = rig.model.num_timesteps  # a skill may pass over the very step that is due
        self._recorded = time.monotonic()
        self._started = outputs.watcher.clock() - record.seconds
        self._next_resume_checkpoint = self._last_step_of_an_episode = math.inf
        if not rig.teleop and getattr(rig.model, "train_freq", (0, None))[1] is TrainFrequencyUnit.EPISODE:
            # SB3 goes past the total to the end of an episode, which may never come.
            self._last_step_of_an_episode = rig.spec.n_timesteps + evaluation_limit(rig.eval_envs[0], 0)
        if rig.lender:
            rig.lender.between_episodes = self._evaluate_if_due

    def _on_rollout_start(self) -> None:
        """Here every step is stored and learned from, so nothing is half done."""
        self.stop.is_updating = False
        self.refill.restore_settings()
        logged = self.logger.name_to_value.values()
        if any(isinstance(value, float | np.floating) and not math.isfinite(value) for value in logged):
            check_weights(self.model)
        if self.stop.signal or self.model.num_timesteps >= self.rig.spec.n_timesteps:
            raise StopLearning
        if self.rig.teleop and not self.rig.teleop.cockpit.was_quit:
            self._evaluate_if_due()
        self._collect_evaluations()
        if time.monotonic() >= self._next_resume_checkpoint:
            self.save_resume_checkpoint()
        super()._on_rollout_start()

    def _on_rollout_end(self) -> None:
        super()._on_rollout_end()
        self.refill.hold_updates()
        self.stop.is_updating = True

    def _on_training_end(self) -> None:
        self.stop.is_updating = False
        self.refill.restore_settings()
        super()._on_training_end()

    def _on_step(self) -> bool:
        rig, step = self.rig, self.num_timesteps
        goes_on = super()._on_step()
        if self._saves_at(step):
            self._saved_step = step
            self.save_model(self.run.periodic_model(step))
        if not (rig.lender or rig.teleop):  # which wait for an episode's end
            self._evaluate_if_due()
        if time.monotonic() - self._recorded > SECONDS_BETWEEN_RECORDS:
            self.write_record()
        self.progress.advance_to(step)
        self.outputs.watcher.on_step()
        if not goes_on:
            raise StopLearning
        if step >= self._last_step_of_an_episode:
            self._end_endless_episode()
        if not rig.teleop:  # whose episodes end by themselves, and may be a person's work
            self.stop.check()
        return True

    def _end_endless_episode(self) -> None:
        if self.model._n_updates:
            raise StopLearning
        raise RunError(
            f"no update was made in {self.num_timesteps:,} steps, since train_freq waits for episodes to end. "
            "Count it in steps, or give them a time limit with --env-kwargs max_episode_steps:N."
        )

    def looks_at(self, step: int) -> bool:
        """Whether it reads the weights when that step comes, or may skip the update that follows."""
        return self.refill.transitions > 0 or self._saves_at(step) or self.evaluator.is_due_at(step)

    def _saves_at(self, step: int) -> bool:
        return self._save_period > 0 and step // self._save_period > self._saved_step // self._save_period

    def _evaluate_if_due(self) -> None:
        if self.evaluator.is_due_at(self.model.num_timesteps) and not self.stop.signal:
            self.evaluate()

    def evaluate(self) -> None:
        if result := self.evaluator.evaluate(self._seconds()):
            self._announce(result)

    @contextlib.contextmanager
    def evaluating_in_a_process(self) -> Iterator[None]:
        with self.evaluator.in_a_process():
            try:
                yield
            except StopLearning:
                self._wait_for_evaluations()
                raise
            self._wait_for_evaluations()

    def _wait_for_evaluations(self) -> None:
        """One of them may be the best."""
        self.stop.is_updating = False
        if not (self.stop.signal or self.is_called_off):
            with contextlib.suppress(StopLearning):
                self._collect_evaluations(waits=True)

    def _collect_evaluations(self, waits: bool = False) -> None:
        for result in self.evaluator.finished(waits):
            self._announce(result)

    def _announce(self, result: Evaluation) -> None:
        self.write_record()
        record = self.record
        cut = result.is_cut, record.best_score_cut
        self.progress.set_scores(result.mean_return, record.best_score or 0.0, record.held_out_loss, cut)
        if result.is_cut and not self._has_cut:
            self._has_cut = True
            self.outputs.say(
                "An evaluation's episode did not end, so its score is marked as cut. To give episodes a time limit, "
                "add --env-kwargs max_episode_steps:N. --eval-episodes 0 turns evaluation off."
            )
        if not self.outputs.watcher.on_evaluation(result):
            self.is_called_off = True
            raise StopLearning

    def save_resume_checkpoint(self) -> None:
        started = time.monotonic()
        if self.outputs.resumable:
            with saving():
                failure = save_resume_checkpoint(
                    self.run, self.model, self.rig.spec, self.rig.spaces, self.refill.transitions
                )
            if failure and not self._lacks_buffer:
                self.outputs.warn(
                    f"The resume checkpoint was saved without its replay buffer, which a resume would refill: {failure}"
                )
            self._lacks_buffer = failure is not None
            self.record.resume_step = self.model.num_timesteps
        self.write_record()
        self.outputs.watcher.on_resume_checkpoint()
        self.plan_resume_checkpoint(time.monotonic() - started)

    def plan_resume_checkpoint(self, seconds_taken: float = 0.0) -> None:
        usual = max(SECONDS_BETWEEN_RESUME_CHECKPOINTS, seconds_taken / SHARE_OF_TIME)
        self._next_resume_checkpoint = time.monotonic() + (self.record.reporting.resume_interval or usual)

    def save_model(self, path: Path) -> None:
        making_room(self.run, functools.partial(save_checkpoint, path, self.model, self.rig.spec, self.rig.spaces))

    def save_replay_buffer(self) -> None:
        if self.rig.spec.save_replay_buffer and (buffer := getattr(self.model, "replay_buffer", None)):
            with saving():
                write_replay_buffer(self.run.replay_buffer, buffer)

    def write_record(self) -> None:
        self._recorded = time.monotonic()
        self.record.step, self.record.seconds = self.model.num_timesteps, self._seconds()
        making_room(self.run, functools.partial(self.record.write, self.run.record))

    def _seconds(self) -> float:
        return round(self.outputs.watcher.clock() - self._started, 1)

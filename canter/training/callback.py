"""The callback that evaluates a model, saves it and keeps its run's record, each when it is due."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from canter.agent.evaluation import Evaluation
from canter.algos.weights import check_weights
from canter.common.errors import RunError
from canter.common.processes.hangs import saving
from canter.common.progress import ProgressDisplay
from canter.runs.checkpoint import write_checkpoint
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.replay_buffer import write_replay_buffer
from canter.runs.resume_checkpoint import write_freeing_space, write_resume_checkpoint
from canter.runs.zoo import side_files
from canter.training.context import RunContext
from canter.training.evaluation.evaluator import Evaluator
from canter.training.evaluation.shared_env import SharedEnv
from canter.training.metrics import MetricsLog
from canter.training.refill import Refill
from canter.training.saving import pack_checkpoint, pack_resume_checkpoint, resume_state
from canter.training.scores_note import ScoresNote
from canter.training.signals import StopLearning, StopRequest
from canter.vec_env.time_limits import evaluation_limit

SECONDS_BETWEEN_RECORDS = 15.0
# Resume checkpoints are this far apart, or further where that keeps saving them to this share of the time.
SECONDS_BETWEEN_RESUME_CHECKPOINTS, SHARE_OF_TIME = 120.0, 0.01


class TrainingCallback(CallbackList):
    """The one callback that SB3 sees. The user's callbacks run inside it.

    :param context: The run's model, envs and callbacks.
    :param run: The run's folder.
    :param record: Its run.json, which this keeps up to date.
    :param stop: Tells when a signal has asked the run to stop.
    :param refill: The transitions that the replay buffer must hold before the next update.
    """

    def __init__(self, context: RunContext, run: RunFolder, record: Record, stop: StopRequest, refill: int = 0) -> None:
        super().__init__(context.callbacks)
        spec, model, outputs = context.spec, context.model, context.outputs
        self.context, self.model, self.outputs = context, model, outputs
        self.run, self.record, self.stop = run, record, stop
        self.evaluator = Evaluator(context, run, record, stop.check)
        self.on_evaluation_due: Callable[[], None] = self.evaluate  # a feature may evaluate elsewhere
        silent = not (outputs.verbose or outputs.progress)
        self._scores = ScoresNote(model, record)
        self.progress = ProgressDisplay(spec.n_timesteps, None, silent, model.num_timesteps, note=self._scores)
        self.metrics = MetricsLog(context, run, record.reporting.log_interval)
        self.refill = Refill(model, refill)
        # A feature may bring in what other processes hold.
        self.before_record: list[Callable[[], None]] = []
        self.before_resume_checkpoint: list[Callable[[], None]] = []
        self.other_buffers: dict[int, str] = {}  # the saved replay buffers of further learners, by their rank
        self.is_called_off = False  # by a study's pruner or by a person, so that there are no final scores
        self._warned_of_buffer = self._warned_of_cut = False
        self._save_period = spec.round_to_n_envs(spec.save_freq)
        self._saved_step = model.num_timesteps  # the step counter may jump over the very step that is due
        self._recorded = time.monotonic()
        outputs.observer.warm_up(spec)
        self._started = outputs.observer.clock() - record.seconds
        self._next_resume_checkpoint = math.inf
        self._step_limit = math.inf
        counts_episodes = isinstance(model, OffPolicyAlgorithm) and model.train_freq[1] is TrainFrequencyUnit.EPISODE  # type: ignore[index]
        if counts_episodes and not context.has_external_episodes:
            # SB3 goes past the total to the end of an episode, which may never come.
            self._step_limit = spec.n_timesteps + evaluation_limit(context.eval_envs[0], 0)
        self._evaluates_at_any_step = not context.has_external_episodes
        if isinstance(context.only_env, SharedEnv):
            context.only_env.between_episodes, self._evaluates_at_any_step = self._evaluate_if_due, False

    @property
    def seed(self) -> int:
        """The training seed since the run's start or its latest resume."""
        return self.record.resumes[-1].seed if self.record.resumes else self.context.spec.seeds.train

    @property
    def seconds(self) -> float:
        """How long the run has trained, before any resume too."""
        return round(self.outputs.observer.clock() - self._started, 1)

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """Show the progress bar and write progress.csv."""
        with self.progress, self.metrics.writing():
            yield

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self.metrics.follow_logger()

    def _on_rollout_start(self) -> None:
        """Every step so far is stored and learned from, so this is the place to stop or to save a resume checkpoint."""
        self.stop.is_updating = False
        self.refill.restore_settings()
        logged = self.logger.name_to_value.values()
        if any(isinstance(value, float | np.floating) and not math.isfinite(value) for value in logged):
            check_weights(self.model)
        if self.stop.signal or self.model.num_timesteps >= self.context.spec.n_timesteps:
            raise StopLearning
        if self.context.has_external_episodes:
            self._evaluate_if_due()
        if time.monotonic() >= self._next_resume_checkpoint:
            self._write_resume_checkpoint()
        super()._on_rollout_start()

    def _on_step(self) -> bool:
        step = self.num_timesteps
        goes_on = super()._on_step()
        if self._saves_at(step):
            self._saved_step = step
            self._save_model(self.run.periodic_model(step))
        if self._evaluates_at_any_step:
            self._evaluate_if_due()
        if (now := time.monotonic()) - self._recorded > SECONDS_BETWEEN_RECORDS:
            self.write_record()
        self.metrics.on_step(step, now)
        self.progress.advance_to(step)
        self.outputs.observer.on_step()
        if not goes_on:
            raise StopLearning
        if step >= self._step_limit:
            self._end_endless_episode()
        if not self.context.has_external_episodes:
            self.stop.check()
        return True

    def _on_rollout_end(self) -> None:
        super()._on_rollout_end()
        self.metrics.follow_logger()
        self.refill.hold_updates()
        self.stop.is_updating = True

    def _on_training_end(self) -> None:
        self.stop.is_updating = False
        self.refill.restore_settings()
        super()._on_training_end()

    def _end_endless_episode(self) -> None:
        if self.model._n_updates:
            raise StopLearning
        raise RunError(
            f"no update was made in {self.num_timesteps:,} steps, since train_freq waits for episodes to end. "
            "Count it in steps, or give them a time limit with --env-kwargs max_episode_steps:N."
        )

    def reads_weights_at(self, step: int) -> bool:
        """Whether this reads the weights when that step comes, or may skip the update that follows."""
        return self.refill.transitions > 0 or self._saves_at(step) or self.evaluator.is_due_at(step)

    def _saves_at(self, step: int) -> bool:
        return self._save_period > 0 and step // self._save_period > self._saved_step // self._save_period

    def _evaluate_if_due(self) -> None:
        if (
            self.evaluator.is_due_at(self.model.num_timesteps)
            and not self.stop.signal
            and self.context.may_evaluate_now()
        ):
            self.on_evaluation_due()

    def evaluate(self) -> None:
        self.report_evaluation(self.evaluator.evaluate(self.seconds))

    def report_evaluation(self, result: Evaluation) -> None:
        """Show a result to the user and to the run's observer, which may call the run off."""
        self.write_record()
        self._scores.last_evaluation = result
        if result.is_cut and not self._warned_of_cut:
            self._warned_of_cut = True
            self.outputs.say(
                "An evaluation's episode did not end, so its score is marked as cut. To give episodes a time limit, "
                "add --env-kwargs max_episode_steps:N. --eval-episodes 0 turns evaluation off."
            )
        if not self.outputs.observer.on_evaluation(result):
            self.is_called_off = True
            raise StopLearning

    def save_final(self) -> None:
        """Save the final model and then the resume checkpoint, whose replay buffer may not fit the disk."""
        with saving():
            self.refill.restore_settings()
            self._save_model(self.run.final_model)
            write_freeing_space(self.run, lambda: side_files.write_normalizer(self.run, self.training_env))
            self.save_resume_checkpoint()

    def save_resume_checkpoint(self) -> None:
        """Save it before learning starts, or after it has ended."""
        self.metrics.add_last_row()
        self._write_resume_checkpoint()

    def _write_resume_checkpoint(self) -> None:
        started = time.monotonic()
        self.metrics.flush()  # first, since a resume takes the rows up to its step for granted
        if self.outputs.resumable:
            with saving():
                content = pack_resume_checkpoint(self.context)
                for gather in self.before_resume_checkpoint:
                    gather()
                state = resume_state(self.model, self.run, self.refill.transitions)
                state.unwritten_metrics, state.other_buffers = self.metrics.unwritten(), self.other_buffers
                failure = write_resume_checkpoint(self.run, content, state, getattr(self.model, "replay_buffer", None))
            if failure and not self._warned_of_buffer:
                self.outputs.warn(
                    f"The resume checkpoint was saved without its replay buffer, which a resume would refill: {failure}"
                )
            self._warned_of_buffer = failure is not None
            self.record.resume_step = self.model.num_timesteps
        self.write_record()
        self.outputs.observer.on_resume_checkpoint()
        self.plan_resume_checkpoint(time.monotonic() - started)

    def plan_resume_checkpoint(self, seconds_taken: float = 0.0) -> None:
        usual = max(SECONDS_BETWEEN_RESUME_CHECKPOINTS, seconds_taken / SHARE_OF_TIME)
        self._next_resume_checkpoint = time.monotonic() + (self.record.reporting.resume_interval or usual)

    def _save_model(self, path: Path) -> None:
        write_freeing_space(self.run, functools.partial(write_checkpoint, path, pack_checkpoint(self.context)))

    def save_replay_buffer(self) -> None:
        if self.context.spec.save_replay_buffer and (buffer := getattr(self.model, "replay_buffer", None)):
            with saving():
                write_replay_buffer(self.run.replay_buffer, buffer)

    def write_record(self) -> None:
        self.metrics.flush()
        for gather in self.before_record:
            gather()
        self._recorded = time.monotonic()
        self.record.step, self.record.seconds = self.model.num_timesteps, self.seconds
        write_freeing_space(self.run, functools.partial(self.record.write, self.run.record))

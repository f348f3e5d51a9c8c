"""Scores a model while it learns, and keeps its best version and its history."""

import contextlib
import statistics
from collections.abc import Callable
from typing import NamedTuple

from canter.agent.agent import Agent
from canter.agent.evaluation import Evaluation, evaluate_as_in_training
from canter.common.errors import DamagedFileError, DivergedError
from canter.common.reading import reading
from canter.common.threads import torch_threads
from canter.runs.checkpoint import CheckpointContent, read_checkpoint, write_checkpoint
from canter.runs.evaluations import Scores, read_evaluations, write_evaluations
from canter.runs.folder import RunFolder
from canter.runs.logs import Note, set_aside
from canter.runs.record import Record
from canter.runs.resume_checkpoint import write_freeing_space
from canter.training.ars_limit import longest_episode
from canter.training.context import RunContext
from canter.training.evaluation.shared_env import SharedEnv
from canter.training.evaluation.snapshots import Snapshots
from canter.training.saving import pack_checkpoint


class PendingEvaluation(NamedTuple):
    step: int
    seconds: float
    longest_episode: int  # that training has lately seen end
    checkpoint: CheckpointContent | None = None  # of that step, if the model goes on before the result is known


class Evaluator:
    """Plays a copy of the policy on one CPU thread, as `canter eval` does, so that the two agree to the last bit.

    `after_step` is called after each step of an evaluation, and may raise to abandon it.
    """

    def __init__(self, context: RunContext, run: RunFolder, record: Record, after_step: Callable[[], None]) -> None:
        self._context, self._run, self._record, self._after_step = context, run, record, after_step
        self.snapshots = Snapshots(context.model, context.spec, context.spaces)
        # After a kill, the history may be ahead of the resume checkpoint. Those scores were real, so they stay.
        try:
            self.history, self._is_log_damaged = read_evaluations(run.evaluations), False
        except DamagedFileError:
            self.history, self._is_log_damaged = {}, True
        self.is_on = context.is_evaluated and context.spec.eval_episodes > 0
        record.best_score = record.best_step = None
        if run.best_model.exists():
            best = read_checkpoint(run.best_model)
            with reading(run.best_model):
                self.history[best.step] = Scores.model_validate(best.notes["scores"])
            record.best_score, record.best_step = self.history[best.step].mean_return, best.step
            record.best_score_cut = bool(self.history[best.step].cut)
        self._last_step = max((step for step in self.history if step <= context.model.num_timesteps), default=0)

    def repair_log(self, note: Note) -> None:
        """Set a damaged evaluations.npz aside, and write what is known anew."""
        if self._is_log_damaged:
            note(set_aside(self._run.evaluations))
            if self.history:
                write_evaluations(self._run.evaluations, self.history)

    def is_due_at(self, step: int) -> bool:
        """Never at the last step, since the final evaluation waits for the last update."""
        spec = self._context.spec
        period = spec.round_to_n_envs(spec.eval_freq)
        return self.is_on and period > 0 and step // period > self._last_step // period and step < spec.n_timesteps

    def evaluate(self, seconds: float) -> Evaluation:
        """Score the model as it is now, on the same episodes each time. `seconds` is how long the run has trained."""
        pending = self.begin(seconds)
        result = self._play(self.snapshots.take(), self._context.spec.seeds.evaluation, pending.longest_episode)
        self.finish(pending, result)
        return result

    def begin(self, seconds: float) -> PendingEvaluation:
        """Mark the model's present step as evaluated."""
        model = self._context.model
        self._last_step = model.num_timesteps
        return PendingEvaluation(model.num_timesteps, seconds, longest_episode(model, self._context.spec))

    def finish(self, pending: PendingEvaluation, result: Evaluation) -> None:
        """Store and log a result. If it is the best so far, its checkpoint becomes the best model."""
        record, step = self._record, pending.step
        scores = Scores(
            returns=result.returns,
            lengths=result.lengths,
            successes=None if result.success_rate is None else result.successes,
            stuck=result.stuck,
            cut=result.cut if result.is_cut else None,
            seconds=pending.seconds,
        )
        if record.best_step is None or scores.merit > self.history[record.best_step].merit:
            content = pending.checkpoint or pack_checkpoint(self._context)
            write_freeing_space(
                self._run, lambda: write_checkpoint(self._run.best_model, content, scores=scores.model_dump())
            )
            record.best_score, record.best_step, record.best_score_cut = scores.mean_return, step, result.is_cut
            self.history[step] = scores
        elif step != record.best_step:  # a step that is passed twice keeps the best model's row
            self.history[step] = scores
        write_evaluations(self._run.evaluations, self.history)
        self._log(pending, result)

    def test_best_model(self) -> Evaluation:
        """Score the best model on episodes that had no part in choosing it."""
        best = read_checkpoint(self._run.best_model)
        with self.snapshots.of(best) as agent:  # built from the run's own spec, since the zip's was never vetted
            result = self._play(agent, self._context.spec.seeds.test, best.longest_episode)
        self._record.test_score, self._record.test_score_cut = result.mean_return, result.is_cut
        return result

    def test_final_model(self) -> Evaluation:
        """Score the model as it is now, on the episodes of `test_best_model`."""
        model, spec = self._context.model, self._context.spec
        return self._play(self.snapshots.take(), spec.seeds.test, longest_episode(model, spec))

    def _play(self, agent: Agent, seed: int, longest_seen: int) -> Evaluation:
        context, env = self._context, self._context.only_env
        try:
            with torch_threads(1), env.evaluating() if isinstance(env, SharedEnv) else contextlib.nullcontext():
                return evaluate_as_in_training(
                    agent, context.eval_envs, context.spec, seed, self._after_step, longest_seen
                )
        except DivergedError as error:
            error.args = (f"in the evaluation at step {context.model.num_timesteps:,}: {error}",)
            raise

    def _log(self, pending: PendingEvaluation, result: Evaluation) -> None:
        logger = self._context.model.logger
        logger.record("eval/seconds", pending.seconds)
        logger.record("eval/mean_reward", result.mean_return)
        logger.record("eval/mean_ep_length", statistics.mean(result.lengths))
        if result.success_rate is not None:
            logger.record("eval/success_rate", result.success_rate)
        if result.stuck:
            logger.record("eval/stuck_episodes", sum(result.stuck))
        if result.is_cut:
            logger.record("eval/cut_episodes", sum(result.cut))
        for add_figures in self._context.after_evaluation:
            add_figures(self._record)
        logger.record("time/total_timesteps", pending.step, exclude="tensorboard")
        logger.dump(pending.step)

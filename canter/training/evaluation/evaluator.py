"""Scores a model while it learns, and keeps its best version and its history."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from canter.a3c.evaluator_process import EvaluatorProcess
from canter.agent.agent import Agent
from canter.agent.evaluation import Evaluation, evaluate_as_in_training
from canter.algos.registry import find_algo
from canter.common.errors import DamagedFileError, DivergedError
from canter.common.reading import reading
from canter.common.threads import torch_threads
from canter.runs.checkpoint import Writer, pack_checkpoint, read_checkpoint
from canter.runs.evaluations import Scores, read_evaluations, write_evaluations
from canter.runs.folder import RunFolder
from canter.runs.logs import Note, set_aside
from canter.runs.record import Record
from canter.runs.resume_checkpoint import making_room
from canter.training.evaluation.snapshots import Snapshots
from canter.training.setup.assemble import RunContext
from canter.vec_env.time_limits import longest_episode


class _Ticket(NamedTuple):
    step: int
    seconds: float
    write: Writer | None  # the checkpoint of that step, if the model will have gone on


class Evaluator:
    """It plays a copy of the policy on one CPU thread, as `canter eval` does, so that the two agree to the last bit."""

    def __init__(self, rig: RunContext, run: RunFolder, record: Record, after_step: Callable[[], None]) -> None:
        self._rig, self._run, self._record, self._after_step = rig, run, record, after_step
        self._snapshots = Snapshots(rig.model, rig.spec, rig.spaces)
        # After a kill these may be ahead of the resume checkpoint. They were earned, so they stay.
        try:
            self.history, self._is_log_damaged = read_evaluations(run.evaluations), False
        except DamagedFileError:
            self.history, self._is_log_damaged = {}, True
        self.is_on = rig.is_evaluated and rig.spec.eval_episodes > 0
        record.best_score = record.best_step = None
        if run.best_model.exists():
            best = read_checkpoint(run.best_model)
            with reading(run.best_model):
                self.history[best.step] = Scores.model_validate(best.notes["scores"])
            record.best_score, record.best_step = self.history[best.step].mean_return, best.step
            record.best_score_cut = bool(self.history[best.step].cut)
        self._process: EvaluatorProcess[_Ticket] | None = None
        self._last_step = max((step for step in self.history if step <= rig.model.num_timesteps), default=0)

    def repair_log(self, note: Note) -> None:
        if self._is_log_damaged:
            note(set_aside(self._run.evaluations))
            if self.history:
                write_evaluations(self._run.evaluations, self.history)

    def is_due_at(self, step: int) -> bool:
        spec = self._rig.spec
        period = spec.in_whole_steps(spec.eval_freq)
        # The last evaluation waits for the last update.
        is_due = period > 0 and step // period > self._last_step // period and step < spec.n_timesteps
        return self.is_on and is_due and (self._process is None or self._process.has_room)

    @contextlib.contextmanager
    def in_a_process(self) -> Iterator[None]:
        """Meanwhile results come late, from `finished`. Those that are not collected are dropped."""
        with contextlib.closing(EvaluatorProcess[_Ticket](self._rig.spec)) as self._process:
            try:
                yield
            finally:
                self._process = None

    def evaluate(self, seconds: float) -> Evaluation | None:
        """Score the model as it is now, on the same episodes each time."""
        rig = self._rig
        step = self._last_step = rig.model.num_timesteps
        longest_seen = longest_episode(rig.model, rig.spec)
        if self._process:
            ticket = _Ticket(step, seconds, pack_checkpoint(rig.model, rig.spec, rig.spaces))
            self._process.add(self._snapshots.recipe(), longest_seen, ticket)
            return None
        result = self._play(self._snapshots.take(), rig.spec.seeds.evaluation, longest_seen)
        return self._keep(_Ticket(step, seconds, None), result)

    def finished(self, waits: bool = False) -> Iterator[Evaluation]:
        for ticket, result in self._process.results(self._after_step if waits else None) if self._process else ():
            yield self._keep(ticket, result)

    def _keep(self, ticket: _Ticket, result: Evaluation) -> Evaluation:
        rig, record, (step, seconds, write) = self._rig, self._record, ticket
        successes = None if result.success_rate is None else result.successes
        scores = Scores(
            returns=result.returns,
            lengths=result.lengths,
            successes=successes,
            stuck=result.stuck,
            cut=result.cut if result.is_cut else None,
            seconds=seconds,
        )
        if record.best_step is None or scores.merit > self.history[record.best_step].merit:
            write = write or pack_checkpoint(rig.model, rig.spec, rig.spaces)
            making_room(self._run, functools.partial(write, self._run.best_model, {"scores": scores.model_dump()}))
            record.best_score, record.best_step, record.best_score_cut = scores.mean_return, step, result.is_cut
            self.history[step] = scores
        elif step != record.best_step:  # a step that is passed twice keeps the best model's row
            self.history[step] = scores
        write_evaluations(self._run.evaluations, self.history)
        self._log(result, ticket)
        return result

    def test_best_model(self) -> Evaluation:
        """On episodes that had no part in choosing it."""
        best = read_checkpoint(self._run.best_model)
        with self._snapshots.of(best) as agent:  # by the run's own spec, which was vetted: the zip may be a stranger's
            result = self._play(agent, self._rig.spec.seeds.test, best.longest_episode)
        self._record.test_score, self._record.test_score_cut = result.mean_return, result.is_cut
        return result

    def _play(self, agent: Agent, seed: int, longest_seen: int) -> Evaluation:
        rig, spec = self._rig, self._rig.spec
        try:
            with torch_threads(1), rig.lender.lent() if rig.lender else contextlib.nullcontext():
                return evaluate_as_in_training(agent, rig.eval_envs, spec, seed, self._after_step, longest_seen)
        except DivergedError as error:
            error.args = (f"in the evaluation at step {rig.model.num_timesteps:,}: {error}",)
            raise

    def _log(self, result: Evaluation, ticket: _Ticket) -> None:
        logger, step = self._rig.model.logger, ticket.step
        logger.record("eval/seconds", ticket.seconds)
        logger.record("eval/mean_reward", result.mean_return)
        logger.record("eval/mean_ep_length", statistics.mean(result.lengths))
        if result.success_rate is not None:
            logger.record("eval/success_rate", result.success_rate)
        if result.stuck:
            logger.record("eval/stuck_episodes", sum(result.stuck))
        if result.is_cut:
            logger.record("eval/cut_episodes", sum(result.cut))
        if find_algo(self._rig.spec.algo).offline:
            self._record.held_out_loss = self._rig.model.log_held_out_loss()  # type: ignore[attr-defined]
        logger.record("time/total_timesteps", step, exclude="tensorboard")
        logger.dump(step)

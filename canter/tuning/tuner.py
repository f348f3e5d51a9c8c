"""Runs a study's trials on a pool, then its best few again on fresh seeds."""

import contextlib
import functools
import itertools
import statistics
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from canter.common.errors import CanterError
from canter.common.files import writing
from canter.common.text import counted
from canter.common.wording import worded
from canter.training.outputs import Outputs
from canter.training.pools.jobs import with_code_check
from canter.training.pools.names import as_text, folder_name, quoted
from canter.training.pools.pool import Answer, JobError, Pool, StoppedError
from canter.tuning.dispatch import NOT_COUNTED, Dispatcher, preset_trials
from canter.tuning.objectives import Objective, ObjectiveError
from canter.tuning.options import Search
from canter.tuning.sampling import is_flattered, make_pruner
from canter.tuning.study import Study
from canter.tuning.trial import SeedResult, run_trial

MAX_ERRORS_IN_A_ROW = 3
# User attributes of a study, about the finalists on fresh seeds. A score of None is a run that diverged.
FINAL_SCORE = "final score of trial {} on seed {}"
FINAL_IS_CUT = "a final score of trial {} is cut"
Finals = dict[int, list[float | None]]  # by trial number, the score on each fresh seed


@dataclass
class Tuner:
    study: Study
    search: Search
    seed: int  # of the sampler
    pool: Pool
    outputs: Outputs
    trust: bool  # in the run that the trials start from
    errors: list[JobError] = field(default_factory=list)
    _errors_in_a_row: int = 0

    def run_trials(self) -> None:
        search = self.search
        dispatcher = Dispatcher(self.study, search, self.seed)
        n_evaluations = self.study.definition.n_evaluations
        self.study.optuna.pruner = make_pruner(search.pruner, search.n_startup_trials, n_evaluations)

        def work(_: int) -> None:
            while not self.gave_up and (trial := dispatcher.take(self.pool.stopping)):
                try:
                    self._run(trial, dispatcher)
                except StoppedError:
                    dispatcher.requeue(trial)

        with dispatcher.heartbeat(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The reported value is ignored")  # a requeued trial reports again
            self.pool.each(work, range(self.pool.size))

    @property
    def gave_up(self) -> bool:
        return self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW

    def run_finals(self) -> Finals:
        """Train the best few trials and the preset again on fresh seeds, since the best of many is partly luck."""
        study, first_fresh = self.study.optuna, self.study.definition.n_seeds
        ranking = ranked(study.trials, self.study.definition.sign)
        best = ranking[: self.search.n_finalists]
        chosen = [*best, *preset_trials(ranking)] if best and len(ranking) > 1 else []
        finalists = {trial.number: trial for trial in chosen}
        seeds = range(first_fresh, first_fresh + self.search.n_final_seeds)
        pairs = itertools.product(finalists, seeds)
        due = [pair for pair in pairs if FINAL_SCORE.format(*pair) not in study.user_attrs]
        if due:
            numbers = ", ".join(map(str, finalists))
            self.outputs.say(f"Training the finalists ({numbers}) again on {counted(len(seeds), 'fresh seed')}.")

        def run(pair: tuple[int, int]) -> None:
            number, seed = pair
            try:
                score, _, is_cut = self._attempt(number, finalists[number].user_attrs["values"], seed)
                if is_cut:
                    study.set_user_attr(FINAL_IS_CUT.format(number), True)
            except JobError as error:
                self._show(f"Trial {number} on a fresh seed", error)
                if error.kind != "diverged":
                    return
                score = None
            study.set_user_attr(FINAL_SCORE.format(*pair), score)

        self.pool.each(run, due)
        stored = study.user_attrs
        return {number: [stored.get(FINAL_SCORE.format(number, seed)) for seed in seeds] for number in finalists}

    def _run(self, trial: optuna.Trial, dispatcher: Dispatcher) -> None:
        definition, values = self.study.definition, trial.user_attrs["values"]
        title = f"Trial {trial.number}{'' if values else ' (the preset)'}"

        def goes_on(report: tuple[int, float]) -> bool:
            count, value = report
            trial.report(value, count)
            return not (values and count < definition.n_evaluations and trial.should_prune())

        try:
            attempts = [self._attempt(trial.number, values, 0, goes_on)]
            if attempts[0].score is not None:
                attempts += [self._attempt(trial.number, values, index) for index in range(1, definition.n_seeds)]
        except JobError as error:
            # The preset was not sampled, so a mistake in it is the user's, and in every trial.
            if isinstance(error, ObjectiveError) or (error.kind == "invalid" and not values):
                dispatcher.requeue(trial)
                raise CanterError(error.message) from None
            dispatcher.finish(trial, error.kind, error=error.message)
            self._show(title, error)
            return
        self._errors_in_a_row = 0
        scores = [attempt.score for attempt in attempts if attempt.score is not None]
        score = statistics.fmean(scores) if scores else None
        is_cut = any(attempt.is_cut for attempt in attempts)
        notes: dict[str, Any] = {"scores": scores, "spec": attempts[0].spec.model_dump(), "is_cut": is_cut}
        dispatcher.finish(trial, "complete" if scores else "pruned", score, **notes)
        shown = ", ".join(
            f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {as_text(value)}"
            for name, value in values.items()
        )
        result = "pruned" if score is None else f"{definition.objective} {shown_score(score, is_cut)}"
        self.outputs.say(f"{title}: {result}{f'  ({shown})' if shown else ''}")

    def _attempt(self, number: int, values: dict[str, Any], seed_index: int, answer: Answer = bool) -> SeedResult:
        definition = self.study.definition
        try:
            spec = definition.trial_spec(values, seed_index)
        except CanterError as error:
            raise JobError("invalid", str(error)) from None
        logging: dict[str, Any] = {"tensorboard_log": self.outputs.tensorboard_log, "command": self.outputs.command}
        name = f"trial_{number}" + (f"_seed_{spec.seed}" if seed_index else "")
        logging["tensorboard_name"] = f"{folder_name(self.study.name, quoted(self.study.name), ())}/{name}"
        job = functools.partial(
            run_trial,
            spec=spec,
            objective=Objective(definition.objective, definition.direction),
            trust=self.trust,
            python_config=self.outputs.python_config,
            **logging,
        )
        with self._folder(name) as folder:
            return self.pool.call(
                with_code_check(job, definition.code or {}, self.outputs.python_config), folder, answer
            )

    @contextlib.contextmanager
    def _folder(self, name: str) -> Iterator[Path | None]:
        """The run folder to keep, if any. It is renamed once the run is over, and never replaces an earlier one."""
        keep_in = self.search.optimization_log_path
        if keep_in is None:
            yield None
            return
        with writing(keep_in):
            keep_in.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".running-", dir=keep_in) as parent:
            yield Path(parent, name)
            names = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(2)))
            Path(parent, name).rename(next(keep_in / each for each in names if not (keep_in / each).exists()))

    def _show(self, title: str, error: JobError) -> None:
        if error.kind in NOT_COUNTED:
            self.errors.append(error)
            self._errors_in_a_row += 1
        verb = {"diverged": "diverged", "invalid": "has settings that do not work"}.get(error.kind, "failed")
        shown = worded(error.message) if error.kind == "invalid" else error.message
        print(f"{title} {verb}: {shown}", file=sys.stderr, flush=True)


def ranked(trials: list[FrozenTrial], sign: int) -> list[FrozenTrial]:
    """The complete trials, best first. `sign` is that of the study's direction."""
    complete = (trial for trial in trials if trial.state == TrialState.COMPLETE)
    return sorted(complete, key=lambda trial: (is_flattered(trial, sign), -sign * trial.values[0]))


def shown_score(score: float, is_cut: bool) -> str:
    return f"{score:,.6g} (cut)" if is_cut else f"{score:,.6g}"

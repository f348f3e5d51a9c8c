"""Scores the runs that `canter report` found, and the baselines of any comparison, on a pool of workers."""

import contextlib
import functools
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from canter.benchmarking.jobs import score_baseline, score_run
from canter.benchmarking.results import UNSCORED, Comparison, Result, formatted, marked, without_repeats
from canter.benchmarking.scoring import BASELINES, Score, ScoreCache, digest, keys_of_models, with_code
from canter.benchmarking.suite import Model
from canter.common.errors import CanterError
from canter.common.text import counted
from canter.common.wording import worded
from canter.runs.curves import read_clock
from canter.runs.record import Record
from canter.runs.summary import Summary
from canter.training.pools.jobs import with_code_check
from canter.training.pools.pool import JobError, Pool, T


def score_found(comparison: Comparison, pool: Pool, cache: ScoreCache, gym_packages: list[str], trust: bool) -> None:
    """Score every finished run and the baselines. Nothing is written into the runs' folders."""
    results, episodes = comparison.results, comparison.episodes
    job = functools.partial(score_run, episodes=episodes, gym_packages=gym_packages, trust=trust)

    def do(result: Result) -> None:
        assert result.run is not None
        scores: dict[Model, Score] = {}
        is_new = False
        with recording_failure(result):
            for model, key in keys_of_models(result.run, episodes, result.code).items():
                try:
                    is_new |= not (stored := cache.get(key, comparison.measure))
                    scores[model] = stored or pool.call(functools.partial(job, model=model), result.run.path)
                    cache.put(key, scores[model])
                except JobError as error:
                    if model == comparison.model:
                        raise
                    cause = error.message.splitlines()[-1]
                    comparison.notes.append(f"The {model} model of {result.run.path} has no score: {cause}")
            if not scores:
                raise CanterError(f"{result.run.path} has no model that can be scored.")
            result.take_scores(scores, comparison.model)
            if (line := score_line(result, comparison)) and is_new:
                print(line, flush=True)

    pool.each(do, [result for result in results if result.run and result.status == "finished"])
    results.sort(key=lambda result: (result.rank, result.task, result.method, result.seed or 0))
    comparison.results = without_repeats(results, comparison.notes)
    score_baselines(comparison, pool, cache)


def call_for(result: Result, pool: Pool, job: Callable[..., T], folder: Path | None = None, **arguments: Any) -> T:
    """Run a job with the result's `spec` and `python_config`, on a worker that has the result's code."""
    arguments = {"spec": result.spec, "python_config": result.python_config} | arguments
    return pool.call(with_code_check(functools.partial(job, **arguments), result.code, result.python_config), folder)


def score_line(result: Result, comparison: Comparison) -> str:
    """The result's score, to print. Raises CanterError if the env does not give the comparison's measure."""
    if not (score := result.score):
        return f"{title_of(result)}: it has no {comparison.model} model"
    return f"{title_of(result)}: {marked(formatted(score.of(comparison.measure)), score.is_cut)}"


def fill_in(result: Result, summary: Summary) -> None:
    """Copy a run's status, steps and seconds from its folder into the result."""
    result.run, result.status, result.steps = summary.run, summary.status, summary.steps
    if summary.run.zoo is None:
        record = Record.read(summary.run.record)
        result.seconds, result.processor, result.error = record.seconds, record.processor, record.error or ""
        result.canter, result.versions = record.versions.get("canter"), record.versions
        threads = f", {counted(record.spec.num_threads, 'thread')}" if record.spec.num_threads else ""
        result.computing = f"{record.engine} on {record.spec.device}{threads}"
        result.status = "diverged" if record.diverged else result.status
    else:
        with contextlib.suppress(CanterError):
            clock = read_clock(summary.run)
            result.seconds = round(float(clock.values[-1]), 1) if clock else None


@contextlib.contextmanager
def recording_failure(*results: Result) -> Iterator[None]:
    """Mark the results as failed or diverged, and say so, in place of raising a job's or a setting's error."""
    try:
        yield
    except (JobError, CanterError) as error:
        kind = error.kind if isinstance(error, JobError) else None
        for result in results:
            lacks_something = kind == "invalid" and result.status == "finished"  # such as --trust, or its env
            result.status = UNSCORED if lacks_something else "diverged" if kind == "diverged" else "failed"
            result.score = result.final = result.best = None
            result.error = error.message if isinstance(error, JobError) else str(error)
            say_failure(result)


def say_failure(result: Result) -> None:
    shown = result.error if "\n" in result.error else worded(result.error)  # a traceback stays as it is
    print(f"{title_of(result)} {result.status}: {shown}", file=sys.stderr, flush=True)


def score_baselines(comparison: Comparison, pool: Pool, cache: ScoreCache) -> None:
    by_task = {task: [run for run in comparison.results if run.task == task] for task in comparison.tasks}
    episodes, measure = comparison.episodes, comparison.measure

    def do(pair: tuple[str, str]) -> None:
        task, policy = pair
        runs = by_task[task]
        if scores := [run.score.of(measure) for run in runs if run.score and run.is_heuristic and run.algo == policy]:
            comparison.baselines.setdefault(task, {})[policy] = statistics.fmean(scores)  # it is a method too
            return
        # Every run's code includes its env's, so a score that is stored for any of them holds.
        keys = [with_code(digest(run.env, run.scored_with, policy, episodes), run.code) for run in runs]
        score = next(filter(None, (cache.get(key, measure) for key in reversed(keys))), None)
        try:
            if not score and (usable := [pair for pair in zip(keys, runs, strict=True) if pair[1].spec]):
                key, run = usable[-1]
                cache.put(key, score := call_for(run, pool, score_baseline, policy=policy, episodes=episodes))
            if score:
                comparison.baselines.setdefault(task, {})[policy] = score.of(measure)
            if score and score.is_cut:
                comparison.cut_baselines.add((task, policy))
        except (JobError, CanterError) as error:
            comparison.notes.append(f"The '{policy}' baseline failed on {task}: {error.args[-1].splitlines()[-1]}")

    pool.each(do, [(task, policy) for task in by_task for policy in BASELINES])


def title_of(result: Result) -> str:
    return f"{result.method} on {result.task}, seed {result.seed}"

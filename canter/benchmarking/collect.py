"""Scores the runs that `canter report` found, and the baselines of any comparison, on a pool of workers."""

import contextlib
import functools
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from canter.benchmarking.results import Comparison, Result, formatted, marked, name_methods, name_tasks, without_repeats
from canter.benchmarking.scoring import BASELINES, ScoreCache, digest, key_of_run, score_baseline, score_run, with_code
from canter.common.errors import CanterError
from canter.common.wording import worded
from canter.runs.curves import read_clock
from canter.runs.record import Record
from canter.runs.summary import Summary
from canter.training.pools.jobs import with_code_check
from canter.training.pools.pool import JobError, Pool, T


def score_found(comparison: Comparison, pool: Pool, cache: ScoreCache, gym_packages: list[str], trust: bool) -> None:
    """Score every finished run and the baselines. Nothing is written into the runs' folders."""
    results, episodes = comparison.results, comparison.episodes
    name_tasks(results)
    name_methods(results)
    job = functools.partial(score_run, episodes=episodes, gym_packages=gym_packages, trust=trust)

    def do(result: Result) -> None:
        assert result.run is not None
        with recording_failure(result):
            key = key_of_run(result.run, episodes, result.code)
            result.score = cache.get(key, comparison.measure) or pool.call(job, result.run.path)
            cache.put(key, result.score)
            announce(result, comparison)

    pool.each(do, [result for result in results if result.run and result.status == "finished"])
    results.sort(key=lambda result: (result.rank, result.task, result.method, result.seed or 0))
    comparison.results = without_repeats(results, comparison.notes)
    score_baselines(comparison, pool, cache)


def call_for(result: Result, pool: Pool, job: Callable[..., T], folder: Path | None = None, **arguments: Any) -> T:
    """Run a job with the result's `spec` and `python_config`, on a worker that has the result's code."""
    arguments = {"spec": result.spec, "python_config": result.python_config} | arguments
    return pool.call(with_code_check(functools.partial(job, **arguments), result.code, result.python_config), folder)


def announce(result: Result, comparison: Comparison) -> None:
    assert result.score is not None
    score = marked(formatted(result.score.of(comparison.measure)), result.score.is_cut)
    print(f"{_title(result)}: {score}", flush=True)


def fill_in(result: Result, summary: Summary) -> None:
    """Copy a run's status, steps and seconds from its folder into the result."""
    result.run, result.status, result.steps = summary.run, summary.status, summary.steps
    if summary.run.zoo is None:
        record = Record.read(summary.run.record)
        result.seconds, result.processor, result.error = record.seconds, record.processor, record.error or ""
        result.canter = record.versions.get("canter")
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
        has_diverged = isinstance(error, JobError) and error.kind == "diverged"
        for result in results:
            result.status, result.score = "diverged" if has_diverged else "failed", None
            result.error = error.message if isinstance(error, JobError) else str(error)
            shown = result.error if "\n" in result.error else worded(result.error)  # a traceback stays as it is
            print(f"{_title(result)} {result.status}: {shown}", file=sys.stderr, flush=True)


def score_baselines(comparison: Comparison, pool: Pool, cache: ScoreCache) -> None:
    examples = {result.task: result for result in comparison.results if result.spec}
    episodes, measure = comparison.episodes, comparison.measure

    def do(pair: tuple[str, str]) -> None:
        task, policy = pair
        if scores := [run.score.of(measure) for run in comparison.runs(policy, task) if run.score and run.is_heuristic]:
            comparison.baselines.setdefault(task, {})[policy] = statistics.fmean(scores)  # it is a method too
            return
        result = examples[task]
        key = with_code(digest(result.env, result.scored_with, policy, episodes), result.code)
        try:
            score = cache.get(key, measure) or call_for(result, pool, score_baseline, policy=policy, episodes=episodes)
            cache.put(key, score)
            comparison.baselines.setdefault(task, {})[policy] = score.of(measure)
            if score.is_cut:
                comparison.cut_baselines.add((task, policy))
        except (JobError, CanterError) as error:
            comparison.notes.append(f"The '{policy}' baseline failed on {task}: {error.args[-1].splitlines()[-1]}")

    pool.each(do, [(task, policy) for task in examples for policy in BASELINES])


def _title(result: Result) -> str:
    return f"{result.method} on {result.task}, seed {result.seed}"

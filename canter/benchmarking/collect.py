"""Scores the runs that a report found, and the baselines of any comparison."""

import contextlib
import functools
import statistics
import sys
from collections.abc import Iterator

from canter.benchmarking.results import CUT, Comparison, Result, name_methods, name_tasks, without_repeats
from canter.benchmarking.scoring import (
    BASELINES,
    ScoreBook,
    digest,
    key_of_run,
    score_baseline,
    score_run,
    with_code,
)
from canter.common.errors import CanterError
from canter.runs.curves import read_clock
from canter.runs.record import Record
from canter.runs.summary import Summary
from canter.training.pools.jobs import checking_code
from canter.training.pools.pool import JobError, Pool


def score_found(
    comparison: Comparison, pool: Pool, book: ScoreBook, gym_packages: list[str], trust: bool
) -> Comparison:
    """Nothing is written into the runs."""
    results, episodes = comparison.results, comparison.episodes
    name_tasks(results)
    name_methods(results)
    job = functools.partial(score_run, episodes=episodes, gym_packages=gym_packages, trust=trust)

    def do(result: Result) -> None:
        assert result.run is not None
        with recording_failure(result):
            key = with_code(key_of_run(result.run, episodes), result.code)
            result.score = book.get(key, comparison.measure) or pool.call(job, result.run.path)
            book.put(key, result.score)
            announce(result, comparison)

    pool.each(do, [result for result in results if result.run and result.status == "finished"])
    results.sort(key=lambda result: (result.rank, result.task, result.method, result.seed or 0))
    comparison.results = without_repeats(results, comparison.notes)
    return with_baselines(comparison, pool, book)


def announce(result: Result, comparison: Comparison) -> None:
    assert result.score is not None
    score = result.score.of(comparison.measure)
    print(f"{_title(result)}: {score:,.{1 if abs(score) >= 10 else 3}f}{CUT * result.score.is_cut}", flush=True)


def fill_in(result: Result, summary: Summary) -> None:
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
    try:
        yield
    except (JobError, CanterError) as error:
        has_diverged = isinstance(error, JobError) and error.kind == "diverged"
        for result in results:
            result.status, result.score = "diverged" if has_diverged else "failed", None
            result.error = error.message if isinstance(error, JobError) else str(error)
            print(f"{_title(result)} {result.status}: {result.error}", file=sys.stderr, flush=True)


def with_baselines(comparison: Comparison, pool: Pool, book: ScoreBook) -> Comparison:
    examples = {result.task: result for result in comparison.results if result.spec}

    def do(pair: tuple[str, str]) -> None:
        (task, policy), result = pair, examples[pair[0]]
        assert result.spec is not None
        if scores := [
            run.score.of(comparison.measure) for run in comparison.runs(policy, task) if run.score and run.is_heuristic
        ]:
            comparison.baselines.setdefault(task, {})[policy] = statistics.fmean(scores)  # it is a method too
            return
        key = with_code(digest(result.env, result.scored_with, policy, comparison.episodes), result.code)
        job = functools.partial(
            score_baseline,
            spec=result.spec,
            python_config=result.python_config,
            policy=policy,
            episodes=comparison.episodes,
        )
        checked = checking_code(job, result.code, result.python_config)
        try:
            book.put(key, score := book.get(key, comparison.measure) or pool.call(checked))
            comparison.baselines.setdefault(task, {})[policy] = score.of(comparison.measure)
            if score.is_cut:
                comparison.cut_baselines.add((task, policy))
        except (JobError, CanterError) as error:
            comparison.notes.append(f"The '{policy}' baseline failed on {task}: {error.args[-1].splitlines()[-1]}")

    pool.each(do, [(task, policy) for task in examples for policy in BASELINES])
    return comparison


def _title(result: Result) -> str:
    return f"{result.method} on {result.task}, seed {result.seed}"

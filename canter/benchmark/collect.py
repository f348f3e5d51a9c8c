"""Gathers a comparison: by training a suite's cells, or from the runs that a folder holds."""

import contextlib
import functools
import sys
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

from canter.benchmark.results import Comparison, Result, name_methods, name_tasks, without_repeats
from canter.benchmark.scoring import (
    BASELINES,
    Score,
    ScoreBook,
    digest,
    key_of_run,
    score_baseline,
    score_run,
    train_and_score,
)
from canter.benchmark.suite import Cell
from canter.errors import CanterError
from canter.launch.pool import JobError, Pool
from canter.runs.curves import read_clock
from canter.runs.folder import RunFolder, env_name
from canter.runs.record import Record
from canter.runs.summary import Summary, summarize

# Of RL Zoo's args.yml, those that matter to the result.
ZOO_FLAGS = ("n_timesteps", "trained_agent", "env_kwargs")


def train_cells(cells: Sequence[Cell], pool: Pool, folder: Path, episodes: int, command: str) -> Comparison:
    """What is done is skipped, and what was interrupted is resumed."""
    book = ScoreBook(folder / "scores.json")
    results = [Result.of(cell.spec, method=cell.method, python_config=cell.python_config) for cell in cells]
    name_tasks(results)

    def do(result: Result) -> None:
        assert result.spec is not None
        # Changed settings get a folder of their own, so an old run never passes for a new one.
        name = f"{env_name(result.env)}_seed{result.seed}_{digest(result.algo, result.settings)[:8]}"
        path = folder / "runs" / urllib.parse.quote(result.method, safe=" ").replace(".", "%2E") / name
        job = functools.partial(
            train_and_score, spec=result.spec, python_config=result.python_config, episodes=episodes, command=command
        )
        with _recording_failure(result):
            try:
                result.score = _stored_score(path, book, episodes) or pool.call(job, path)
            finally:
                if run := RunFolder.find(path):
                    _fill_in(result, summarize(run))
            assert result.run is not None
            book.put(key_of_run(result.run, episodes), result.score)
            print(f"{_title(result)}: {result.score.mean:,.1f}", flush=True)

    pool.each(do, results)
    return _with_baselines(Comparison(results, episodes), pool, book)


def gather_runs(
    summaries: Sequence[Summary], pool: Pool, folder: Path, episodes: int, gym_packages: list[str], trust: bool
) -> Comparison:
    """Nothing is written into the runs."""
    book, results, notes = ScoreBook(folder / "scores.json"), [], list[str]()
    for summary in summaries:
        results.append(result := _describe(summary, gym_packages, trust))
        _fill_in(result, summary)
    name_tasks(results)
    name_methods(results)
    job = functools.partial(score_run, episodes=episodes, gym_packages=gym_packages, trust=trust)

    def do(result: Result) -> None:
        assert result.run is not None
        with _recording_failure(result):
            key = key_of_run(result.run, episodes)
            result.score = book.get(key) or pool.call(job, result.run.path)
            book.put(key, result.score)
            print(f"{_title(result)}: {result.score.mean:,.1f}", flush=True)

    pool.each(do, [result for result in results if result.status == "finished"])
    results.sort(key=lambda result: (result.task, result.method, result.seed or 0))
    return _with_baselines(Comparison(without_repeats(results, notes), episodes, notes=notes), pool, book)


def _stored_score(path: Path, book: ScoreBook, episodes: int) -> Score | None:
    run = RunFolder.find(path)
    if run is None:
        return None
    record = Record.read(run.record)
    if record.diverged:  # trying until it works would flatter the method
        raise JobError("diverged", record.error or "")
    return book.get(key_of_run(run, episodes)) if record.status == "finished" else None


def _describe(summary: Summary, gym_packages: list[str], trust: bool) -> Result:
    from canter.runs.search import open_checkpoint

    run, zoo, spec = summary.run, summary.run.zoo, None
    with contextlib.suppress(CanterError):  # scoring will say why. Only a spec that was vetted makes an env.
        spec = open_checkpoint(run.path, None, gym_packages, trust).spec
    if zoo is None:
        result = Result.of(Record.read(run.record).spec)
        result.spec = spec
        return result
    given = {name: zoo.args[name] for name in ZOO_FLAGS if zoo.args.get(name) not in (None, "", -1)}
    seed = zoo.args["seed"] if isinstance(zoo.args.get("seed"), int) else None
    env = spec.env_id if spec else zoo.env
    return Result(zoo.algo, env, seed, zoo.config | given, zoo.env_kwargs, spec, method=f"{zoo.algo}, RL Zoo")


def _fill_in(result: Result, summary: Summary) -> None:
    result.run, result.status, result.steps = summary.run, summary.status, summary.steps
    if summary.run.zoo is None:
        record = Record.read(summary.run.record)
        result.seconds, result.error = record.seconds, record.error or ""
        result.status = "diverged" if record.diverged else result.status
    else:
        with contextlib.suppress(CanterError):
            clock = read_clock(summary.run)
            result.seconds = round(float(clock.values[-1]), 1) if clock else None


@contextlib.contextmanager
def _recording_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except (JobError, CanterError) as error:
        has_diverged = isinstance(error, JobError) and error.kind == "diverged"
        result.status, result.score = "diverged" if has_diverged else "failed", None
        result.error = error.message if isinstance(error, JobError) else str(error)
        print(f"{_title(result)} {result.status}: {result.error}", file=sys.stderr, flush=True)


def _with_baselines(comparison: Comparison, pool: Pool, book: ScoreBook) -> Comparison:
    examples = {result.task: result for result in comparison.results if result.spec}

    def do(pair: tuple[str, str]) -> None:
        (task, policy), result = pair, examples[pair[0]]
        assert result.spec is not None
        key = digest(result.env, result.scored_with, policy, comparison.episodes)
        job = functools.partial(
            score_baseline,
            spec=result.spec,
            python_config=result.python_config,
            policy=policy,
            episodes=comparison.episodes,
        )
        try:
            book.put(key, score := book.get(key) or pool.call(job))
        except JobError as error:
            comparison.notes.append(f"The '{policy}' baseline failed on {task}: {error.message.splitlines()[-1]}")
        else:
            comparison.baselines.setdefault(task, {})[policy] = score.mean

    pool.each(do, [(task, policy) for task in examples for policy in BASELINES])
    return comparison


def _title(result: Result) -> str:
    return f"{result.method} on {result.task}, seed {result.seed}"

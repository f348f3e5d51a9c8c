"""Finds the runs to plot, groups them as `canter report` does, and reads their curves. None of their code is run."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from canter.benchmarking.found import add_named, code_setting, result_of_zoo_run
from canter.benchmarking.layout import is_benchmark
from canter.benchmarking.manifest import Row
from canter.benchmarking.plotting.averages import Trace
from canter.benchmarking.results import Comparison, Result, without_repeats
from canter.common.errors import CanterError
from canter.runs.curves import Curve, read_episodes, read_mean_returns, read_terms
from canter.runs.metrics import read_metrics
from canter.runs.metrics_plot import is_noisy
from canter.runs.plot import trailing_mean
from canter.runs.record import Record
from canter.runs.summary import Summary, find_runs

TRAINING, EVALUATION = "Training return", "Evaluation return"
POINTS_KEPT = 400  # of each curve, so that a thousand runs fit in memory
Traces = dict[str, Trace]  # a run's curves, by what they show


def find_results(folders: Sequence[Path], notes: list[str]) -> list[Result]:
    """A result for each seed of each method on each task. What is left out is named in `notes`."""
    found: dict[Path, Summary] = {}
    comparison = Comparison([], episodes=0, notes=notes)
    by_folder = {folder: find_runs(folder, notes.append) for folder in folders}
    for summaries in by_folder.values():
        found |= {summary.run.path.resolve(): summary for summary in summaries}
    readable = {path: result for path, summary in found.items() if (result := _described(summary, notes))}
    summaries = [found[path] for path in readable]
    add_named(comparison, summaries, folders, lambda summary: readable[summary.run.path.resolve()], _add_from_ledger)
    for folder, runs in by_folder.items():
        if not runs and not (any(not each.run for each in comparison.results) and is_benchmark(folder)):
            raise CanterError(f"there are no readable runs in {folder}.")
    # Of two runs with one seed, the one that got further stays, and then the newer.
    ranked = sorted(comparison.results, key=lambda each: (each.status != "finished", -(each.steps or 0)))
    return sorted(without_repeats(ranked, notes), key=lambda each: (each.rank, each.task, each.method, each.seed or 0))


def _described(summary: Summary, notes: list[str]) -> Result | None:
    run = summary.run
    try:
        if run.zoo:
            result = result_of_zoo_run(run.zoo, None)
        else:
            record = Record.read(run.record)
            result = Result.of(record.spec)
            result.settings |= code_setting([code or {} for code in record.codes])
    except CanterError as error:
        notes.append(f"Skipping a run: {error}")
        return None
    result.run, result.status, result.steps = run, summary.status, summary.steps
    return result


def _add_from_ledger(comparison: Comparison, row: Row) -> None:
    """A benchmark's run that came from a ledger has no folder, but may have its evaluations."""
    if row.figures and row.figures.curve and row.measure == "return":
        row.figures.fill_in(result := row.as_result(), comparison.model)
        comparison.results.append(result)


def returns_of(result: Result, with_terms: bool, notes: list[str]) -> Traces:
    """The training and evaluation returns, and each reward term. A damaged file costs only its own curves."""
    if (run := result.run) is None:
        assert result.kept_curve is not None
        return {EVALUATION: _trace(result, Curve(result.kept_curve[0], result.kept_curve[2]), is_smoothed=False)}
    read = functools.partial(_or_nothing, notes=notes)
    episodes = read(lambda: {TRAINING: read_episodes(run)})
    terms = read(
        lambda: {f"{name}, per episode": curve for name, curve in read_terms(run).items()} if with_terms else {}
    )
    curves = episodes | read(lambda: {EVALUATION: read_mean_returns(run)}) | terms
    return {name: _trace(result, curve, is_smoothed=name != EVALUATION) for name, curve in curves.items()}


def metrics_of(result: Result, notes: list[str]) -> Traces:
    run = result.run
    curves = _or_nothing(lambda: read_metrics(run.path) if run else {}, notes)
    return {key: _trace(result, curve, is_noisy(curve.values)) for key, curve in curves.items()}


def _or_nothing(read: Callable[[], Mapping[str, Curve | None]], notes: list[str]) -> dict[str, Curve]:
    try:
        return {name: curve for name, curve in read().items() if curve}
    except CanterError as error:
        notes.append(f"Skipping a curve: {error}")
        return {}


def _trace(result: Result, curve: Curve, is_smoothed: bool) -> Trace:
    order = np.argsort(curve.steps, kind="stable")
    steps, values = curve.steps[order].astype(float), np.where(np.isfinite(curve.values), curve.values, np.nan)[order]
    is_number = np.isfinite(values)
    if is_smoothed and is_number.any():
        values[is_number] = trailing_mean(values[is_number])
    (kept,) = np.nonzero(np.diff(steps, append=np.inf))  # of several values at one step, the last
    if is_smoothed:  # envs that step together end their episodes together, and all of those count
        sizes = np.diff(kept, prepend=-1)
        values[kept] = np.add.reduceat(values, kept - sizes + 1) / sizes
    if len(kept) > POINTS_KEPT:
        kept = kept[np.linspace(0, len(kept) - 1, POINTS_KEPT).round().astype(int)]
    is_cut = curve.is_cut is not None and bool(curve.is_cut.any())
    return Trace(steps[kept], values[kept], result.status == "finished", is_smoothed, is_cut, not is_number.all())

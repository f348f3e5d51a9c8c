"""A report's tables, as text, and the warnings that go with them."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from canter.benchmarking import statistics
from canter.benchmarking.analysis import AGGREGATES, Analysis
from canter.benchmarking.curves import NEVER, time_to_target
from canter.benchmarking.results import formatted, marked
from canter.benchmarking.scoring import BASELINES, LONGEST_BASELINE_EPISODE
from canter.benchmarking.statistics import BOOTSTRAP, FEW_SEEDS, STRATIFIED, Estimate, estimate
from canter.benchmarking.suite import MEASURES
from canter.common.text import counted

IN_BRACKETS = f"In brackets is {STRATIFIED}."
ABOUT_STEPS = " Fewer are better, and an episode without success counts as the time limit."
ABOUT_CUTS = "A score marked as cut has episodes that did not end. Stopping them avoided later rewards and penalties."
ABOUT_FAILURES = "Each stays in every statistic, with the worst score seen on its env, random play included."
MISSING = "missing"


class Table(NamedTuple):
    title: str
    caption: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0, 1)  # the others hold numbers


def all_tables(analysis: Analysis) -> dict[str, Table]:
    """The tables in a report's order. One with nothing to show has no rows."""
    return {
        "by_env": by_env(analysis),
        "targets": to_the_target(analysis),
        "failures": failures(analysis),
        "overall": over_all_envs(analysis),
        "references": references(analysis),
        "improvements": head_to_head(analysis),
    }


def about_scores(analysis: Analysis) -> str:
    comparison = analysis.comparison
    return (
        f"A run's score is its {comparison.model} model's mean {MEASURES[comparison.measure]} "
        f"over {counted(comparison.episodes, 'fresh episode')}.{ABOUT_STEPS if comparison.measure == 'steps' else ''}"
    )


def by_env(analysis: Analysis) -> Table:
    comparison, other, rows = analysis.comparison, analysis.of_other_model, []
    has_other = any(run.score and not run.is_heuristic for run in other.comparison.results)
    measure = MEASURES[comparison.measure]
    headings = ["Env", "Method", "Seeds", "Failed", f"Mean {measure} ({comparison.model} model)"]
    headings += [f"IQM ({comparison.model} model)", "Steps", "Seconds"]
    caption = (
        f"{about_scores(analysis)} IQM is the interquartile mean. In brackets is a {BOOTSTRAP} of the seeds. "
        "Steps and seconds are medians. The baselines play random actions, and zero or the first action, "
        f"for at most {LONGEST_BASELINE_EPISODE:,} steps an episode."
    )
    if has_other:
        headings.append(f"Mean {measure} ({other.comparison.model} model)")
        caption += f" The last column is for the same runs' {other.comparison.model} models, and enters no statistic."
    for task in analysis.tasks:
        for method in analysis.methods:
            if analysis.runs(method, task):
                beside = [_other_mean(other, method, task)] if has_other else []
                rows.append([task, method, *_summary(analysis, method, task), *beside])
        for name, score in baselines_of(analysis, task).items():
            shown = marked(formatted(score), (task, name) in comparison.cut_baselines)
            rows.append([task, name, "", "", shown, *[""] * (len(headings) - 5)])
    return Table("Returns" if measure == "return" else measure.capitalize(), caption, headings, rows)


def baselines_of(analysis: Analysis, task: str) -> dict[str, float]:
    """The scores of the task's baselines, apart from one that is a method too."""
    known = analysis.comparison.baselines.get(task, {})
    return {name: known[name] for name in BASELINES if name in known and not analysis.runs(name, task)}


def to_the_target(analysis: Analysis) -> Table:
    rows = []
    for task, method in itertools.product(analysis.tasks, analysis.methods):
        if runs := [run for run in analysis.runs(method, task) if run.target is not None and not run.is_heuristic]:
            times = [time_to_target(run, analysis.comparison.measure) for run in runs]
            reached = f"{len(runs) - times.count(NEVER)} of {len(runs)}"
            rows.append([task, method, formatted(runs[0].target), reached, *map(_median, zip(*times, strict=True))])
    caption = (
        "The first evaluation during training that is as good as the target. Steps and seconds are medians "
        "over all seeds, those that never reached it included."
    )
    return Table("To the target", caption, ["Env", "Method", "Target", "Reached by", "Steps", "Seconds"], rows)


def failures(analysis: Analysis) -> Table:
    rows = [
        [run.task, run.method, str(run.seed), run.status, formatted(analysis.counted(run)), run.cause]
        for run in analysis.comparison.results
        if run.has_failed
    ]
    headings = ["Env", "Method", "Seed", "Status", "Counted as", "Cause"]
    return Table("Runs without a score", ABOUT_FAILURES, headings, rows, (0, 1, 3, 5))


def about_aggregates(analysis: Analysis) -> str:
    return (
        f"The {analysis.comparison.model} models on {counted(len(analysis.scored_tasks), 'env')}, ranked by the "
        f"interquartile mean (IQM). {analysis.about_normalisation} A lower optimality gap is better. {IN_BRACKETS}"
    )


def over_all_envs(analysis: Analysis) -> Table:
    caption = about_aggregates(analysis)
    if unscored := [task for task in analysis.tasks if task not in analysis.scored_tasks]:
        caption += f" Left out, since they have no scores: {'; '.join(unscored)}."
    if partial := [method for method in analysis.methods if method not in analysis.complete]:
        caption += f" Left out, since they lack scores on an env: {'; '.join(partial)}."
    rows = [[name, *(_shown(each[name], 2) for each in analysis.aggregates.values())] for name in analysis.ranking]
    return Table("Over all envs", caption, ["Method", *AGGREGATES], rows, (0,))


def references(analysis: Analysis) -> Table:
    fixed = analysis.comparison.references
    rows = [[task, *(f"{value:,.12g}" for value in fixed[task])] for task in analysis.tasks if fixed]
    caption = "A normalised score is (score - low) / (high - low)."
    return Table("Reference scores", caption, ["Env", "Low", "High"], rows, (0,))


def head_to_head(analysis: Analysis) -> Table:
    caption = (
        f"The chance that the {analysis.comparison.model} model of a run of X beats that of a run of Y, "
        f"on an env that both were run on. {IN_BRACKETS}"
    )
    if analysis.leader:
        caption += f" All pairs would be too many, so these are the pairs with {analysis.leader}."
    rows = [[*pair, _shown(chance, 2)] for pair, chance in analysis.improvements.items()]
    return Table("Probability of improvement", caption, ["X", "Y", "P(X > Y)"], rows)


def warnings_of(analysis: Analysis) -> list[str]:
    """What a reader must know before trusting the tables."""
    comparison, other = analysis.comparison, analysis.of_other_model.comparison
    counts = {len(scores) for tasks in analysis.normalised.values() for scores in tasks.values()}
    notes = []
    if missing := [run for run in comparison.results if run.is_missing]:
        hint = f" --model {other.model} compares the {other.model} models."
        notes.append(
            f"The {comparison.model} model's score is missing for {counted(len(missing), 'finished run')}, "
            f"which the statistics leave out.{hint if any(run.final or run.best for run in missing) else ''}"
        )
    if causes := dict.fromkeys(run.cause for run in missing if run.error):
        notes.append(f"Some of those could not be scored: {next(iter(causes))}")
    if any(1 < count < FEW_SEEDS for count in counts):
        notes.append(f"With fewer than {FEW_SEEDS} seeds, bootstrap intervals are too narrow.")
    if 1 in counts:
        notes.append("A single seed gives no interval.")
    if comparison.cut_baselines or any(run.score and run.score.is_cut for run in comparison.results + other.results):
        notes.append(ABOUT_CUTS)
    return [*notes, *comparison.notes]


def _summary(analysis: Analysis, method: str, task: str) -> list[str]:
    """The columns of the main table from "Seeds" to "Seconds"."""
    runs, scores = analysis.runs(method, task), analysis.scores(method, task)
    finished = [run for run in runs if not run.has_failed]
    missing = sum(run.is_missing for run in runs)
    cells = [f"{len(runs)} ({missing} {MISSING})" if missing else str(len(runs)), str(len(runs) - len(finished))]
    if len(scores):
        averages = analysis.means[method, task], estimate(statistics.interquartile_mean, [scores])
        cells += [marked(_shown(each), any(run.score and run.score.is_cut for run in runs)) for each in averages]
    else:
        cells += [MISSING if missing else "no score"] * 2
    return [*cells, _median(run.steps for run in finished), _median(run.seconds for run in finished)]


def _other_mean(other: Analysis, method: str, task: str) -> str:
    runs, scores = other.runs(method, task), other.scores(method, task)
    missing = sum(run.is_missing for run in runs)
    if not len(scores):
        return MISSING if missing else "no score"
    shown = marked(formatted(scores.mean()), any(run.score and run.score.is_cut for run in runs))
    return f"{shown} ({missing} {MISSING})" if missing else shown


def _shown(value: Estimate, digits: int | None = None) -> str:
    interval = "" if value.low is None else f" [{formatted(value.low, digits)}, {formatted(value.high, digits)}]"
    return formatted(value.value, digits) + interval


def _median(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    return "never" if math.isinf(median := np.median(known)) else f"{median:,.0f}"

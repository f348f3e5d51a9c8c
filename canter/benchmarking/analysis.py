"""The statistics of a comparison, and the report's tables of them."""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from canter.benchmarking import statistics
from canter.benchmarking.curves import NEVER, time_to_target
from canter.benchmarking.results import Comparison, Result, formatted, marked
from canter.benchmarking.scoring import BASELINES, LONGEST_BASELINE_EPISODE
from canter.benchmarking.statistics import Estimate, estimate
from canter.benchmarking.suite import MEASURES
from canter.common.text import counted

BOOTSTRAP = f"{statistics.CONFIDENCE:.0%} percentile bootstrap interval from {statistics.RESAMPLES:,} resamples"
STRATIFIED = f"a stratified {BOOTSTRAP}, with seeds redrawn within each env"
IN_BRACKETS = f"In brackets is {STRATIFIED}."
FAILURES = "Fewer are better, and an episode without success counts as the time limit. "
ABOUT_CUTS = "A score marked as cut has episodes that did not end. Stopping them avoided later rewards and penalties."
FEW_SEEDS = 5


class Table(NamedTuple):
    title: str
    caption: str
    headings: list[str]
    rows: list[list[str]]


@dataclass
class Analysis:
    comparison: Comparison

    @functools.cached_property
    def normalised(self) -> dict[str, dict[str, np.ndarray]]:
        """The normalised scores by method, and then by each task that the method has scores on."""
        comparison = self.comparison
        return {
            method: {task: scores for task in comparison.tasks if len(scores := comparison.normalised(method, task))}
            for method in comparison.methods
        }

    @functools.cached_property
    def complete(self) -> dict[str, list[np.ndarray]]:
        """The normalised scores of the methods that were run on every task. Only those can be aggregated."""
        count = len(set().union(*self.normalised.values()))
        return {method: list(tasks.values()) for method, tasks in self.normalised.items() if len(tasks) == count > 0}

    @functools.cached_property
    def overall(self) -> dict[str, Estimate]:
        return {method: estimate(statistics.interquartile_mean, tasks) for method, tasks in self.complete.items()}

    @functools.cached_property
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """The probability of improvement for each pair of methods on their shared tasks, the likelier winner first."""
        chances = {}
        for x, y in itertools.combinations(self.normalised, 2):
            if shared := [task for task in self.normalised[x] if task in self.normalised[y]]:
                xs, ys = ([self.normalised[method][task] for task in shared] for method in (x, y))
                if statistics.probability_of_improvement(*xs, *ys) >= 0.5:
                    chances[x, y] = estimate(statistics.probability_of_improvement, xs + ys)
                else:
                    chances[y, x] = estimate(statistics.probability_of_improvement, ys + xs)
        return chances

    def by_env(self) -> Table:
        comparison, rows = self.comparison, []
        for task in comparison.tasks:
            for method in comparison.methods:
                if runs := comparison.runs(method, task):
                    rows.append([task, method, *_summary(runs, comparison.scores(method, task))])
            baselines = comparison.baselines.get(task, {})
            for name in BASELINES:
                if name in baselines and not comparison.runs(name, task):
                    score = marked(formatted(baselines[name]), (task, name) in comparison.cut_baselines)
                    rows.append([task, name, "", "", score, "", "", ""])
        measure = MEASURES[comparison.measure]
        caption = (
            f"A run's score is its best model's mean {measure} over {counted(comparison.episodes, 'fresh episode')} "
            f"(for RL Zoo's runs, the final model's). {FAILURES if comparison.measure == 'steps' else ''}"
            f"In brackets is a {BOOTSTRAP} of the seeds. Steps and seconds are medians. "
            "The baselines play random actions, and zero or the first action, "
            f"for at most {LONGEST_BASELINE_EPISODE:,} steps an episode."
        )
        headings = ["Env", "Method", "Seeds", "Failed", f"Mean {measure}", "Interquartile mean", "Steps", "Seconds"]
        return Table("Returns" if measure == "return" else measure.capitalize(), caption, headings, rows)

    def to_the_target(self) -> Table:
        comparison, rows = self.comparison, []
        for task, method in itertools.product(comparison.tasks, comparison.methods):
            runs = [run for run in comparison.runs(method, task) if run.target is not None and not run.is_heuristic]
            if runs:
                times = [time_to_target(run, comparison.measure) for run in runs]
                reached = f"{len(runs) - times.count(NEVER)} of {len(runs)}"
                rows.append([task, method, formatted(runs[0].target), reached, *map(_median, zip(*times, strict=True))])
        caption = (
            "The first evaluation during training that is as good as the target. Steps and seconds are medians "
            "over all seeds, those that never reached it included."
        )
        return Table("To the target", caption, ["Env", "Method", "Target", "Reached by", "Steps", "Seconds"], rows)

    def over_all_envs(self) -> Table:
        caption = f"Scores are normalised: 0 is random play and 1 the best run on that env. {IN_BRACKETS}"
        if partial := [method for method in self.normalised if method not in self.complete]:
            caption += f" Left out, since they lack an env: {'; '.join(partial)}."
        ranking = sorted(self.overall.items(), key=lambda item: -item[1].value)
        rows = [[method, _shown(value, 2)] for method, value in ranking]
        return Table("Over all envs", caption, ["Method", "Interquartile mean"], rows)

    def head_to_head(self) -> Table:
        caption = f"The chance that a run of X beats a run of Y on an env that both were run on. {IN_BRACKETS}"
        rows = [[*pair, _shown(chance, 2)] for pair, chance in self.improvements.items()]
        return Table("Probability of improvement", caption, ["X", "Y", "P(X > Y)"], rows)

    def failures(self) -> Table:
        rows = []
        for run in self.comparison.results:
            if run.score is None:
                counted_as = formatted(self.comparison.counted(run))
                rows.append([run.task, run.method, str(run.seed), run.status, counted_as, run.cause])
        caption = "Each stays in every statistic, with the worst score seen on its env, random play included."
        return Table("Runs without a score", caption, ["Env", "Method", "Seed", "Status", "Counted as", "Cause"], rows)

    def warnings(self) -> list[str]:
        comparison = self.comparison
        counts = {len(scores) for tasks in self.normalised.values() for scores in tasks.values()}
        notes = []
        if any(1 < count < FEW_SEEDS for count in counts):
            notes.append(f"With fewer than {FEW_SEEDS} seeds, bootstrap intervals are too narrow.")
        if 1 in counts:
            notes.append("A single seed gives no interval.")
        if len(counts) > 1 and len(comparison.tasks) > 1:
            notes.append("Envs with more seeds weigh more in the overall interquartile mean.")
        if comparison.cut_baselines or any(each.score and each.score.is_cut for each in comparison.results):
            notes.append(ABOUT_CUTS)
        return [*notes, *comparison.notes]


def _summary(runs: list[Result], scores: np.ndarray) -> list[str]:
    """The columns of the main table from "Seeds" on, for one method on one task."""
    scored = [run for run in runs if run.score]
    is_cut = any(run.score and run.score.is_cut for run in runs)
    cells = [str(len(runs)), str(len(runs) - len(scored))]
    for statistic in (statistics.mean, statistics.interquartile_mean):
        cells.append(marked(_shown(estimate(statistic, [scores])) if len(scores) else "no score", is_cut))
    return [*cells, _median(run.steps for run in scored), _median(run.seconds for run in scored)]


def _shown(value: Estimate, digits: int | None = None) -> str:
    interval = "" if value.low is None else f" [{formatted(value.low, digits)}, {formatted(value.high, digits)}]"
    return formatted(value.value, digits) + interval


def _median(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    return "never" if math.isinf(median := np.median(known)) else f"{median:,.0f}"

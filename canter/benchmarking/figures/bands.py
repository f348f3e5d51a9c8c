"""Averages the learning curves of several seeds, with a bootstrap interval at each step. Nothing is extrapolated."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from canter.benchmarking import statistics
from canter.benchmarking.analysis import Analysis
from canter.benchmarking.curves import curve_of, time_limits
from canter.benchmarking.results import Result
from canter.benchmarking.suite import Average, Measure, sign_of

MAX_POINTS_OVER_ENVS = 50
ALIKE = 0.9  # runs overshoot their budget to finish a rollout, so steps within this ratio are the same budget


class Band(NamedTuple):
    x: np.ndarray
    value: np.ndarray
    low: np.ndarray | None  # None for a single seed
    high: np.ndarray | None
    seeds: int
    failed: np.ndarray  # at each x, how many of the seeds count as the worst score
    is_thinned: bool = False  # whether it skips some evaluations


class Seeds:
    """The trained runs of one method on one task. A failed run stays in, since dropping it would flatter its method."""

    def __init__(self, runs: Sequence[Result], measure: Measure, worst: float | None, time_limit: int | None) -> None:
        self._sign, self._worst = sign_of(measure), math.nan if worst is None else worst
        curves = [(run, curve_of(run, measure, time_limit)) for run in runs]
        usable = [(run, curve) for run, curve in curves if curve is not None and np.isfinite(curve[2]).any()]
        self.finished = [curve for run, curve in usable if not run.has_failed]
        self.failed = [curve for run, curve in usable if run.has_failed]
        failures = sum(run.has_failed for run in runs)
        self.count = len(self.finished) + failures
        self.unevaluated = len(runs) - self.count  # they finished, so they are no failures
        self.all_failed = failures == len(runs)
        self.steps = np.unique(np.concatenate([[], *(curve[0] for _, curve in usable)]))
        self.is_aligned = all(curve.shape[1] == len(self.steps) for curve in self.finished)
        # From `first` to `last`, every finished seed has an evaluation on both sides of each step.
        ends = [curve[0, -1] for curve in self.finished]
        self.budget = max(ends, default=math.nan)
        self.last = min(ends, default=math.inf if self.all_failed else -math.inf)
        starts = [curve[0, 0] for curve in self.finished]
        self.first = max(starts + [curve[0, 0] for curve in self.failed if curve[0, 0] <= self.last], default=0.0)

    @property
    def ends_early(self) -> bool:
        return bool(self.last < ALIKE * self.budget)

    def scores_at(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores with a row for each step and a column for each seed, and how many in each row are failures."""
        scores = np.full((len(steps), self.count), np.nan)
        for column, curve in enumerate(self.finished + self.failed):
            scores[:, column] = np.interp(steps, curve[0], curve[2], left=np.nan, right=np.nan)
        is_failure = ~np.isfinite(scores)
        # Early on, the other seeds may be below the worst final score, and a failure must not lift their average.
        merits = np.where(is_failure, np.nan, self._sign * scores)
        worst = self._sign * np.fmin(np.fmin.reduce(merits, axis=1), self._sign * self._worst)
        return np.where(is_failure, worst[:, None], scores), is_failure.sum(axis=1)

    def band(self, average: Average, most: int) -> Band | None:
        """The average at up to `most` of the steps that were evaluated. None if the seeds share no step."""
        steps, is_thinned = _thinned(self.steps, self.first, self.last, most)
        if not len(steps):
            return None
        scores, failed = self.scores_at(steps)
        is_known = np.isfinite(scores).all(axis=1)  # it is not where all failed, on a task without any score
        return averaged(steps[is_known], scores[is_known], failed[is_known], average)._replace(is_thinned=is_thinned)

    def seconds_at(self, steps: np.ndarray) -> np.ndarray | None:
        """The median time at which the seeds reached each step, or None if none of them was timed."""
        curves = self.finished or sorted(self.failed, key=lambda curve: curve[0, -1])[-1:]
        times = [np.interp(steps, curve[0], curve[1]) for curve in curves if np.isfinite(curve[1]).all()]
        return np.median(times, axis=0) if times else None


SeedsByTask = Mapping[str, Mapping[str, Seeds]]  # and then by method


def seeds_by_task(analysis: Analysis, methods: Collection[str]) -> SeedsByTask:
    """The seeds by task, and then by each of the `methods` that was trained on it."""
    measure, limits = analysis.comparison.measure, time_limits(analysis.comparison)
    seeds: dict[str, dict[str, Seeds]] = {task: {} for task in analysis.tasks}
    for task, by_method in seeds.items():
        worst = analysis.worst(task)
        for method in methods:
            if runs := [run for run in analysis.runs(method, task) if not run.is_heuristic]:
                by_method[method] = Seeds(runs, measure, worst, limits.get(task))
        longest = max((each.steps for each in by_method.values()), key=len, default=np.empty(0))
        for each in by_method.values():
            if each.all_failed and not len(each.steps):  # it is still drawn, at the worst score
                each.steps = longest
    return seeds


def averaged(x: np.ndarray, scores: np.ndarray, failed: np.ndarray, average: Average) -> Band:
    """The mean or IQM of each row of `scores`, which has a column for each seed, and its interval."""
    count, scores = scores.shape[1], np.sort(scores, axis=1)
    cut = count // 4 if average == "iqm" else 0
    value = scores[:, cut : count - cut].mean(axis=1)
    if count < 2:
        return Band(x, value, None, None, count, failed)
    # A resample's average is a weighted sum of the sorted scores, so one product gives all resamples at all steps.
    resamples = np.random.default_rng(0).integers(count, size=(statistics.RESAMPLES, count))
    ranks = np.sort(resamples, axis=1)[:, cut : count - cut]
    weights = np.zeros((count, len(ranks)))
    np.add.at(weights, (ranks, np.arange(len(ranks))[:, None]), 1)
    draws = np.sort(scores @ weights, axis=1)
    tail = round((1 - statistics.CONFIDENCE) / 2 * statistics.RESAMPLES)
    return Band(x, value, draws[:, tail] / ranks.shape[1], draws[:, -1 - tail] / ranks.shape[1], count, failed)


def over_envs(analysis: Analysis, seeds: Mapping[str, Seeds], units: Mapping[str, float]) -> Band | None:
    """One method's IQM of normalised scores over the tasks in `seeds`, where all of them have been evaluated.

    :param units: By task, the number of steps at which x is 1.
    """
    first = max(each.first / units[task] for task, each in seeds.items())
    last = min(each.last / units[task] for task, each in seeds.items())
    evaluated = np.unique(np.concatenate([each.steps / units[task] for task, each in seeds.items()]))
    x, is_thinned = _thinned(evaluated, first, last, MAX_POINTS_OVER_ENVS)
    if not len(x):
        return None
    parts, failed = [], np.zeros(len(x), int)
    for task, each in seeds.items():
        scores, failures = each.scores_at(np.clip(np.round(x * units[task], 3), each.first, each.last))
        parts.append(analysis.normalise(task, scores))
        failed += failures
    value, low, high = statistics.estimate(statistics.interquartile_mean, parts)
    return Band(x, value, low, high, sum(each.count for each in seeds.values()), failed, is_thinned)


def are_alike(budgets: Collection[float]) -> bool:
    """Whether the budgets that are known are the same."""
    known = [budget for budget in budgets if not math.isnan(budget)]
    return not known or min(known) >= ALIKE * max(known)


def _thinned(steps: np.ndarray, first: float, last: float, most: int) -> tuple[np.ndarray, bool]:
    """The sorted `steps` from `first` to `last`, or evenly spread ones if there are too many, and whether so."""
    steps = steps[(first <= steps) & (steps <= last)]
    if len(steps) <= most:
        return steps, False
    return np.unique(steps[np.searchsorted(steps, np.linspace(steps[0], steps[-1], most))]), True

"""The statistics of Agarwal et al. (2021), "Deep RL at the Edge of the Statistical Precipice".

Scores come as one array for each task, with a value for each seed along its last axis.
Every task weighs the same, however many seeds it has.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.stats

CONFIDENCE, RESAMPLES = 0.95, 2000
MAX_NUMBERS = 4 * 10**6  # bounds the memory of a batch of resamples
FEW_SEEDS = 5  # with fewer, the intervals are too narrow
BOOTSTRAP = f"{CONFIDENCE:.0%} percentile bootstrap interval from {RESAMPLES:,} resamples"
STRATIFIED = f"a stratified {BOOTSTRAP}, with seeds redrawn within each env"
Statistic = Callable[..., np.ndarray]


class Estimate(NamedTuple):
    value: Any
    low: Any = None  # None where a task has only one seed
    high: Any = None


def mean(*tasks: np.ndarray) -> np.ndarray:
    """The mean of the tasks' means."""
    return np.asarray(np.mean([task.mean(axis=-1) for task in tasks], axis=0))


def median(*tasks: np.ndarray) -> np.ndarray:
    """The median of the tasks' means."""
    return np.asarray(np.median([task.mean(axis=-1) for task in tasks], axis=0))


def optimality_gap(*tasks: np.ndarray) -> np.ndarray:
    """How far a run falls short of 1, on average. Lower is better."""
    return np.asarray(1 - mean(*(np.minimum(task, 1) for task in tasks)))


def interquartile_mean(*tasks: np.ndarray) -> np.ndarray:
    """The mean of the middle half of all runs. A run weighs less if its task has more of them."""
    scores, counts = np.concatenate(tasks, axis=-1), [task.shape[-1] for task in tasks]
    total = sum(counts)
    cut = total // 4  # rounded down, as by scipy.stats.trim_mean and so by rliable
    if len(set(counts)) == 1:
        return np.asarray(np.sort(scores, axis=-1)[..., cut : total - cut].mean(axis=-1))
    order = scores.argsort(axis=-1)
    weights = np.repeat(total / len(tasks) / np.array(counts), counts)[order]
    kept = np.diff(weights.cumsum(axis=-1).clip(cut, total - cut), axis=-1, prepend=cut)
    return np.asarray(np.average(np.take_along_axis(scores, order, axis=-1), axis=-1, weights=kept))


def share_above(thresholds: np.ndarray) -> Statistic:
    """A performance profile: for each threshold, the share of runs above it, with each task counting alike."""
    return lambda *tasks: np.mean([np.less.outer(thresholds, task).mean(axis=-1) for task in tasks], axis=0)


def probability_of_improvement(*tasks: np.ndarray) -> np.ndarray:
    """The chance that a run of X beats one of Y on a random task; a tie counts half. Pass X's tasks, then Y's."""
    pairs = zip(tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :], strict=True)
    return np.asarray(np.mean([_chance_to_beat(x, y) for x, y in pairs], axis=0))


def _chance_to_beat(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mann and Whitney's U, divided by the number of pairs."""
    m, n = x.shape[-1], y.shape[-1]
    ranks = scipy.stats.rankdata(np.concatenate([x, y], axis=-1), axis=-1)
    return np.asarray((ranks[..., :m].sum(axis=-1) - m * (m + 1) / 2) / (m * n))


def estimate(statistic: Statistic, tasks: Sequence[np.ndarray]) -> Estimate:
    """The statistic with a stratified percentile bootstrap interval: only seeds are resampled, within each task."""
    value = statistic(*tasks)[()]
    if min(task.shape[-1] for task in tasks) < 2:
        return Estimate(value)
    numbers = sum(task.shape[-1] for task in tasks) * np.size(value)
    with warnings.catch_warnings(action="ignore"):  # about seeds that all score the same
        result = scipy.stats.bootstrap(
            tuple(tasks),
            lambda *samples, axis: statistic(*samples),  # the axis is the last
            n_resamples=RESAMPLES,
            batch=max(MAX_NUMBERS // numbers, 1),
            axis=-1,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(0),
        )
    return Estimate(value, *result.confidence_interval)

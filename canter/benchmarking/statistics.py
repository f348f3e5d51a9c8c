"""The statistics of Agarwal et al. (2021), "Deep RL at the Edge of the Statistical Precipice".

Scores come as one array for each task, with a value for each seed along its last axis.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.stats

CONFIDENCE, RESAMPLES = 0.95, 2000
MAX_NUMBERS = 10**7  # bounds the memory of a batch of resamples, in which every pair of seeds may be compared
Statistic = Callable[..., np.ndarray]


class Estimate(NamedTuple):
    value: Any
    low: Any = None  # None where a task has only one seed
    high: Any = None


def mean(*tasks: np.ndarray) -> np.ndarray:
    return np.asarray(np.concatenate(tasks, axis=-1).mean(axis=-1))


def interquartile_mean(*tasks: np.ndarray) -> np.ndarray:
    """The mean of the middle half of all runs."""
    return np.asarray(scipy.stats.trim_mean(np.concatenate(tasks, axis=-1), 0.25, axis=-1))


def share_above(thresholds: np.ndarray) -> Statistic:
    """A performance profile: for each threshold, the share of runs above it, with each task counting alike."""
    return lambda *tasks: np.mean([np.less.outer(thresholds, task).mean(axis=-1) for task in tasks], axis=0)


def probability_of_improvement(*tasks: np.ndarray) -> np.ndarray:
    """The chance that a run of X beats one of Y on a random task; a tie counts half. Pass X's tasks, then Y's."""
    pairs = zip(tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :], strict=True)
    signs = [np.sign(x[..., :, None] - y[..., None, :]).mean(axis=(-2, -1)) for x, y in pairs]
    return np.asarray((np.mean(signs, axis=0) + 1) / 2)


def estimate(statistic: Statistic, tasks: Sequence[np.ndarray]) -> Estimate:
    """The statistic with a stratified percentile bootstrap interval: only seeds are resampled, within each task."""
    value = statistic(*tasks)[()]
    if min(map(len, tasks)) < 2:
        return Estimate(value)
    with warnings.catch_warnings(action="ignore"):  # about seeds that all score the same
        result = scipy.stats.bootstrap(
            tuple(tasks),
            lambda *samples, axis: statistic(*samples),  # the axis is the last
            n_resamples=RESAMPLES,
            batch=max(MAX_NUMBERS // max(map(len, tasks)) ** 2, 1),
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(0),
        )
    return Estimate(value, *result.confidence_interval)

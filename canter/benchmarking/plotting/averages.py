"""The mean of seeds whose curves may differ in length. A seed counts only from its first value to its last."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from canter.benchmarking.figures.bands import ALIKE, averaged

MAX_POINTS = 200


class Trace(NamedTuple):
    """One seed's curve."""

    steps: np.ndarray  # rising
    values: np.ndarray
    has_finished: bool = True
    is_smoothed: bool = False
    is_cut: bool = False  # whether an episode behind a value did not end
    has_gaps: bool = False  # where a value is NaN or infinite


class Mean(NamedTuple):
    steps: np.ndarray
    value: np.ndarray  # NaN where no seed has a value
    low: np.ndarray  # NaN where fewer than two have
    high: np.ndarray
    seeds: np.ndarray  # how many have


def mean_of(traces: Sequence[Trace]) -> Mean:
    """The mean and its 95% bootstrap interval at each step, over the seeds that have values around that step."""
    steps = _shared_steps(traces)
    values = np.array([np.interp(steps, each.steps, each.values, left=np.nan, right=np.nan) for each in traces]).T
    is_known = np.isfinite(values)
    mean = Mean(steps, *np.full((3, len(steps)), np.nan), is_known.sum(axis=1))  # type: ignore[call-arg]
    for count in set(mean.seeds.tolist()) - {0}:
        rows = mean.seeds == count
        band = averaged(steps[rows], values[rows][is_known[rows]].reshape(-1, count), np.zeros(rows.sum()), "mean")
        mean.value[rows] = band.value
        if count > 1:
            mean.low[rows], mean.high[rows] = band.low, band.high
    # Neighbouring points without a seed in common are no trend, so an empty point keeps them from being joined.
    (breaks,) = np.nonzero(~(is_known[:-1] & is_known[1:]).any(axis=1))
    fillers: list[np.ndarray | float] = [steps[breaks], np.nan, np.nan, np.nan, 0]
    return Mean(*(np.insert(column, breaks + 1, filler) for column, filler in zip(mean, fillers, strict=True)))


def _shared_steps(traces: Sequence[Trace]) -> np.ndarray:
    """The steps that seeds have values at. Episodes end at chance steps, so the ragged edges are left off."""
    steps = np.unique(np.concatenate([each.steps for each in traces]))
    margin = (1 - ALIKE) * (steps[-1] - steps[0])
    first = max(each.steps[0] for each in traces if each.steps[0] <= steps[0] + margin)
    ends = [each.steps[-1] for each in traces if each.has_finished and each.steps[-1] >= steps[-1] - margin]
    steps = steps[(first <= steps) & (steps <= min(ends, default=steps[-1]))]
    if len(steps) <= MAX_POINTS:
        return steps
    return np.unique(steps[np.searchsorted(steps, np.linspace(steps[0], steps[-1], MAX_POINTS))])

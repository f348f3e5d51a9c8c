"""A run's learning curve by steps and by wall time, and when the run first reached its target."""

import contextlib
import functools
import math
from typing import NamedTuple

import numpy as np

from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.scoring import steps_to_finish
from canter.benchmarking.suite import MAX_RUNS, Measure, sign_of
from canter.common.errors import CanterError
from canter.runs.curves import read_clock
from canter.runs.evaluations import Scores, read_evaluations
from canter.runs.folder import RunFolder


class TimeToTarget(NamedTuple):
    steps: float
    seconds: float


NEVER = TimeToTarget(math.inf, math.inf)
End = tuple[int | None, float | None]  # a run's steps and seconds


def curve_of(result: Result, measure: Measure, time_limit: int | None = None) -> np.ndarray | None:
    """An array of three rows: the step, the seconds and the score of each evaluation.

    :param result: The run. Its files are read again only if it has been evaluated since.
    :param measure: What the score is.
    :param time_limit: The env's, for a run that has no score to tell it.
    """
    with contextlib.suppress(CanterError, OSError):  # the run's score stands without its curve
        if result.run:
            file = result.run.evaluations.stat()
            version = file.st_dev, file.st_ino, file.st_mtime_ns, file.st_size
            limit = (result.score.time_limit if result.score else time_limit) if measure == "steps" else None
            if (curve := _read(result.run, version, measure, limit, (result.steps, result.seconds))) is not None:
                return curve.copy()
    return result.kept_curve


def time_limits(comparison: Comparison) -> dict[str, int | None]:
    """By task, the time limit that its scored runs had."""
    return {run.task: score.time_limit for run in comparison.results if (score := run.score or run.best or run.final)}


def time_to_target(result: Result, measure: Measure) -> TimeToTarget:
    """The steps and seconds to the first evaluation that is as good as the target. NEVER for a run that failed."""
    has_finished = result.score is not None or result.is_missing
    if result.target is None or not has_finished or (curve := curve_of(result, measure)) is None:
        return NEVER
    reached = curve[:2, sign_of(measure) * (curve[2] - result.target) >= 0]
    return TimeToTarget(*reached[:, 0].tolist()) if reached.size else NEVER


@functools.lru_cache(MAX_RUNS)  # the tables, the figures and their data all ask for each curve
def _read(run: RunFolder, _version: object, measure: Measure, limit: int | None, end: End) -> np.ndarray | None:
    if not (history := dict(sorted(read_evaluations(run.evaluations).items()))):
        return None
    steps, scores = list(history), [_measured(each, measure, limit) for each in history.values()]
    seconds = np.array([each.seconds for each in history.values()], float)
    if np.isnan(seconds).any():  # RL Zoo's runs, and those of format 1
        seconds = _seconds_by_the_monitor(run, steps, end)
    return np.array([steps, seconds, scores], float)


def _measured(scores: Scores, measure: Measure, time_limit: int | None) -> float | None:
    successes = scores.successes or [False]
    if measure == "steps":
        return steps_to_finish(scores.lengths, successes, time_limit)
    values = successes if measure == "success" else scores.returns
    return sum(values) / len(values) if values else None  # NumPy's mean would take most of the time to read a curve


def _seconds_by_the_monitor(run: RunFolder, steps: list[int], end: End) -> np.ndarray:
    clock = read_clock(run)
    known = [(0.0, 0.0), *(zip(clock.steps, clock.values, strict=True) if clock else ())]
    last_step, seconds = end
    if last_step and seconds and last_step > known[-1][0]:
        known.append((last_step, max(seconds, known[-1][1])))
    return np.interp(steps, *np.array(known).T) if len(known) > 1 else np.full(len(steps), np.nan)

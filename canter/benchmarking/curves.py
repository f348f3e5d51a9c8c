"""A run's learning curve by steps and by wall time, and when the run first reached its target."""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from canter.benchmarking.results import Result
from canter.benchmarking.scoring import steps_to_finish
from canter.benchmarking.suite import Measure, sign_of
from canter.common.errors import CanterError
from canter.runs.curves import read_clock
from canter.runs.evaluations import Scores, read_evaluations
from canter.runs.folder import RunFolder


class TimeToTarget(NamedTuple):
    steps: float
    seconds: float


NEVER = TimeToTarget(math.inf, math.inf)


def curve_of(result: Result, measure: Measure) -> np.ndarray | None:
    """An array of three rows: the step, the seconds and the score of each evaluation."""
    with contextlib.suppress(CanterError):  # the run's score stands without its curve
        if result.run and (history := read_evaluations(result.run.evaluations)):
            limit = result.score.time_limit if result.score else None
            steps, scores = list(history), [_measured(each, measure, limit) for each in history.values()]
            seconds = np.array([each.seconds for each in history.values()], float)
            if np.isnan(seconds).any():  # RL Zoo's runs, and those of format 1
                seconds = _seconds_by_the_monitor(result, result.run, steps)
            return np.array([steps, seconds, scores], float)
    return result.kept_curve


def time_to_target(result: Result, measure: Measure) -> TimeToTarget:
    """The steps and seconds to the first evaluation that is as good as the target. NEVER for a run without a score."""
    curve = curve_of(result, measure)
    if curve is None or result.score is None or result.target is None:
        return NEVER
    reached = curve[:2, sign_of(measure) * (curve[2] - result.target) >= 0]
    return TimeToTarget(*reached[:, 0].tolist()) if reached.size else NEVER


def _measured(scores: Scores, measure: Measure, time_limit: int | None) -> float | None:
    successes = scores.successes or [False]
    if measure == "steps":
        return steps_to_finish(scores.lengths, successes, time_limit)
    return float(np.mean(successes)) if measure == "success" else scores.mean_return


def _seconds_by_the_monitor(result: Result, run: RunFolder, steps: list[int]) -> np.ndarray:
    clock = read_clock(run)
    known = [(0.0, 0.0), *(zip(clock.steps, clock.values, strict=True) if clock else ())]
    if result.steps and result.seconds and result.steps > known[-1][0]:
        known.append((result.steps, max(result.seconds, known[-1][1])))
    return np.interp(steps, *np.array(known).T) if len(known) > 1 else np.full(len(steps), np.nan)

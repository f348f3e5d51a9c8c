"""Parses schedules that are written as text, such as `lin_1e-3` and `cos_1e-3_to_1e-5_warmup_0.05`."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from canter.common.errors import CanterError
from canter.config.sb3_objects import find_sb3_class

STOCK_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")  # SB3's arguments that take one
HOW_TO_WRITE = "Write a number, lin_1e-3, cos_1e-3_to_1e-5, 1e-3_warmup_0.05, or a function's dotted path"
COSINE_POINTS = 2001  # the lines between them are within 2e-7 of a cosine that falls by 1

_NUMBER = r"[-+]?(?:\d{1,99}(?:_\d{1,99}){0,9}(?:\.\d{0,99})?|\.\d{1,99})(?:[eE][-+]?\d{1,9})?"
_NOTATION = re.compile(rf"(?:(lin|cos)_)?({_NUMBER})(?:_to_({_NUMBER}))?(?:_warmup_({_NUMBER}))?")


class Schedule(NamedTuple):
    """A value that rises from 0 to `start` during the warm-up, and then goes to `end` by the end of the run."""

    shape: str | None  # "lin", "cos", or None for a constant
    start: float
    end: float = 0.0
    warmup: float = 0.0  # a fraction of the run, or from 1 upwards a number of steps

    def __str__(self) -> str:
        start, end, warmup = (repr(float(number)).removesuffix(".0") for number in self[1:])
        parts = [self.shape, start, self.shape and self.end and f"to_{end}", self.warmup and f"warmup_{warmup}"]
        return "_".join(part for part in parts if part)

    def starting_at(self, start: float) -> "Schedule":
        """Return the same curve at another height, so that a floor stays below the start."""
        return self._replace(start=start, end=self.end * start / self.start if self.start else self.end)


def parse_schedule(text: object) -> Schedule | None:
    """Return the schedule that a text spells, or None. Its numbers are checked by `make_schedule`."""
    if not (isinstance(text, str) and (match := _NOTATION.fullmatch(text))):
        return None
    shape, start, end, warmup = match.groups()
    if not shape and (end or not warmup):
        return None
    return Schedule(shape, float(start), float(end or 0) if shape else float(start), float(warmup or 0))


def is_custom_schedule(data: object) -> bool:
    """Whether the stored value of one of `STOCK_SCHEDULES` is a function or an object, with no height to set."""
    return isinstance(data, str | dict) and not parse_schedule(data)


def make_schedule(schedule: Schedule, n_timesteps: int | None = None) -> Callable[[float], float]:
    """Return the function of SB3's `progress_remaining`. It holds its last value if the run overshoots.

    It is made only of SB3's and NumPy's parts, so a zip that pickles it opens without Canter, in any Python.

    :param n_timesteps: The length of the run, if it is known.
    """
    shape, start, end, warmup = schedule
    if not all(0 <= number < math.inf for number in (start, end, warmup)) or not (start or end):
        raise CanterError(f"the numbers in '{schedule}' should be finite, not negative, and not all 0.")
    if warmup >= 1 and (not n_timesteps or warmup % 1):
        steps = ", or a whole number of steps" if n_timesteps else ""
        raise CanterError(f"the warm-up in '{schedule}' should be a fraction of the run, such as 0.05{steps}.")
    if shape == "lin" and not warmup:
        linear: Callable[[float], float] = find_sb3_class("LinearSchedule")(start, end, 1.0)
        return linear
    warmup = warmup / n_timesteps if n_timesteps and warmup >= 1 else warmup
    if warmup >= 1:  # the run ends first
        return _through([0, 1], [0, start / warmup])
    along = np.linspace(0, 1, COSINE_POINTS if shape == "cos" else 2)
    weight = (1 + np.cos(np.pi * along)) / 2
    done, values = warmup + (1 - warmup) * along, start * weight + end * (1 - weight)
    return _through([0, *done], [0, *values]) if warmup else _through(done, values)


def _through(done: Any, values: Any) -> Callable[[float], float]:
    """Return the schedule of straight lines that has these values when these fractions of the run are done."""
    lines = functools.partial(np.interp, xp=1 - np.array(done)[::-1], fp=np.array(values, float)[::-1].copy())
    schedule: Callable[[float], float] = find_sb3_class("FloatSchedule")(lines)
    return schedule

"""Draws the metrics in runs' progress.csv files, one panel for each key."""

import fnmatch
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from canter.common.errors import CanterError, did_you_mean
from canter.runs.curves import Curve
from canter.runs.metrics import PROGRESS, STEP
from canter.runs.plot import add_legend, color_of, style_axes, trailing_mean

MAX_PANELS, MAX_KEYS_LISTED = 60, 40
MAX_MARKED_POINTS = 60
# A curve is also drawn smoothed if it has this many points, and goes up and down this many times its own range.
NOISY_POINTS, NOISY_TRAVEL = 200, 10


def matching_keys(patterns: Sequence[str], known: Collection[str]) -> list[str]:
    """Return the keys that `--metric` asks for, in its order. A pattern may have wildcards, as in `train/*`."""
    keys: list[str] = []
    for pattern in patterns:
        matches = [key for key in sorted(known) if key != STEP and fnmatch.fnmatchcase(key, pattern)]
        if not (matches := [pattern] if pattern in known else matches):
            raise _unknown(pattern, sorted(set(known) - {STEP}))
        keys += matches
    if len(keys := list(dict.fromkeys(keys))) > MAX_PANELS:
        raise CanterError(f"--metric matches {len(keys):,} keys, and a plot holds at most {MAX_PANELS}.")
    return keys


def draw_metrics(metrics: Mapping[Path, Mapping[str, Curve]], keys: Sequence[str]) -> Figure:
    """Draw each key, with a curve for each run or file that has it."""
    columns = 1 if len(keys) == 1 else 2 if len(keys) in (2, 4) else 3
    rows = math.ceil(len(keys) / columns)
    width, height = {1: (8, 4.2), 2: (12, 3.8), 3: (12, 2.8)}[columns]
    figure = Figure((width, height * rows + 0.25 * math.ceil(len(metrics) / 2)), layout="constrained")
    first = None
    for number, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, columns, number, sharex=first)
        first = first or axes
        style_axes(axes, key)
        curves = {index: each[key] for index, each in enumerate(metrics.values()) if key in each}
        notes = {note for index, curve in curves.items() for note in _draw_curve(axes, curve, index, len(metrics))}
        if notes:
            axes.set_xlabel(f"steps ({'; '.join(sorted(notes))})")
    add_legend(figure, list(metrics))
    return figure


def _draw_curve(axes: Axes, curve: Curve, index: int, count: int) -> list[str]:
    """Return what a reader must be told about the drawing."""
    color, notes = color_of(index, count), []
    is_finite = np.isfinite(curve.values)
    is_shown = is_finite & (np.diff(curve.steps, append=np.inf) != 0)  # the last update shares its step with another
    steps, values = curve.steps[is_shown], curve.values[is_shown]
    if not is_finite.all():
        lost = curve.steps[~is_finite]
        axes.plot(lost, np.ones(len(lost)), "x", color=color, transform=axes.get_xaxis_transform(), clip_on=False)
        notes.append("x: NaN or infinite")
    if is_noisy(values):
        axes.plot(steps, values, color=color, alpha=0.25, linewidth=0.6)
        axes.plot(steps, trailing_mean(values), color=color, zorder=3)
        notes.append("bold: moving average")
    else:
        axes.plot(steps, values, color=color, marker="o" if len(values) <= MAX_MARKED_POINTS else "", markersize=3)
    return notes


def is_noisy(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    return len(values) >= NOISY_POINTS and bool(np.abs(np.diff(values)).sum() > NOISY_TRAVEL * np.ptp(values))


def _unknown(pattern: str, known: list[str]) -> CanterError:
    by_ending = {key.rpartition("/")[2]: key for key in known}
    ending = pattern.rpartition("/")[2]
    hint = did_you_mean(by_ending.get(ending, pattern), known)
    more = f", and {len(known) - MAX_KEYS_LISTED:,} more" if len(known) > MAX_KEYS_LISTED else ""
    listed = f"It has: {', '.join(known[:MAX_KEYS_LISTED])}{more}." if known else "It has no rows yet."
    return CanterError(f"{PROGRESS} has no numbers under '{pattern}'.{hint} {listed}")

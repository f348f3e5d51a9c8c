"""Draws a panel for each env and quantity, with a line and a band for each method."""

import collections
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from canter.benchmarking.figures import canvas
from canter.benchmarking.figures.lettering import fitted
from canter.benchmarking.plotting.averages import Trace, mean_of
from canter.benchmarking.plotting.runs import EVALUATION, TRAINING, Traces, find_results, metrics_of, returns_of
from canter.benchmarking.results import Result
from canter.common.errors import CanterError
from canter.common.plot_style import line_style, marked_points
from canter.common.text import counted
from canter.runs.metrics import PROGRESS
from canter.runs.metrics_plot import matching_keys
from canter.runs.plot import check_format, write_figure

MAX_PANELS, MAX_METHODS = 120, 200
DPI = 200
ABOUT_BANDS = "A line is the mean over seeds, and its band is a 95% bootstrap interval. A single seed has no band."
ABOUT_SMOOTHING = "Each seed's training episodes and noisy metrics are first smoothed with a moving average."
ABOUT_FEWER = "A faint line averages only some of its seeds, since the others have no value there."
ABOUT_GAPS = "Some values are NaN or infinite, and are left out."
ABOUT_CUTS = "Some evaluations had an episode that did not end, and was cut."
Groups = Mapping[str, Mapping[str, Sequence[Traces]]]  # the seeds, by task and then by method


def plot_folders(folders: Sequence[Path], patterns: Sequence[str], output: Path, notes: list[str]) -> None:
    """Plot the runs in the folders, with one line for the runs that differ in their seed alone.

    :param folders: Folders of runs, or single runs.
    :param patterns: The keys of progress.csv to plot. Without any, the returns are plotted.
    :param output: The image to write.
    :param notes: Receives a line for each run or curve that is left out, or is not complete.
    """
    check_format(output)
    results = find_results(folders, notes)
    methods = list(dict.fromkeys(result.method for result in results))
    if len(methods) > MAX_METHODS:
        raise CanterError(f"there are {len(methods):,} methods, and a plot holds {MAX_METHODS}. Name fewer runs.")
    groups: dict[str, dict[str, list[Traces]]] = {result.task: {} for result in results}
    seeds = [metrics_of(each, notes) if patterns else returns_of(each, len(groups) == 1, notes) for each in results]
    quantities = _quantities(seeds, patterns)
    if (count := len(groups) * len(quantities)) > MAX_PANELS:
        raise CanterError(f"that makes {count:,} panels, and a plot holds {MAX_PANELS}. Name fewer envs or keys.")
    for result, traces in zip(results, seeds, strict=True):
        groups[result.task].setdefault(result.method, []).append(traces)
        notes += _about(result, traces.keys() & quantities)
    with canvas.paper_style([*methods, *groups, *quantities]):
        write_figure(lambda: draw(groups, methods, quantities), output, DPI)


def _quantities(seeds: Sequence[Traces], patterns: Sequence[str]) -> list[str]:
    known = list(dict.fromkeys(name for traces in seeds for name in traces))
    if known:
        returns = [name for name in (TRAINING, EVALUATION) if name in known]
        return matching_keys(patterns, known) if patterns else list(dict.fromkeys([*returns, *known]))
    if patterns:
        raise CanterError(
            f"none of the runs has rows in a {PROGRESS}. RL Zoo and earlier releases of Canter write none. "
            "Without --metric, their returns are plotted."
        )
    raise CanterError("there is nothing to plot, since none of the runs has an episode or an evaluation.")


def _about(result: Result, drawn: set[str]) -> list[str]:
    name = result.run.path if result.run else f"{result.method} on {result.task}, seed {result.seed}"
    if not drawn:
        return [f"{name} has nothing to plot."]
    if result.status in ("finished", "unknown"):
        return []
    return [f"{name} is not finished ({result.status}), and counts only up to step {result.steps or 0:,}."]


def draw(groups: Groups, methods: Sequence[str], quantities: Sequence[str]) -> Figure:
    panels = [(task, quantity) for task in groups for quantity in quantities]
    columns = _columns(len(groups), len(quantities))
    rows = math.ceil(len(panels) / columns)
    width, height = {1: (5, 2.8), 2: (7, 2.3), 3: (8, 1.9), 4: (9, 1.7)}[columns]
    figure = canvas.new_figure(width, rows * height)
    grid, footnotes = figure.add_gridspec(rows, columns), [ABOUT_BANDS]
    counts: dict[str, set[int]] = collections.defaultdict(set)
    for place, (task, quantity) in enumerate(panels):
        axes = figure.add_subplot(grid[place])
        axes.set_title(fitted(task, width / columns - 0.5))
        axes.set_ylabel(fitted(quantity, height - 0.4))
        axes.set_xlabel("Environment steps" if place + columns >= len(panels) else "")
        for method, seeds in groups[task].items():
            if traces := [each[quantity] for each in seeds if quantity in each]:
                footnotes += _draw_mean(axes, traces, methods.index(method), len(groups[task]))
                counts[method].add(len(traces))
        _scale(axes)
    legend = {_label(name, counts[name]): line_style(index) for index, name in enumerate(methods) if name in counts}
    canvas.finish(figure, legend, list(dict.fromkeys(footnotes)))
    return figure


def _columns(tasks: int, quantities: int) -> int:
    """Where it can, a row starts with a new env, so that each column shows one quantity."""
    if tasks > 1 and quantities in (2, 3, 4):
        return 4 if quantities == 2 and tasks > 4 else quantities
    return {1: 1, 2: 2, 4: 2}.get(tasks * quantities, 3 if tasks * quantities <= 12 else 4)


def _draw_mean(axes: Axes, traces: Sequence[Trace], index: int, among: int) -> list[str]:
    """Returns what a reader must be told about the drawing."""
    mean, style = mean_of(traces), line_style(index)
    has_all = mean.seeds == len(traces)
    has_fewer = bool((~has_all & (mean.seeds > 0)).any())
    if np.isfinite(mean.low).any():
        # A band spans two points or more, so a lone one gets a bar.
        shown = np.isfinite(mean.low) if np.isfinite(mean.low).sum() == 1 else slice(None)
        canvas.fill(axes, mean.steps[shown], mean.low[shown], mean.high[shown], style, among)
    if has_fewer:
        axes.plot(mean.steps, mean.value, **style, alpha=0.35, markevery=_marks(index, mean.seeds > 0))
    whole = np.where(has_all, mean.value, np.nan)
    axes.plot(mean.steps, whole, **style, markevery=_marks(index, has_all))
    applies = {
        ABOUT_SMOOTHING: any(each.is_smoothed for each in traces),
        ABOUT_FEWER: has_fewer,
        ABOUT_GAPS: any(each.has_gaps for each in traces),
        ABOUT_CUTS: any(each.is_cut for each in traces),
    }
    return [note for note, is_needed in applies.items() if is_needed]


def _marks(index: int, is_drawn: np.ndarray) -> list[int]:
    """A few of a line's points, and each one that has no neighbour to be joined to."""
    padded, drawn = np.pad(is_drawn, 1), np.flatnonzero(is_drawn)
    alone = np.flatnonzero(is_drawn & ~padded[:-2] & ~padded[2:])
    return np.union1d(drawn[marked_points(index, len(drawn))], alone).tolist()


def _scale(axes: Axes) -> None:
    if not any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
        axes.text(0.5, 0.5, "none recorded", color=canvas.GREY, ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    axes.set_xlim(0, 1.04 * axes.dataLim.x1 or 1)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _label(method: str, counts: set[int]) -> str:
    """The counts are of the seeds in each of the method's panels."""
    return f"{method}, {f'{min(counts)} to ' if len(counts) > 1 else ''}{counted(max(counts), 'seed')}"

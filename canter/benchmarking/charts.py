"""A report's charts, as SVG."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator

from canter.benchmarking import statistics
from canter.benchmarking.analysis import Analysis
from canter.benchmarking.curves import curve_of
from canter.benchmarking.statistics import Estimate, estimate
from canter.benchmarking.suite import MEASURES

STYLE = {
    "text.parse_math": False,  # names are text, dollar signs and all
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "svg.fonttype": "none",  # the browser has fonts for any script
    "svg.hashsalt": "canter",
}
WIDTH = 10
BASELINE_STYLES = {"random": ":", "do nothing": "--"}


def draw_all(analysis: Analysis) -> dict[str, bytes]:
    """The charts by name: 'overall', 'profiles', 'improvements' and 'curves <task>'. An empty one is left out."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {f"curves {task}": _curves(analysis, task) for task in analysis.comparison.tasks}
        if analysis.overall:
            colours = [_colour(analysis, method) for method in analysis.overall]
            figures["overall"] = _intervals(analysis.overall, colours, "interquartile mean of normalised scores")
            figures["profiles"] = _profiles(analysis)
        if chances := analysis.improvements:
            named = {f"{x} > {y}": chance for (x, y), chance in chances.items()}
            figures["improvements"] = _intervals(named, [_colour(analysis, x) for x, _ in chances], "probability")
            figures["improvements"].axes[0].axvline(0.5, color="grey", linestyle="--")
            figures["improvements"].axes[0].set_xlim(-0.02, 1.02)
        return {name: _svg(figure) for name, figure in figures.items()}


def _svg(figure: Figure) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    return content.getvalue()


def _colour(analysis: Analysis, method: str) -> str:
    return f"C{analysis.comparison.methods.index(method)}"


def _legend(figure: Figure, lines: Mapping[str, Line2D]) -> None:
    lines = {textwrap.fill(name, 100): line for name, line in lines.items()}
    columns = max(110 // (max(map(len, lines)) + 8), 1)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False)
    rows = math.ceil(sum(name.count("\n") + 1 for name in lines) / columns)
    figure.set_figheight(figure.get_figheight() + 0.25 * rows)


def _intervals(estimates: Mapping[str, Estimate], colours: Sequence[str], label: str) -> Figure:
    names = [textwrap.fill(name, 50) for name in estimates]
    height = max(0.45, 0.2 * max(name.count("\n") + 1 for name in names))
    figure = Figure((WIDTH, 0.9 + height * len(estimates)), layout="constrained")
    axes = figure.add_subplot(xlabel=label, ylim=(len(estimates) - 0.5, -0.5))
    for row, (value, colour) in enumerate(zip(estimates.values(), colours, strict=True)):
        if value.low is not None:
            axes.barh(row, value.high - value.low, 0.55, value.low, color=colour, alpha=0.45)
        axes.plot(value.value, row, "o", color=colour)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(estimates)), names)
    return figure


def _profiles(analysis: Analysis) -> Figure:
    figure = Figure((WIDTH, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="normalised score", ylabel="share of runs above it", ylim=(-0.02, 1.02))
    lowest = min(float(scores.min()) for tasks in analysis.complete.values() for scores in tasks)
    thresholds = np.linspace(max(min(lowest, 0), -1) - 0.02, 1, 200)
    lines = {}
    for method, tasks in analysis.complete.items():
        profile, colour = estimate(statistics.share_above(thresholds), tasks), _colour(analysis, method)
        (lines[method],) = axes.plot(thresholds, profile.value, color=colour)
        if profile.low is not None:
            axes.fill_between(thresholds, profile.low, profile.high, color=colour, alpha=0.15, linewidth=0)
    _legend(figure, lines)
    return figure


def _curves(analysis: Analysis, task: str) -> Figure:
    comparison, lines = analysis.comparison, {}
    figure = Figure((WIDTH, 3.4), layout="constrained")
    by_steps, by_time = panels = figure.subplots(1, 2, sharey=True)
    by_steps.set(xlabel="steps", ylabel=f"evaluation {MEASURES[comparison.measure]}")
    if comparison.measure == "steps":  # on a linear scale, the time limit would dwarf all else
        by_steps.set_yscale("log")
        by_steps.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_time.set(xlabel="wall time (s)")
    for method in comparison.methods:
        if runs := comparison.runs(method, task):
            colour = _colour(analysis, method)
            if curves := [curve for run in runs if (curve := curve_of(run, comparison.measure)) is not None]:
                _draw_seeds(panels, curves, colour)
            if any(run.score and run.is_heuristic for run in runs):
                for axes in panels:
                    axes.axhline(comparison.scores(method, task).mean(), color=colour)
            lines[method] = Line2D([], [], color=colour, linewidth=2)
    baselines = comparison.baselines.get(task, {})
    for name, style in BASELINE_STYLES.items():
        if name in baselines and name not in lines:
            for axes in panels:
                lines[name] = axes.axhline(baselines[name], color="grey", linestyle=style)
    for axes in panels:
        axes.set_xlim(left=0)
    _legend(figure, lines)
    return figure


def _draw_seeds(panels: Sequence[Axes], curves: Sequence[np.ndarray], colour: str) -> None:
    """Draw a thin line for each seed, and a thick one for their mean over the steps that all of them reached."""
    start, end = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    grid = np.linspace(start, end, 200 if start < end else 0)
    mean = np.mean([[np.interp(grid, curve[0], row) for row in curve] for curve in curves], axis=0)
    for row, axes in enumerate(panels):
        for curve in curves:
            axes.plot(curve[row], curve[2], ".-", color=colour, alpha=0.3, linewidth=0.8, markersize=3)
        axes.plot(mean[row], mean[2], color=colour, linewidth=2)

"""The figures of learning curves: a grid with a panel for each env, and the IQM over all envs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from canter.benchmarking import statistics
from canter.benchmarking.analysis import Analysis
from canter.benchmarking.figures import canvas
from canter.benchmarking.figures.bands import Band, Seeds, are_alike, has_failed, over_envs
from canter.benchmarking.figures.canvas import COLUMN, GREY, TEXT_WIDTH, Drawing, Point, listed, sentences
from canter.benchmarking.figures.lettering import fitted
from canter.benchmarking.figures.lines import LEVEL_POINTS, draw_band, draw_level
from canter.benchmarking.figures.lineup import Lineup
from canter.benchmarking.statistics import BOOTSTRAP, STRATIFIED, Estimate, estimate
from canter.benchmarking.suite import MEASURES
from canter.common.text import counted

AVERAGES = {"mean": ("mean", statistics.mean), "iqm": ("IQM", statistics.interquartile_mean)}
BASELINES = {
    name: {"color": GREY, "linewidth": 0.7, "linestyle": dashes, "zorder": 1.5}
    for name, dashes in {"random": (0, (1, 2.5)), "do nothing": (0, (9, 4))}.items()
}
MAX_PANELS = 60
SeedsByTask = Mapping[str, Mapping[str, Seeds]]
ABOUT_SEEDS = (
    "A seed's score is interpolated between its evaluations, and a line spans only the steps that all of its finished "
    "seeds were evaluated over. A single seed has no band."
)
ABOUT_FAILURES = (
    "After a failed run's last evaluation, and wherever a score is not a number, the run counts as the worst score on "
    "its env, or as its worst fellow seed if that is worse."
)
ABOUT_SECONDS = (
    "Each point is at the median time that its seeds took to reach its step. That time includes evaluations, and "
    "depends on the machine and on what ran beside."
)


class Axis(NamedTuple):
    name: str  # of the figure
    title: str
    column: str
    label: str


BY_STEPS = Axis("curves", "Learning curves", "steps", "Environment steps")
BY_SECONDS = Axis("curves_by_seconds", "Learning curves by wall time", "seconds", "Wall time (seconds)")


def by_env(analysis: Analysis, lineup: Lineup, seeds: SeedsByTask) -> Iterator[Drawing]:
    """The grids by steps and by seconds, each on as many pages as it needs."""
    by_steps: dict[str, dict[str, Band]] = {task: {} for task in seeds}
    by_seconds: dict[str, dict[str, Band]] = {task: {} for task in seeds}
    for task, methods in seeds.items():
        for method, each in methods.items():
            if band := each.band(analysis.comparison.average):
                by_steps[task][method] = band
                if (seconds := each.seconds_at(band.x)) is not None:
                    by_seconds[task][method] = band._replace(x=seconds)
    for axis, bands in ((BY_STEPS, by_steps), (BY_SECONDS, by_seconds)):
        if any(bands.values()):
            yield from _pages(analysis, lineup, seeds, bands, axis)


def _pages(
    analysis: Analysis, lineup: Lineup, seeds: SeedsByTask, bands: Mapping[str, Mapping[str, Band]], axis: Axis
) -> Iterator[Drawing]:
    tasks = list(bands)[:MAX_PANELS]
    columns = {1: 1, 2: 2, 4: 2}.get(len(tasks), 3 if len(tasks) <= 12 else 4)
    width, row_height = COLUMN if columns == 1 else TEXT_WIDTH, {1: 2.1, 2: 1.8, 3: 1.4, 4: 1.1}[columns]
    labels, legend_columns = canvas.legend_layout([*lineup.methods, *BASELINES], width)
    legend_height = canvas.LINE_HEIGHT * sum(label.count("\n") + 1.2 for label in labels) / legend_columns
    most_rows = max(int((canvas.TEXT_HEIGHT - legend_height - 0.2) / row_height), 3)
    rows = math.ceil(len(tasks) / columns)
    count = math.ceil(rows / most_rows)
    size = math.ceil(rows / count) * columns
    beyond = [f"Only the first {MAX_PANELS} of {len(bands):,} envs are drawn."] if len(bands) > MAX_PANELS else []
    for page in range(count):
        shown = {task: bands[task] for task in tasks[page * size : (page + 1) * size]}
        figure = canvas.new_figure(width, math.ceil(len(shown) / columns) * row_height + 0.15)
        points = _grid(figure, columns, analysis, lineup, shown, axis)
        methods = {point["method"] for point in points if point["statistic"] != "baseline"}
        baselines = {point["method"] for point in points if point["statistic"] == "baseline"}
        legend = lineup.legend(methods) | {f"{name} (baseline)": BASELINES[name] for name in sorted(baselines)[::-1]}
        canvas.finish(figure, legend, lineup.footnotes(methods) + beyond)
        caption = sentences(_caption(analysis, seeds, shown, axis, points), lineup.remarks(methods), *beyond)
        name = f"{axis.name}_page{page + 1}" if page else axis.name
        yield Drawing(
            name, f"{axis.title} ({page + 1} of {count})" if count > 1 else axis.title, caption, figure, points
        )


def _grid(
    figure: Figure,
    columns: int,
    analysis: Analysis,
    lineup: Lineup,
    bands: Mapping[str, Mapping[str, Band]],
    axis: Axis,
) -> list[Point]:
    comparison, points = analysis.comparison, []
    grid = figure.add_gridspec(math.ceil(len(bands) / columns), columns)
    for index, (task, methods) in enumerate(bands.items()):
        axes = figure.add_subplot(grid[index])
        axes.set_title(fitted(task, (figure.get_figwidth() - 0.2) / columns - 0.33))
        drawn = _levels(axes, analysis, lineup, task)
        for method, band in methods.items():
            about = {"statistic": comparison.average, "env": task, "method": method}
            drawn += draw_band(axes, band, axis.column, lineup.line(method, len(band.x)), len(methods), **about)
        _scale(axes, ticks=5 if columns < 3 else 3)
        if comparison.measure == "steps" and drawn and min(point["value"] for point in drawn) > 0:
            _spread_few_steps(axes)
        if not methods:
            axes.text(0.5, 0.5, "no curves", color=GREY, ha="center", va="center", transform=axes.transAxes)
            axes.set_xticks([])
        if not drawn:
            axes.set_yticks([])
        if index + columns >= len(bands):
            axes.set_xlabel(axis.label)
        if index % columns == 0:
            axes.set_ylabel(_quantity(analysis, is_short=columns > 2))
        points += drawn
    return points


def _quantity(analysis: Analysis, is_short: bool) -> str:
    average, measure = AVERAGES[analysis.comparison.average][0], MEASURES[analysis.comparison.measure]
    separator = "\n" if is_short and " " in measure else " "
    return f"{average[0].upper()}{average[1:]}{separator}{measure}"


def _levels(axes: Axes, analysis: Analysis, lineup: Lineup, task: str) -> list[Point]:
    """Draw the heuristics and the baselines."""
    comparison, points = analysis.comparison, []
    for method in lineup.methods:
        runs = [run for run in analysis.runs(method, task) if run.is_heuristic]
        if runs and len(scores := analysis.scores(method, task)):
            level = estimate(AVERAGES[comparison.average][1], [scores])
            about = {"env": task, "method": method, "seeds": len(scores), "failed": sum(map(has_failed, runs))}
            points.append(draw_level(axes, level, lineup.line(method, LEVEL_POINTS), statistic="heuristic", **about))
    heuristics = {point["method"] for point in points}
    for name, score in comparison.baselines.get(task, {}).items():
        if name in BASELINES and name not in heuristics and math.isfinite(score):
            style = BASELINES[name] | {"label": name}
            points.append(draw_level(axes, Estimate(score), style, statistic="baseline", env=task, method=name))
    return points


def _scale(axes: Axes, ticks: int) -> None:
    axes.set_xlim(0, 1.04 * axes.dataLim.x1 if axes.dataLim.x1 > 0 else 1)
    for axis, count in ((axes.xaxis, ticks), (axes.yaxis, ticks + 1)):
        axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(canvas.short_number)


def _spread_few_steps(axes: Axes) -> None:
    """Use a log scale where the time limit would dwarf the steps that good policies take."""
    if (ratio := axes.dataLim.y1 / axes.dataLim.y0) > 10:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if ratio < 1000 else (1,), numticks=20))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(canvas.short_number)


def _caption(
    analysis: Analysis, seeds: SeedsByTask, bands: Mapping[str, Mapping[str, Band]], axis: Axis, points: Sequence[Point]
) -> str:
    comparison = analysis.comparison
    groups = {
        f"{method} on {task}": (each, method in bands[task]) for task in bands for method, each in seeds[task].items()
    }
    drawn = {name: each for name, (each, is_drawn) in groups.items() if is_drawn}
    counts = sorted({each.count for each in drawn.values()}) or [0]
    how_many = f"{counts[0]} to {counts[-1]} seeds" if len(counts) > 1 else counted(counts[0], "seed")
    kinds = {point["statistic"] for point in points}
    lacks = "evaluations at shared steps" + (", or their times" if axis is BY_SECONDS else "")
    return sentences(
        f"The {MEASURES[comparison.measure]} in the evaluations during training. A line is the "
        f"{AVERAGES[comparison.average][0]} of {how_many}, and its band is a {BOOTSTRAP} at each point.",
        "Fewer steps are better." if comparison.measure == "steps" else "",
        ABOUT_SEEDS,
        ABOUT_SECONDS if axis is BY_SECONDS else "",
        "Heuristics do not learn, so their lines are level." if "heuristic" in kinds else "",
        "Thin grey lines are the baselines." if "baseline" in kinds else "",
        *_about_gaps(drawn, points),
        listed(f"Not drawn, since they lack {lacks}", [name for name in groups if name not in drawn]),
    )


def _about_gaps(drawn: Mapping[str, Seeds], points: Sequence[Point]) -> list[str]:
    return [
        ABOUT_FAILURES if any(point.get("failed") for point in points) else "",
        listed("A line ends where a seed stopped early", [name for name, each in drawn.items() if each.ends_early]),
        listed(
            "Seeds that were never evaluated are left out", [name for name, each in drawn.items() if each.unevaluated]
        ),
    ]


def over_all_envs(analysis: Analysis, lineup: Lineup, seeds: SeedsByTask) -> Iterator[Drawing]:
    """The IQM of normalised scores during training, for the methods that have every env."""
    groups = {
        method: {task: seeds[task][method] for task in analysis.normalised[method]}
        for method in lineup.methods
        if method in lineup.complete and all(method in seeds[task] for task in analysis.normalised[method])
    }
    by_steps = all(are_alike([each.budget for each in tasks.values()]) for tasks in groups.values())
    bands = {}
    for method, tasks in groups.items():
        units = {task: 1.0 if by_steps else _budget(seeds[task], method) for task in tasks}
        if band := over_envs(analysis, tasks, units):
            bands[method] = band
    if not bands:
        return
    figure, points = canvas.new_figure(COLUMN, 2.15), []
    axes, column = figure.add_subplot(ylabel="IQM of normalised scores"), "steps" if by_steps else "share_of_steps"
    trained = {method for methods in seeds.values() for method in methods}
    heuristics = [method for method in lineup.complete if method not in trained]
    for method in heuristics:
        about = {"statistic": "heuristic", "method": method, "seeds": sum(map(len, analysis.complete[method]))}
        points.append(draw_level(axes, analysis.overall[method], lineup.line(method, LEVEL_POINTS), **about))
    for method, band in bands.items():
        style = lineup.line(method, len(band.x))
        points += draw_band(axes, band, column, style, len(bands), statistic="iqm", method=method)
    _scale(axes, ticks=5)
    label, about_axis = BY_STEPS.label, ""
    if not by_steps:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        label, about_axis = (
            "Share of each env's steps",
            "Budgets differ, so steps are a share of the budget on each env.",
        )
        if not all(are_alike([each.budget for name, each in some.items() if name in bands]) for some in seeds.values()):
            label = "Share of each method's own steps (budgets differ)"
            about_axis += " They also differ between methods, so this does not compare how many steps methods need."
    axes.set_xlabel(label)
    methods = [*bands, *heuristics]
    canvas.finish(figure, lineup.legend(methods), lineup.footnotes(methods))
    caption = sentences(
        f"The interquartile mean (IQM) of all runs' normalised evaluations on all envs. The band is {STRATIFIED}.",
        analysis.about_normalisation,
        about_axis,
        ABOUT_SEEDS,
        "Heuristics do not learn, so their lines are level." if heuristics else "",
        *_about_gaps({f"{name} on {task}": each for name in bands for task, each in groups[name].items()}, points),
        lineup.about_partial,
        listed(
            "Not drawn, since they lack evaluations at shared steps", [m for m in lineup.complete if m not in methods]
        ),
        lineup.remarks(methods),
    )
    yield Drawing("iqm_curves", "Learning curves over all envs", caption, figure, points)


def _budget(seeds: Mapping[str, Seeds], method: str) -> float:
    """The steps that the method trained for on a task. If none of its runs finished, the most that any run did."""
    if np.isfinite(seeds[method].budget):
        return max(seeds[method].budget, 1.0)
    return max(float(each.steps.max(initial=1)) for each in seeds.values())

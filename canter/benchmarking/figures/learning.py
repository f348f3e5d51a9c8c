"""The grids of learning curves, by steps and by seconds, with a panel for each env."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from canter.benchmarking import statistics
from canter.benchmarking.analysis import Analysis
from canter.benchmarking.figures import canvas
from canter.benchmarking.figures.bands import Band, Seeds, SeedsByTask
from canter.benchmarking.figures.canvas import FEW_LINES, GREY, THIN, Drawing, Point, listed, sentences
from canter.benchmarking.figures.lines import LEVEL_POINTS, draw_band, draw_level
from canter.benchmarking.figures.lineup import Lineup
from canter.benchmarking.figures.panels import Grid, scale
from canter.benchmarking.statistics import BOOTSTRAP, Estimate, estimate
from canter.benchmarking.suite import MEASURES
from canter.common.text import counted

AVERAGES = {"mean": ("mean", statistics.mean), "iqm": ("IQM", statistics.interquartile_mean)}
BASELINES = {
    name: {"color": GREY, "linewidth": 0.7, "linestyle": dashes, "zorder": 1.5, "label": name}
    for name, dashes in {"random": (0, (1, 2.5)), "do nothing": (0, (9, 4))}.items()
}
MAX_PANELS = 60
POINTS_IN_A_GRID, FEWEST_POINTS, MOST_POINTS = 16_000, 25, 200  # the last two are for one line
DWARFING = 8  # on a linear axis, a value this many times another squeezes that one into a corner
ABOUT_HEURISTICS = "Heuristics do not learn, so their lines are level."
ABOUT_LOG = "An axis is logarithmic where the lines differ greatly in their range."
ABOUT_SECONDS = (
    "Each point is at the median time that its seeds took to reach its step. That time includes evaluations, and "
    "depends on the machine and on what ran beside."
)
Bands = Mapping[str, Mapping[str, Band]]  # by task, and then by method


class XAxis(NamedTuple):
    name: str  # of the figure
    title: str
    column: str
    label: str


BY_STEPS = XAxis("curves", "Learning curves", "steps", "Timesteps")
BY_SECONDS = XAxis("curves_by_seconds", "Learning curves by wall time", "seconds", "Wall time (s)")


def curves(analysis: Analysis, lineup: Lineup, seeds: SeedsByTask) -> Iterator[Drawing]:
    """The grids by steps and by seconds, each on as many pages as it needs."""
    tasks = analysis.tasks[:MAX_PANELS]
    lines = sum(len(seeds[task]) for task in tasks)
    most = min(max(POINTS_IN_A_GRID // max(lines, 1), FEWEST_POINTS), MOST_POINTS)
    by_steps: dict[str, dict[str, Band]] = {task: {} for task in tasks}
    by_seconds: dict[str, dict[str, Band]] = {task: {} for task in tasks}
    for task in tasks:
        for method, each in seeds[task].items():
            if band := each.band(analysis.comparison.average, most):
                by_steps[task][method] = band
                if (seconds := each.seconds_at(band.x)) is not None:
                    by_seconds[task][method] = band._replace(x=seconds)
    for axis, bands in ((BY_STEPS, by_steps), (BY_SECONDS, by_seconds)):
        if any(bands.values()):
            yield from _pages(analysis, lineup, seeds, bands, axis)


def _pages(analysis: Analysis, lineup: Lineup, seeds: SeedsByTask, bands: Bands, axis: XAxis) -> Iterator[Drawing]:
    comparison, total = analysis.comparison, len(analysis.tasks)
    grid = Grid(list(bands), [*lineup.methods, *map(_baseline_label, BASELINES)])
    beyond = [f"Only the first {len(bands)} of {total:,} envs are drawn."] if total > len(bands) else []
    average = AVERAGES[comparison.average][0]
    y_label = f"{average[0].upper()}{average[1:]} {MEASURES[comparison.measure]}"
    for number, tasks in enumerate(grid.pages, 1):
        panels, points = grid.panels(tasks), []
        for task, axes in panels.items():
            points += _panel(axes, analysis, lineup, task, bands[task], axis, grid.columns)
        methods = {point["method"] for point in points if point["statistic"] != "baseline"}
        baselines = {point["method"] for point in points if point["statistic"] == "baseline"}
        legend = {_baseline_label(name): style for name, style in BASELINES.items() if name in baselines}
        notes = lineup.footnotes(methods) + beyond
        grid.finish(list(panels.values()), axis.label, y_label, lineup.legend(methods) | legend, notes)
        caption = sentences(
            _caption(analysis, seeds, {task: bands[task] for task in tasks}, axis, points),
            ABOUT_LOG if any("log" in (axes.get_xscale(), axes.get_yscale()) for axes in panels.values()) else "",
            lineup.remarks(methods),
            *beyond,
        )
        name = f"{axis.name}_page{number}" if number > 1 else axis.name
        title = f"{axis.title} ({number} of {len(grid.pages)})" if len(grid.pages) > 1 else axis.title
        yield Drawing(name, title, caption, canvas.figure_of(panels[tasks[0]]), points)


def _panel(
    axes: Axes, analysis: Analysis, lineup: Lineup, task: str, bands: Mapping[str, Band], axis: XAxis, columns: int
) -> list[Point]:
    comparison = analysis.comparison
    points = _levels(axes, analysis, lineup, task)
    is_crowded = columns > 3 or (columns > 2 and len(bands) > FEW_LINES)
    for method, band in bands.items():
        style = {**lineup.line(method, len(band.x)), **({"linewidth": THIN, "markersize": 2.8} if is_crowded else {})}
        about = {"statistic": comparison.average, "env": task, "method": method}
        points += draw_band(axes, band, axis.column, style, len(bands), **about)
    # An episode without success counts as the time limit, which dwarfs the steps of a good policy.
    log_y = comparison.measure == "steps" and 0 < DWARFING * axes.dataLim.y0 < axes.dataLim.y1
    scale(axes, ticks=5 if columns < 3 else 3, log_x=needs_log(bands.values()), log_y=log_y)
    if not bands:
        axes.text(0.5, 0.5, "no curves", color=GREY, ha="center", va="center", transform=axes.transAxes)
        axes.set_xticks([])
    if not points:
        axes.set_yticks([])
    return points


def needs_log(bands: Collection[Band]) -> bool:
    """Whether one method trained for so much longer than another that a linear axis would hide that one's curve."""
    ends = [band.x[-1] for band in bands]
    return bool(bands) and max(ends) >= DWARFING * min(ends) and all(band.x.min() > 0 for band in bands)


def _levels(axes: Axes, analysis: Analysis, lineup: Lineup, task: str) -> list[Point]:
    """Draw the heuristics and the baselines."""
    comparison, points = analysis.comparison, []
    for method in lineup.methods:
        runs = [run for run in analysis.runs(method, task) if run.is_heuristic]
        if runs and len(scores := analysis.scores(method, task)):
            level = estimate(AVERAGES[comparison.average][1], [scores])
            failed = sum(run.has_failed for run in runs)
            about = {"env": task, "method": method, "seeds": len(scores), "failed": failed}
            points.append(draw_level(axes, level, lineup.line(method, LEVEL_POINTS), statistic="heuristic", **about))
    heuristics = {point["method"] for point in points}
    for name, score in comparison.baselines.get(task, {}).items():
        if name in BASELINES and name not in heuristics and math.isfinite(score):
            about = {"statistic": "baseline", "env": task, "method": name}
            points.append(draw_level(axes, Estimate(score), BASELINES[name], **about))
    return points


def _baseline_label(name: str) -> str:
    return f"{name} (baseline)"


def _caption(analysis: Analysis, seeds: SeedsByTask, bands: Bands, axis: XAxis, points: Sequence[Point]) -> str:
    comparison = analysis.comparison
    drawn = {f"{method} on {task}": seeds[task][method] for task in bands for method in bands[task]}
    left_out = [f"{method} on {task}" for task in bands for method in seeds[task] if method not in bands[task]]
    counts = sorted({each.count for each in drawn.values()})
    how_many = f"{counts[0]} to {counts[-1]} seeds" if len(counts) > 1 else counted(sum(counts), "seed")
    runs = [run for task in bands for method in bands[task] for run in analysis.runs(method, task)]
    continued = {run.method for run in runs if run.settings.get("init_from") or run.settings.get("trained_agent")}
    kinds = {point["statistic"] for point in points}
    lacks = "evaluations at shared steps" + (", or their times" if axis is BY_SECONDS else "")
    line = (
        f"A line is the {AVERAGES[comparison.average][0]} of {how_many}, and at each point its band is a {BOOTSTRAP}."
    )
    return sentences(
        f"The {MEASURES[comparison.measure]} in the evaluations during training.",
        "Fewer steps are better." if comparison.measure == "steps" else "",
        line if max(counts, default=0) > 1 else "",
        ABOUT_SECONDS if axis is BY_SECONDS else "",
        ABOUT_HEURISTICS if "heuristic" in kinds else "",
        "Thin grey lines are the baselines." if "baseline" in kinds else "",
        listed("Steps and seconds leave out the earlier training that these start from", sorted(continued)),
        about_seeds(drawn, points),
        listed(f"Not drawn, since they lack {lacks}", left_out),
    )


def about_seeds(drawn: Mapping[str, Seeds], points: Sequence[Point]) -> str:
    """The sentences of a caption that say how these seeds, by their method and task, were brought into line."""
    failures = (
        "After a failed run's last evaluation, and wherever a score is not a number, the run counts as the worst "
        "score on its env, or as its worst fellow seed if that is worse."
    )
    unaligned = (
        "Where seeds were evaluated at different steps, scores are interpolated, and a line spans only the steps "
        "that all of its finished seeds cover."
    )
    unevaluated = [name for name, each in drawn.items() if each.unevaluated]
    return sentences(
        "A single seed has no band." if any(each.count == 1 for each in drawn.values()) else "",
        unaligned if not all(each.is_aligned for each in drawn.values()) else "",
        "Long curves are drawn at evenly spread steps." if any(point.get("is_thinned") for point in points) else "",
        failures if any(point.get("failed") for point in points) else "",
        listed("A line ends where a seed stopped early", [name for name, each in drawn.items() if each.ends_early]),
        listed("Seeds that were never evaluated are left out of", unevaluated),
    )

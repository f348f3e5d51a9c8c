"""The figure of the IQM of normalised scores during training, over all envs."""

import math
from collections.abc import Iterator, Mapping

from matplotlib.ticker import PercentFormatter

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.figures import canvas
from canter.benchmarking.figures.bands import Seeds, SeedsByTask, are_alike, over_envs
from canter.benchmarking.figures.canvas import COLUMN, Drawing, listed, sentences
from canter.benchmarking.figures.learning import ABOUT_HEURISTICS, ABOUT_LOG, BY_STEPS, about_seeds, needs_log
from canter.benchmarking.figures.lines import LEVEL_POINTS, draw_band, draw_level
from canter.benchmarking.figures.lineup import Lineup
from canter.benchmarking.figures.panels import scale
from canter.benchmarking.statistics import STRATIFIED


def iqm_curves(analysis: Analysis, lineup: Lineup, seeds: SeedsByTask) -> Iterator[Drawing]:
    """A line for each method that has every env. Where budgets differ by env, steps are a share of each."""
    groups = {
        method: {task: seeds[task][method] for task in analysis.scored_tasks}
        for method in lineup.methods
        if method in lineup.complete and all(method in seeds[task] for task in analysis.scored_tasks)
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
    scale(axes, ticks=5, log_x=(is_log := by_steps and needs_log(bands.values())))
    label, about_axis = BY_STEPS.label, ABOUT_LOG if is_log else ""
    if not by_steps:
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        label = "Share of each env's steps"
        about_axis = "Budgets differ between envs, so steps are a share of the budget on each."
        if not all(are_alike([each.budget for name, each in some.items() if name in bands]) for some in seeds.values()):
            label = "Share of each method's own steps (budgets differ)"
            about_axis += " They also differ between methods, so this does not compare how many steps methods need."
    axes.set_xlabel(label)
    methods = [*bands, *heuristics]
    canvas.finish(figure, lineup.legend(methods), lineup.footnotes(methods))
    unevaluated = [method for method in lineup.complete if method not in methods]
    caption = sentences(
        f"The interquartile mean (IQM) of all runs' normalised evaluations on all envs. The band is {STRATIFIED}.",
        analysis.about_normalisation,
        about_axis,
        ABOUT_HEURISTICS if heuristics else "",
        about_seeds({f"{name} on {task}": each for name in bands for task, each in groups[name].items()}, points),
        lineup.about_partial,
        listed("Not drawn, since they lack evaluations at shared steps", unevaluated),
        lineup.remarks(methods),
    )
    yield Drawing("iqm_curves", "Learning curves over all envs", caption, figure, points)


def _budget(seeds: Mapping[str, Seeds], method: str) -> float:
    """The steps that the method trained for on a task. If none of its runs finished, the most that any run did."""
    if not math.isnan(seeds[method].budget):
        return max(seeds[method].budget, 1.0)
    return max(float(each.steps.max(initial=1)) for each in seeds.values())

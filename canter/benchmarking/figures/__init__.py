"""A report's figures as PDF, SVG and PNG, and the points that they draw as CSV."""

from collections.abc import Iterator
from pathlib import Path

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.figures import learning, overall, summaries
from canter.benchmarking.figures.bands import seeds_by_task
from canter.benchmarking.figures.canvas import Drawing, paper_style
from canter.benchmarking.figures.files import (
    EVALUATIONS,
    FOLDER,
    POINTS,
    Chart,
    remove_others,
    save,
    write_evaluations,
    write_points,
)
from canter.benchmarking.figures.lineup import Lineup

__all__ = ["EVALUATIONS", "FOLDER", "POINTS", "Chart", "draw", "write_figures"]


def write_figures(analysis: Analysis, folder: Path) -> list[Chart]:
    """Write figures/, curves.csv and evaluations.csv. A figure with nothing to show is left out.

    :param analysis: The comparison to draw.
    :param folder: The report's folder.
    """
    charts, points = [], []
    for drawing in draw(analysis):
        charts.append(save(drawing, folder / FOLDER))
        points += [{"figure": drawing.name} | point for point in drawing.points]
    write_points(folder / POINTS, points)
    write_evaluations(folder / EVALUATIONS, analysis.comparison)
    remove_others(folder / FOLDER, charts)
    return charts


def draw(analysis: Analysis) -> Iterator[Drawing]:
    """Yield each figure, while matplotlib has the settings that it must be saved with.

    :param analysis: The comparison to draw.
    """
    if not analysis.methods:
        return
    with paper_style([*analysis.methods, *analysis.tasks]):
        lineup = Lineup(analysis)
        seeds = seeds_by_task(analysis, lineup.methods)
        yield from learning.curves(analysis, lineup, seeds)
        yield from overall.iqm_curves(analysis, lineup, seeds)
        for figure in (summaries.aggregates, summaries.profiles, summaries.improvement):
            yield from figure(analysis, lineup)

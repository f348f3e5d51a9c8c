"""Draws a band or a level in a panel, and returns the points that it drew."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from canter.benchmarking.figures.bands import Band
from canter.benchmarking.figures.canvas import FEW_LINES, THIN, Point, Style, fill
from canter.benchmarking.statistics import Estimate

LEVEL_POINTS = 21  # for its markers


def draw_band(axes: Axes, band: Band, column: str, style: Style, among: int, **about: Any) -> list[Point]:
    """Draw a curve `among` so many methods. Its points have x in `column`, and the other columns in `about`."""
    if among > FEW_LINES:
        style = {**style, "linewidth": THIN}
    axes.plot(band.x, band.value, **style)
    x = band.x.astype(int) if column == "steps" else band.x
    columns = {column: x, "value": band.value, "failed": band.failed}
    if band.low is not None and band.high is not None:
        fill(axes, band.x, band.low, band.high, style, among)
        columns |= {"low": band.low, "high": band.high}
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), seeds=band.seeds, is_thinned=band.is_thinned, **about) for row in rows]


def draw_level(axes: Axes, level: Estimate, style: Style, **about: Any) -> Point:
    """Draw the score of a policy that does not learn, across the whole panel."""
    across = np.linspace(0, 1, LEVEL_POINTS)
    axes.plot(across, np.full(LEVEL_POINTS, level.value), transform=axes.get_yaxis_transform(), scalex=False, **style)
    if level.low is not None:
        axes.axhspan(level.low, level.high, color=style["color"], alpha=0.1, linewidth=0)
    return point_of(level, **about)


def point_of(estimate: Estimate, **about: Any) -> Point:
    return about | {name: float(value) for name, value in estimate._asdict().items() if value is not None}

"""Draws runs' learning curves."""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from canter.common.errors import CanterError
from canter.common.files import atomic_path, prepare_output, writing
from canter.runs.curves import Curve, read_episodes, read_mean_returns, read_terms
from canter.runs.folder import RunFolder
from canter.runs.hub.reference import cached_reference

FORMATS = (".png", ".svg", ".pdf", ".jpg")
TERM_COLUMNS = 4
MAX_DOTS = 2000
INCHES_PER_LETTER = 0.085  # in a legend


def write_plot(runs: Sequence[RunFolder], path: Path) -> None:
    write_figure(lambda: draw(runs), path)


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise CanterError(f"the plot's name should end in {', '.join(FORMATS)}, and '{path}' does not.")


def write_figure(make_figure: Callable[[], Figure], path: Path, dpi: int = 110) -> None:
    check_format(path)
    with matplotlib.rc_context({"text.parse_math": False}):  # names are text, dollar signs and all
        figure = make_figure()
        prepare_output(path)
        with atomic_path(path, keep_suffix=True) as partial, writing(path):
            figure.savefig(partial, dpi=dpi)


def draw(runs: Sequence[RunFolder]) -> Figure:
    terms = [read_terms(run) for run in runs]
    names = list(dict.fromkeys(name for run_terms in terms for name in run_terms))
    rows = math.ceil(len(names) / TERM_COLUMNS)
    figure = Figure((12, 4.2 + 2.1 * rows + 0.2 * math.ceil(len(runs) / 3)), layout="constrained")
    grid = figure.add_gridspec(1 + rows, TERM_COLUMNS, height_ratios=[2] + [1] * rows)
    training = [read_episodes(run) for run in runs]
    _panel(figure.add_subplot(grid[0, :2]), "Training return per episode", training, smooth=True)
    evaluations = [read_mean_returns(run) for run in runs]
    _panel(figure.add_subplot(grid[0, 2:]), "Evaluation: mean return", evaluations, smooth=False)
    for index, name in enumerate(names):
        axes = figure.add_subplot(grid[1 + index // TERM_COLUMNS, index % TERM_COLUMNS])
        _panel(axes, f"{name}, per episode", [run_terms.get(name) for run_terms in terms], smooth=True)
    add_legend(figure, [run.path for run in runs])
    return figure


def add_legend(figure: Figure, paths: Sequence[Path]) -> None:
    handles = [Line2D([], [], color=color_of(index, len(paths))) for index in range(len(paths))]
    labels = _labels(paths)
    columns = int(figure.get_figwidth() / (0.6 + INCHES_PER_LETTER * max(map(len, labels))))
    figure.legend(handles, labels, loc="outside upper center", ncols=min(max(columns, 1), 3), frameon=False)


def color_of(index: int, count: int) -> str:
    """Return the colour of one of `count` runs. Matplotlib's own repeat after ten."""
    return f"C{index}" if count <= 10 else to_hex(matplotlib.colormaps["turbo"](index / (count - 1)))


def style_axes(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _panel(axes: Axes, title: str, curves: Sequence[Curve | None], smooth: bool) -> None:
    style_axes(axes, title)
    for index, curve in enumerate(curves):
        color = color_of(index, len(curves))
        if curve and smooth:
            every = math.ceil(len(curve.steps) / MAX_DOTS)
            axes.plot(curve.steps[::every], curve.values[::every], ".", color=color, alpha=0.25, markersize=3)
            axes.plot(curve.steps, trailing_mean(curve.values), color=color)
        elif curve:
            axes.plot(curve.steps, curve.values, "o-", color=color, markersize=3)
        if curve and curve.is_cut is not None and curve.is_cut.any():
            steps, values = curve.steps[curve.is_cut], curve.values[curve.is_cut]
            marks = axes.plot(steps, values, "o", color=color, markerfacecolor="white")
            axes.legend(marks, ["an endless episode was cut"], frameon=False)
    if not any(curves):
        axes.text(0.5, 0.5, "none recorded", transform=axes.transAxes, ha="center", color="grey")
        axes.set(xticks=[], yticks=[])


def trailing_mean(values: np.ndarray) -> np.ndarray:
    """Average over a window of a twentieth of the values, and at most 100."""
    window = np.ones(min(max(len(values) // 20, 1), 100))
    return np.asarray((np.convolve(values, window) / np.convolve(np.ones(len(values)), window))[: len(values)])


def _labels(runs: Sequence[Path]) -> list[str]:
    """Label each run with enough of its path to tell it apart, and at least the algorithm's folder."""
    paths = [run.resolve() for run in runs]
    from_hub = {path: f"hf:{found.repo}@{path.name[:8]}" for path in paths if (found := cached_reference(path))}
    shared = os.path.commonpath([path.parent.parent for path in paths if path not in from_hub] or paths)
    return [from_hub.get(path) or str(path.relative_to(shared)) for path in paths]

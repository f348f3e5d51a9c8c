"""What all figures share: their size and type on paper, the legend, the footnotes and a band's artists."""

import contextlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from canter.benchmarking.figures.lettering import fitted, fonts_for, width_of
from canter.common.text import counted

COLUMN, TEXT_WIDTH, TEXT_HEIGHT = 3.25, 5.5, 8.6  # inches: ICML's column, and NeurIPS's page less a caption
FONT_SIZE, LINE_HEIGHT = 7, 0.12  # points, and inches
LEGEND_KEY = 0.48  # the inches of an entry besides its text
FEW_LINES, THIN = 6, 0.85  # more lines than that in a panel are this thin, in points
GREY = "#666666"
STYLE = {
    "text.parse_math": False,  # names are text, dollar signs and all
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.titlepad": 4,
    "axes.labelpad": 2.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.labelsize": FONT_SIZE,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.4,
    "lines.markeredgewidth": 0.6,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.3,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    **{f"{axis}tick.major.{name}": size for axis in "xy" for name, size in {"size": 2, "width": 0.6, "pad": 2}.items()},
    **{f"{axis}tick.minor.{name}": size for axis in "xy" for name, size in {"size": 1.3, "width": 0.4}.items()},
    "path.simplify": False,
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "figure.dpi": 300,
    "svg.fonttype": "path",  # needs no font where it is opened
    "svg.hashsalt": "canter",
}
Point = dict[str, Any]  # a row of curves.csv
Style = Mapping[str, Any]  # the keywords of `Axes.plot`


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure
    points: list[Point]


@contextlib.contextmanager
def paper_style(names: Iterable[str]) -> Iterator[None]:
    """Replace the user's matplotlib settings with ours, which have fonts for the `names`."""
    with matplotlib.style.context(["default", STYLE]):
        matplotlib.rcParams["font.family"] = fonts_for(names)
        yield


def new_figure(width: float, height: float) -> Figure:
    figure = Figure((width, height))
    FigureCanvasAgg(figure)  # whose one renderer then measures every text
    return figure


def figure_of(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def finish(figure: Figure, legend: Mapping[str, Style], footnotes: Sequence[str]) -> None:
    """Add the legend and the footnotes, and fix the layout for all formats."""
    share = add_legend(figure, legend, footnotes) / figure.get_figheight()
    ConstrainedLayoutEngine(w_pad=0.04, h_pad=0.03, rect=(0, share, 1, 1 - share)).execute(figure)


def add_legend(figure: Figure, legend: Mapping[str, Style], footnotes: Sequence[str]) -> float:
    """Make the figure taller, for the legend and the footnotes below its panels. Returns by how many inches."""
    width, panels = figure.get_size_inches()
    below = 0.03
    if footnotes:
        text = "\n".join(fitted(note, width - 0.1) for note in footnotes)
        note = figure.text(width / 2, below, text, ha="center", va="bottom", transform=figure.dpi_scale_trans)
        below += note.get_window_extent().height / figure.dpi + 0.06
    if legend:
        labels, columns = legend_layout(legend, width)
        keys = [Line2D([], [], **style) for style in legend.values()]
        place = {"bbox_to_anchor": (width / 2, below), "bbox_transform": figure.dpi_scale_trans}
        box = figure.legend(keys, ["."] * len(keys), loc="lower center", ncols=columns, **place)
        for entry, label in zip(box.get_texts(), labels, strict=True):
            entry.set_text(label)  # matplotlib 3.9 skips a label that starts with an underscore
        below += box.get_window_extent().height / figure.dpi + 0.05
    figure.set_figheight(panels + below)
    return below


def legend_layout(names: Collection[str], width: float) -> tuple[list[str], int]:
    """The labels, and the number of columns that they fit in."""
    labels = [fitted(name, width - LEGEND_KEY - 0.1) for name in names]
    widths = np.array([width_of(label) + LEGEND_KEY for label in labels])
    for rows in range(1, len(labels)):
        columns = math.ceil(len(labels) / rows)
        if sum(column.max() for column in np.array_split(widths, columns)) <= width:
            return labels, columns
    return labels, 1


def fill(axes: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, style: Style, among: int, **more: Any) -> None:
    """Draw an interval, which is fainter `among` more methods. At a single x, it is a bar."""
    if len(x) == 1:
        axes.vlines(x, low, high, color=style["color"], alpha=0.4, linewidth=2.5)
    else:
        axes.fill_between(
            x, low, high, color=style["color"], alpha=0.2 if among <= FEW_LINES else 0.1, linewidth=0, **more
        )


def short_number(value: float, _position: float | None = None) -> str:
    """A tick's label, such as 250k."""
    size, suffix = next(((10.0**n, s) for n, s in ((9, "B"), (6, "M"), (3, "k")) if abs(value) >= 10**n), (1, ""))
    return f"{value / size + 0:.9g}{suffix}".replace("-", "\N{MINUS SIGN}")


def listed(start: str, names: Sequence[str], most: int = 8) -> str:
    """A sentence for a caption that ends with the `names`, or nothing if there are none."""
    more = f"; and {counted(len(names) - most, 'other')}" if len(names) > most else ""
    return f"{start}: {'; '.join(names[:most])}{more}." if names else ""


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))

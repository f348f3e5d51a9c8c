"""Lays out a grid of panels, and gives each its scales and ticks.

matplotlib's own layout measures every text several times, which takes too long for 57 panels.
"""

import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullFormatter

from canter.benchmarking.figures import canvas
from canter.benchmarking.figures.canvas import COLUMN, LINE_HEIGHT, TEXT_HEIGHT, TEXT_WIDTH, Style
from canter.benchmarking.figures.lettering import fitted, width_of

PANEL_HEIGHTS = {1: 1.75, 2: 1.45, 3: 1.1, 4: 0.68}  # in inches, by the number of columns
TICKS_HEIGHT, EDGE = 0.22, 0.12  # between two rows; for half of the last tick's label


class Grid:
    """The shape that all pages of a grid share."""

    def __init__(self, titles: Sequence[str], legend: Sequence[str]) -> None:
        self.columns = {1: 1, 2: 2, 4: 2}.get(len(titles), 3 if len(titles) <= 12 else 4)
        self.width = COLUMN if self.columns == 1 else TEXT_WIDTH
        self.titles = {title: fitted(title, (self.width - 0.2) / self.columns - 0.3) for title in titles}
        self._title_height = LINE_HEIGHT * max(title.count("\n") + 1 for title in self.titles.values())
        self._row_height = PANEL_HEIGHTS[self.columns] + self._title_height + TICKS_HEIGHT
        labels, legend_columns = canvas.legend_layout(legend, self.width)
        legend_height = LINE_HEIGHT * sum(label.count("\n") + 1.2 for label in labels) / legend_columns
        most_rows = max(int((TEXT_HEIGHT - legend_height - 0.2) / self._row_height), 3)
        rows = math.ceil(len(titles) / self.columns)
        size = math.ceil(rows / math.ceil(rows / most_rows)) * self.columns
        self.pages = [titles[start : start + size] for start in range(0, len(titles), size)]

    def panels(self, titles: Sequence[str]) -> dict[str, Axes]:
        """The empty panels of a new page."""
        rows = math.ceil(len(titles) / self.columns)
        figure = canvas.new_figure(self.width, rows * self._row_height + LINE_HEIGHT + 0.08)
        cells = figure.add_gridspec(rows, self.columns)
        panels = {title: figure.add_subplot(cells[index]) for index, title in enumerate(titles)}
        for title, axes in panels.items():
            axes.set_title(self.titles[title], y=1)
        return panels

    def finish(
        self, panels: Sequence[Axes], x_label: str, y_label: str, legend: Mapping[str, Style], notes: Sequence[str]
    ) -> None:
        """Label the outer panels, add the legend and the footnotes, and place the panels."""
        figure, panel_height = canvas.figure_of(panels[0]), PANEL_HEIGHTS[self.columns]
        below = canvas.add_legend(figure, legend, notes)
        y_label = fitted(y_label, panel_height + TICKS_HEIGHT)
        numbers = [{canvas.short_number(tick) for tick in axes.get_yticks()} for axes in panels]
        first, widest = (max(map(width_of, {"0"}.union(*some))) + 0.08 for some in (numbers[:: self.columns], numbers))
        left, gap = first + LINE_HEIGHT * (y_label.count("\n") + 1) + 0.02, widest + EDGE
        room = self.width - left - gap * (self.columns - 1)
        title = max(width_of(axes.get_title()) for axes in panels)
        right = max(EDGE, (title - (room - EDGE) / self.columns) / 2 + 0.04)  # a title may be wider than its panel
        panel_width = (room - right) / self.columns
        height = figure.get_figheight()
        figure.subplots_adjust(
            left=left / self.width,
            right=1 - right / self.width,
            bottom=(below + TICKS_HEIGHT + LINE_HEIGHT + 0.02) / height,
            top=1 - (self._title_height + 0.06) / height,
            wspace=gap / panel_width,
            hspace=(self._row_height - panel_height) / panel_height,
        )
        for index, axes in enumerate(panels):
            axes.xaxis.set_label_coords(0.5, -0.2 / panel_height)
            axes.yaxis.set_label_coords(-first / panel_width, 0.5)
            axes.set_xlabel(x_label if index + self.columns >= len(panels) else "")
            axes.set_ylabel("" if index % self.columns else y_label)


def scale(axes: Axes, ticks: int, log_x: bool = False, log_y: bool = False) -> None:
    """Fix the limits and about so many ticks of a panel whose lines have been drawn. A linear x starts at 0."""
    if log_x:
        axes.set_xscale("log")
    else:
        axes.set_xlim(0, 1.04 * axes.dataLim.x1 if axes.dataLim.x1 > 0 else 1)
    if log_y:
        axes.set_yscale("log")
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    _fix_ticks(axes.xaxis, ticks)
    _fix_ticks(axes.yaxis, ticks + 1)


def _fix_ticks(axis: Axis, count: int) -> None:
    low, high = axis.get_view_interval()
    choices: list[Locator]
    if axis.get_scale() == "log":
        axis.set_minor_formatter(NullFormatter())  # the minor ticks show that it is logarithmic
        choices = [LogLocator(subs=subs, numticks=99) for subs in ((1,), (1, 3), (1, 2, 5))]
    else:
        choices = [MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]) for bins in (count, count + 1)]
    for locator in choices:
        if len(ticks := [tick for tick in locator.tick_values(low, high) if low <= tick <= high]) >= 3:
            break
        if len(ticks) == 2 and isinstance(axis, XAxis) and count <= 3:  # more would not fit
            break
    axis.set_ticks(ticks[:: math.ceil(len(ticks) / (count + 1)) or 1])
    axis.set_major_formatter(canvas.short_number)

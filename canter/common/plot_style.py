"""The colours, dashes and markers that tell lines apart, also in grey and for colour-blind readers."""

from typing import Any

# Okabe and Ito's palette, without the yellow that is too faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2, 1.5)))
MARKERS = ("o", "s", "^", "D", "v", "X", "p", ">")
DISTINCT_MARKERS = 2 * len(MARKERS)  # filled, and then hollow
MARKERS_ON_A_LINE = 5


def line_style(index: int) -> dict[str, Any]:
    """The keywords of `Axes.plot` for a line. The first 16 lines differ in their marker alone.

    :param index: The line's place in the legend, from 0.
    """
    colour, is_hollow = COLOURS[index % len(COLOURS)], index // len(MARKERS) % 2
    return {
        "color": colour,
        "linestyle": DASHES[index % len(DASHES)],
        "marker": MARKERS[index % len(MARKERS)],
        "markerfacecolor": "white" if is_hollow else colour,
    }


def marked_points(index: int, points: int) -> slice:
    """The `markevery` of a line: a few of its points, which are staggered so that lines do not hide each other's.

    :param index: The line's place in the legend, from 0.
    :param points: How many points the line has.
    """
    period = max(points // MARKERS_ON_A_LINE, 1)
    return slice(int(index * 0.382 % 1 * period + 0.5) % period, None, period)

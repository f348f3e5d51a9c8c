"""Sets grids of scores as booktabs tables, and splits one that is too large for a page."""

import itertools
import math
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from canter.benchmarking.latex_text import CHARACTER_MACRO, latex_text

MACROS = r"""\providecommand{\canterstack}[2][t]{\begin{tabular}[#1]{@{}r@{}}#2\end{tabular}}
\providecommand{\cantername}[1]{\begin{tabular}[t]{@{}l@{}}#1\end{tabular}}
"""
# The size of one part of a table, in characters and lines. LaTeX shrinks one that is still too wide.
PAGE_WIDTH, PAGE_LINES, COLUMN_GAP = 86, 36, 2
NAME_WIDTH, HEADING_WIDTH = 32, 16
SMALL = 0.8  # the size of an interval's characters
FLOATS_IN_A_ROW = 30  # LaTeX can hold back only 52


class Cell(NamedTuple):
    value: str  # as printed
    interval: str = ""
    marks: tuple[str, ...] = ()
    is_best: bool = False


class Grid(NamedTuple):
    label: str
    title: str
    caption: str  # never a user's text
    corner: str
    columns: dict[str, dict[str, Cell]]  # by heading, and then by each row's name


def typeset(grids: Iterable[Grid], notes: Mapping[str, str]) -> str:
    """The grids as tables, after the macros that they use. `notes` has the meaning of each mark."""
    floats = [part for grid in grids for part in _floats(grid, notes)]
    batches = ("\n".join(floats[start : start + FLOATS_IN_A_ROW]) for start in range(0, len(floats), FLOATS_IN_A_ROW))
    return f"{MACROS}{CHARACTER_MACRO}\n\n" + "\n\\clearpage\n\n".join(batches)


def _floats(grid: Grid, notes: Mapping[str, str]) -> Iterator[str]:
    """One table environment for each part that fits a page."""
    names = {name: _wrapped(name, NAME_WIDTH) for name in next(iter(grid.columns.values()), {})}
    if not names:
        return
    headings = {heading: _wrapped(heading, HEADING_WIDTH) for heading in grid.columns}
    room = PAGE_WIDTH - max(len(line) for lines in names.values() for line in lines)
    has_intervals = any(cell.interval for cells in grid.columns.values() for cell in cells.values())
    is_stacked = has_intervals and sum(_width(headings[key], grid.columns[key], False) for key in headings) > room
    widths = {heading: _width(lines, grid.columns[heading], is_stacked) for heading, lines in headings.items()}
    heights = {name: max(len(lines), 2) + 0.2 if is_stacked else len(lines) for name, lines in names.items()}
    depth = PAGE_LINES - max(map(len, headings.values()))
    parts = list(itertools.product(_split(widths, room), _split(heights, depth)))
    for number, (columns, rows) in enumerate(parts, 1):
        cells = [[grid.columns[column][row] for column in columns] for row in rows]
        marks = {mark for row in cells for cell in row for mark in cell.marks}
        title = grid.title + (f" (part {number} of {len(parts)})" if len(parts) > 1 else "")
        caption = grid.caption.replace("%", r"\%").replace(" - ", " $-$ ")
        caption += "".join(f" $^{mark}$~{note}" for mark, note in notes.items() if mark in marks)
        top = [grid.corner, *(_stack(headings[column], r"\canterstack[b]") for column in columns)]
        left = [_stack(names[row], r"\cantername") for row in rows]
        lines = [
            r"\begin{table*}[tp]",
            r"\centering",
            rf"\caption[{title}]{{{title}. {caption}}}",
            rf"\label{{tab:{grid.label}{f'-{number}' if number > 1 else ''}}}",
            r"\smallskip\small\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            _tabular(top, left, cells, is_stacked) + "}",
            r"\end{table*}",
        ]
        yield "\n".join(lines) + "\n"


def _tabular(top: list[str], left: list[str], cells: list[list[Cell]], is_stacked: bool) -> str:
    has_pairs = not is_stacked and any(cell.interval for row in cells for cell in row)
    if has_pairs:  # the intervals get columns of their own, so that the values line up
        top = [top[0], *(rf"\multicolumn{{2}}{{c}}{{{heading}}}" for heading in top[1:])]
    rows = [[name, *(_entry(cell, has_pairs) for cell in row)] for name, row in zip(left, cells, strict=True)]
    lines = [
        r"\begin{tabular}{l" + ("r@{~}l" if has_pairs else "r") * len(cells[0]) + "}",
        r"\toprule",
        " & ".join(top) + r" \\",
        r"\midrule",
        ("\n\\addlinespace[2pt]\n" if is_stacked else "\n").join(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _width(heading: Sequence[str], cells: Mapping[str, Cell], is_stacked: bool) -> float:
    sizes = [(len(cell.value) + len(cell.marks), SMALL * len(cell.interval)) for cell in cells.values()]
    return COLUMN_GAP + max(*map(len, heading), *(max(size) if is_stacked else sum(size) for size in sizes))


def _split(sizes: Mapping[str, float], limit: float) -> list[list[str]]:
    """The keys in order, in the fewest parts of equal length that each fit the limit."""
    keys = list(sizes)
    for count in range(1, len(keys)):
        length = math.ceil(len(keys) / count)
        parts = [keys[start : start + length] for start in range(0, len(keys), length)]
        if all(sum(sizes[key] for key in part) <= limit for part in parts):
            return parts
    return [[key] for key in keys]


def _wrapped(name: str, width: int) -> list[str]:
    """A name's lines. A word may be longer than the width, up to NAME_WIDTH, so that most env ids stay whole."""
    words = unicodedata.normalize("NFC", name).split()
    width = min(max([width, *map(len, words)]), NAME_WIDTH)
    return textwrap.wrap(" ".join(words), width, break_on_hyphens=False) or [""]


def _stack(lines: Sequence[str], macro: str) -> str:
    text = r"\\".join(map(latex_text, lines))
    return f"{macro}{{{text}}}" if len(lines) > 1 else text


def _entry(cell: Cell, is_pair: bool) -> str:
    """A value with its interval below it, or in the next column."""
    value, interval = (text.replace("-", "$-$") for text in (cell.value, cell.interval))
    marks = f"$^{{{''.join(cell.marks)}}}$" if cell.marks else ""
    value = marks + (rf"\textbf{{{value}}}" if cell.is_best else value)
    interval = interval and rf"{{\scriptsize{interval}}}"
    if is_pair:
        return f"{value} & {interval}"
    return rf"\canterstack{{{value}\\{interval}}}" if interval else value

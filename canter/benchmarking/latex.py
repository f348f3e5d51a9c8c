r"""results.tex: booktabs tables for a paper to \input. A table that is too large for a page is split."""

import itertools
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from canter.benchmarking import tables
from canter.benchmarking.analysis import OPTIMALITY_GAP, Analysis
from canter.benchmarking.latex_text import CHARACTER_MACRO, latex_text
from canter.benchmarking.results import formatted
from canter.benchmarking.statistics import BOOTSTRAP, Estimate
from canter.benchmarking.suite import sign_of
from canter.common.text import counted
from canter.common.version import __version__

HEADER = rf"""% Written by Canter {__version__}. Use it with \input{{results.tex}}, after this in the preamble:
%   \usepackage{{booktabs, graphicx}}
%   \usepackage[T1]{{fontenc}}  % only with pdfLaTeX
\providecommand{{\canterstack}}[2][t]{{\begin{{tabular}}[#1]{{@{{}}r@{{}}}}#2\end{{tabular}}}}
\providecommand{{\cantername}}[1]{{\begin{{tabular}}[t]{{@{{}}l@{{}}}}#1\end{{tabular}}}}
{CHARACTER_MACRO}
"""
# The size of one part of a table, in characters and lines. LaTeX shrinks one that is still too wide.
PAGE_WIDTH, PAGE_LINES, COLUMN_GAP = 96, 34, 2
NAME_WIDTH, HEADING_WIDTH = 32, 16
SMALL = 0.8  # the size of an interval's characters
FLOATS_IN_A_ROW = 30  # LaTeX can hold back only 52
FAILED, CUT, MISSING = r"\dagger", r"\ddagger", r"\ast"
NOTES = {
    FAILED: "Includes failed runs, which count as the worst score seen on the env.",
    CUT: "Includes episodes that were stopped before their end.",
    MISSING: "Leaves out runs whose score is missing.",
}


class Cell(NamedTuple):
    value: str  # as printed
    interval: str = ""
    marks: tuple[str, ...] = ()
    is_best: bool = False


class Grid(NamedTuple):
    label: str
    title: str
    caption: str
    corner: str
    columns: dict[str, dict[str, Cell]]  # by heading, and then by each row's name


def as_latex(analysis: Analysis) -> str:
    """The scores by env and method, the aggregates, and the reference scores if there are any."""
    grids = _scores(analysis), _aggregates(analysis), _references(analysis)
    floats = [part for grid in grids for part in _floats(grid)]
    batches = ("\n".join(floats[start : start + FLOATS_IN_A_ROW]) for start in range(0, len(floats), FLOATS_IN_A_ROW))
    return HEADER + "\n" + "\n\\clearpage\n\n".join(batches)


def _scores(analysis: Analysis) -> Grid:
    sign, methods, tasks = sign_of(analysis.comparison.measure), analysis.methods, analysis.tasks
    by_task = {task: _with_best({each: _score(analysis, each, task) for each in methods}, sign) for task in tasks}
    caption = (
        f"{tables.about_scores(analysis)} Each entry is the mean over {_seeds(analysis)}, and in brackets is a "
        f"{BOOTSTRAP}. The best on each env is in bold."
    )
    title = f"Scores of the {analysis.comparison.model} models"
    if len(tasks) < len(methods):  # the longer list runs down the page
        return Grid("scores", title, caption, "Method", by_task)
    return Grid("scores", title, caption, "Env", {each: {t: by_task[t][each] for t in tasks} for each in methods})


def _score(analysis: Analysis, method: str, task: str) -> Cell:
    if (mean := analysis.means.get((method, task))) is not None:
        return _cell(mean, None, _marks(analysis, method, [task]))
    runs = analysis.runs(method, task)
    return Cell(tables.MISSING if any(run.is_missing for run in runs) else "failed" if runs else "not run")


def _aggregates(analysis: Analysis) -> Grid:
    marks = {method: _marks(analysis, method, analysis.scored_tasks) for method in analysis.ranking}
    columns = {
        name: _with_best(
            {method: _cell(estimates[method], 2, marks[method]) for method in analysis.ranking},
            -1 if name == OPTIMALITY_GAP else 1,
        )
        for name, estimates in analysis.aggregates.items()
    }
    caption = f"{tables.about_aggregates(analysis)} The best in each column is in bold."
    if len(analysis.ranking) < len(analysis.methods):
        caption += " Methods that lack an env are left out."
    return Grid("aggregates", "Aggregates", caption, "Method", columns)


def _references(analysis: Analysis) -> Grid:
    table = tables.references(analysis)
    columns = {table.headings[index]: {row[0]: Cell(row[index]) for row in table.rows} for index in (1, 2)}
    return Grid("references", table.title, table.caption, "Env", columns)


def _seeds(analysis: Analysis) -> str:
    counts = {len(analysis.scores(*key)) for key in analysis.means} or {0}
    return (f"{min(counts):,} to " if len(counts) > 1 else "") + counted(max(counts), "seed")


def _marks(analysis: Analysis, method: str, tasks: Sequence[str]) -> tuple[str, ...]:
    runs = [run for task in tasks for run in analysis.runs(method, task)]
    applies = {
        FAILED: any(run.score is None and not run.is_missing for run in runs),
        CUT: any(run.score and run.score.is_cut for run in runs),
        MISSING: any(run.is_missing for run in runs),
    }
    return tuple(mark for mark in NOTES if applies[mark])


def _cell(estimate: Estimate, digits: int | None, marks: tuple[str, ...]) -> Cell:
    value, low, high = (formatted(number, digits) for number in estimate)
    return Cell(value, "" if estimate.low is None else f"[{low}, {high}]", marks)


def _with_best(cells: Mapping[str, Cell], sign: int) -> dict[str, Cell]:
    """Mark the best of two or more. Those that print alike are tied."""
    printed = {
        key: sign * float(cell.value.replace(",", "")) for key, cell in cells.items() if cell.value[-1].isdigit()
    }
    best = max(printed.values()) if len(printed) > 1 else math.inf
    return {key: cell._replace(is_best=printed.get(key) == best) for key, cell in cells.items()}


def _floats(grid: Grid) -> Iterator[str]:
    """One table environment for each part that fits a page."""
    names = {name: _wrapped(name, NAME_WIDTH) for name in next(iter(grid.columns.values()), {})}
    if not names:
        return
    headings = {heading: _wrapped(heading, HEADING_WIDTH) for heading in grid.columns}
    room = PAGE_WIDTH - max(len(line) for lines in names.values() for line in lines)
    widths = {heading: _width(lines, grid.columns[heading], False) for heading, lines in headings.items()}
    is_stacked = sum(widths.values()) > room and any(
        c.interval for cells in grid.columns.values() for c in cells.values()
    )
    widths = {heading: _width(lines, grid.columns[heading], is_stacked) for heading, lines in headings.items()}
    gap = 0.2 * is_stacked
    heights = {name: max(len(lines), 1 + is_stacked) + gap for name, lines in names.items()}
    depth = PAGE_LINES - max(map(len, headings.values()))
    parts = list(itertools.product(_split(widths, room), _split(heights, depth)))
    for number, (columns, rows) in enumerate(parts, 1):
        cells = {row: [grid.columns[column][row] for column in columns] for row in rows}
        body = [[_stack(names[row], r"\cantername"), *(_set(cell, is_stacked) for cell in cells[row])] for row in rows]
        top = [grid.corner, *(_stack(headings[column], r"\canterstack[b]") for column in columns)]
        marks = {mark for row in cells.values() for cell in row for mark in cell.marks}
        title = grid.title + (f" (part {number} of {len(parts)})" if len(parts) > 1 else "")
        notes = "".join(f" $^{mark}$~{note}" for mark, note in NOTES.items() if mark in marks)
        lines = [
            r"\begin{table*}[tp]",
            r"\centering",
            rf"\caption[{title}]{{{title}. {_prose(grid.caption)}{notes}}}",
            rf"\label{{tab:{grid.label}{f'-{number}' if number > 1 else ''}}}",
            r"\smallskip\small\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * len(columns)}}}",
            r"\toprule",
            " & ".join(top) + r" \\",
            r"\midrule",
            ("\\addlinespace[2pt]\n" if is_stacked else "").join(" & ".join(row) + " \\\\\n" for row in body).rstrip(),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table*}",
        ]
        yield "\n".join(lines) + "\n"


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


def _set(cell: Cell, is_stacked: bool) -> str:
    value, interval = (text.replace("-", "$-$") for text in (cell.value, cell.interval))
    value = (f"$^{{{''.join(cell.marks)}}}$" if cell.marks else "") + (
        rf"\textbf{{{value}}}" if cell.is_best else value
    )
    if not interval:
        return value
    return (
        rf"\canterstack{{{value}\\{{\scriptsize{interval}}}}}" if is_stacked else rf"{value} {{\scriptsize{interval}}}"
    )


def _prose(caption: str) -> str:
    return re.sub(r"(?<= )-(?= )", "$-$", caption.replace("%", r"\%"))

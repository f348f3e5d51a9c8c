r"""results.tex: the tables of a paper, ready for \input."""

import math
from collections.abc import Mapping, Sequence
from statistics import median_low

from canter.benchmarking import tables
from canter.benchmarking.analysis import OPTIMALITY_GAP, Analysis
from canter.benchmarking.latex_layout import Cell, Grid, typeset
from canter.benchmarking.statistics import BOOTSTRAP, Estimate
from canter.benchmarking.suite import sign_of
from canter.common.text import counted
from canter.common.version import __version__

HEADER = rf"""% Written by Canter {__version__}. Use it with \input{{results.tex}}, after this in the preamble:
%   \usepackage{{booktabs, graphicx}}
%   \usepackage[T1]{{fontenc}}  % only with pdfLaTeX
"""
MAX_DECIMALS = 8
FAILED, CUT, MISSING = r"\dagger", r"\ddagger", r"\ast"
NOTES = {
    FAILED: "Includes failed runs, which count as the worst score seen on the env.",
    CUT: "Includes episodes that were stopped before their end.",
    MISSING: "Leaves out runs whose score is missing.",
}


def as_latex(analysis: Analysis) -> str:
    """The scores by env and method, the aggregates, and the reference scores if there are any."""
    return HEADER + typeset([_scores(analysis), _aggregates(analysis), _references(analysis)], NOTES)


def _scores(analysis: Analysis) -> Grid:
    methods, tasks = analysis.methods, analysis.tasks
    by_task = {task: _scores_on(analysis, task) for task in tasks}
    caption = (
        f"{tables.about_scores(analysis)} Each entry is the mean over {_seeds(analysis)}, and in brackets is a "
        f"{BOOTSTRAP}. The best on each env is in bold."
    )
    title = f"Scores of the {analysis.comparison.model} models"
    if len(tasks) < len(methods):  # the longer list runs down the page
        return Grid("scores", title, caption, "Method", by_task)
    return Grid("scores", title, caption, "Env", {each: {t: by_task[t][each] for t in tasks} for each in methods})


def _scores_on(analysis: Analysis, task: str) -> dict[str, Cell]:
    """Each method's cell. All have the same decimals, enough for three digits of a typical score."""
    means = {method: analysis.means[method, task] for method in analysis.methods if (method, task) in analysis.means}
    typical = median_low([abs(mean.value) for mean in means.values() if 0 < abs(mean.value) < math.inf] or [1])
    decimals = min(max(2 - math.floor(math.log10(typical)), 0), MAX_DECIMALS)
    cells = {}
    for method in analysis.methods:
        if method in means:
            cells[method] = _cell(means[method], decimals, _marks(analysis, method, [task]))
        elif runs := analysis.runs(method, task):
            cells[method] = Cell(tables.MISSING if any(run.is_missing for run in runs) else "no score")
        else:
            cells[method] = Cell("not run")
    return _with_best(cells, sign_of(analysis.comparison.measure))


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
        caption += " Methods that lack scores on an env are left out."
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
        FAILED: any(run.has_failed for run in runs),
        CUT: any(run.score and run.score.is_cut for run in runs),
        MISSING: any(run.is_missing for run in runs),
    }
    return tuple(mark for mark in NOTES if applies[mark])


def _cell(estimate: Estimate, decimals: int, marks: tuple[str, ...]) -> Cell:
    value, low, high = (f"{number or 0:z,.{decimals}f}" for number in estimate)
    return Cell(value, "" if estimate.low is None else f"[{low}, {high}]", marks)


def _with_best(cells: Mapping[str, Cell], sign: int) -> dict[str, Cell]:
    """Mark the best of two or more. Those that print alike are tied."""
    printed = {
        key: sign * float(cell.value.replace(",", "")) for key, cell in cells.items() if cell.value[-1].isdigit()
    }
    best = max(printed.values()) if len(printed) > 1 else math.inf
    return {key: cell._replace(is_best=printed.get(key) == best) for key, cell in cells.items()}

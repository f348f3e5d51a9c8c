"""Writes a comparison as tables, figures and one self-contained report.html."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.curves import NEVER, time_to_target
from canter.benchmarking.figures import write_figures
from canter.benchmarking.latex import as_latex
from canter.benchmarking.provenance import provenance_tables
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.tables import Table, all_tables, warnings_of
from canter.common.files import write_text
from canter.common.tables import as_csv, as_markdown, markdown_text

TEMPLATE = Path(__file__).with_name("report.html")
HTML = "report.html"


def write_report(comparison: Comparison, folder: Path) -> tuple[Table, list[str]]:
    """Write all files, and return the main table and the warnings."""
    analysis = Analysis(comparison)
    tables, provenance, warnings = all_tables(analysis), provenance_tables(analysis), warnings_of(analysis)
    write_text(folder / "results.csv", as_csv(rows_of(comparison)))
    write_text(folder / "results.tex", as_latex(analysis))
    sections = [*map(_as_section, tables.values()), *(f"{markdown_text(note)}\n" for note in warnings)]
    sections += [*map(_as_section, provenance.values()), _how_to_repeat(comparison.commands)]
    write_text(folder / "results.md", "\n".join(filter(None, sections)))
    charts = [(chart, base64.b64encode(chart.svg).decode()) for chart in write_figures(analysis, folder)]
    template = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined)
    about = {"comparison": comparison, "warnings": warnings, "provenance": provenance}
    write_text(folder / HTML, template.render(tables=tables, charts=charts, **about))
    return tables["by_env"], warnings


def _as_section(table: Table) -> str:
    content = f"{as_markdown(table.headings, table.rows)}\n{markdown_text(table.caption)}"
    return f"## {table.title}\n\n{content}\n" if table.rows else ""


def _how_to_repeat(commands: Mapping[str, str]) -> str:
    parts = ["## How to repeat it\n"] if commands else []
    for command, suite in commands.items():
        parts += [_fenced(command), *(["Its suite is:\n", _fenced(suite, "yaml")] if suite else [])]
    return "\n".join(parts)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}\n"


def rows_of(comparison: Comparison) -> list[dict[str, Any]]:
    rows = [_row(result, comparison) for result in comparison.results]
    columns = dict.fromkeys(name for row in rows for name in row)
    return [columns | row for row in rows]


def _row(result: Result, comparison: Comparison) -> dict[str, Any]:
    arrival = time_to_target(result, comparison.measure)
    return {
        "algo": result.algo,
        "env": result.env,
        "seed": result.seed,
        "mean_return": result.score and result.score.mean,
        "steps": result.steps,
        "seconds": result.seconds,
        "status": result.status,
        "method": result.method,
        "task": result.task,
        f"counted_{comparison.measure}": comparison.counted(result),
        "success_rate": result.score and result.score.success_rate,
        "run": result.run and str(result.run.path),
        "error": result.cause,
        "steps_to_finish": result.score and result.score.steps_to_finish,
        "steps_to_target": None if arrival == NEVER else int(arrival.steps),
        "seconds_to_target": None if arrival == NEVER else arrival.seconds,
        "processor": result.processor,
        "is_cut": result.score and result.score.is_cut,
        "model": comparison.model,
        "final_return": result.final and result.final.mean,
        "best_return": result.best and result.best.mean,
    } | {f"grid.{name}": value for name, value in result.grid.items()}

"""Writes a comparison as results.csv, results.md and one self-contained report.html."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from canter.benchmarking.analysis import STRATIFIED, Analysis, Table
from canter.benchmarking.charts import draw_all
from canter.benchmarking.curves import NEVER, time_to_target
from canter.benchmarking.results import Comparison, Result
from canter.common.files import write_text
from canter.common.tables import as_csv, as_markdown, markdown_text
from canter.common.version import __version__

TEMPLATE = Path(__file__).with_name("report.html")
FILES = ("results.csv", "results.md", "report.html")


def write_report(comparison: Comparison, folder: Path) -> Table:
    """Write the three files, and return the main table."""
    analysis = Analysis(comparison)
    tables = {
        "by_env": analysis.by_env(),
        "targets": analysis.to_the_target(),
        "failures": analysis.failures(),
        "overall": analysis.over_all_envs(),
        "improvements": analysis.head_to_head(),
    }
    csv_file, markdown_file, html_file = (folder / name for name in FILES)
    write_text(csv_file, as_csv(rows_of(comparison)))
    sections = [
        f"## {table.title}\n\n{as_markdown(table.headings, table.rows)}\n{markdown_text(table.caption)}\n"
        for table in tables.values()
        if table.rows
    ]
    warnings = analysis.warnings()
    write_text(markdown_file, "\n".join([*sections, *(f"{markdown_text(note)}\n" for note in warnings)]))
    charts = {name: base64.b64encode(svg).decode() for name, svg in draw_all(analysis).items()}
    template = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined)
    about = {"comparison": comparison, "warnings": warnings, "stratified": STRATIFIED, "version": __version__}
    write_text(html_file, template.render(tables=tables, charts=charts, **about))
    return tables["by_env"]


def rows_of(comparison: Comparison) -> list[dict[str, Any]]:
    return [_row(result, comparison) for result in comparison.results]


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
    }

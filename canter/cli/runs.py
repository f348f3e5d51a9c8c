"""List runs, newest first."""

import argparse
import json
from datetime import UTC, datetime
from pathlib import Path

from rich import box
from rich.table import Column, Table
from rich.text import Text

from canter.cli.parsing import note, path, print_table
from canter.common.errors import CanterError
from canter.common.text import show_score
from canter.runs.hub.reference import is_reference
from canter.runs.summary import Summary, find_runs

SECONDS_IN = {"y": 365 * 86_400, "d": 86_400, "h": 3600, "min": 60}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group().add_argument
    where("folder", nargs="?", type=path, metavar="DIR", help="where to look for runs (default: logs)")
    where("-f", "--folder", "--log-folder", dest="flagged", type=path, metavar="DIR", help="the same, as a flag")
    parser.add_argument("--json", action="store_true", help="print a JSON list in place of the table")


def run(args: argparse.Namespace) -> int:
    named = args.folder or args.flagged
    if named and not (named.is_dir() or is_reference(named)):
        raise CanterError(f"there is no folder {named}.")
    folder = named or Path("logs")
    summaries = find_runs(folder, note)
    if args.json:
        print(json.dumps([_as_json(summary) for summary in summaries], indent=2))
    elif summaries:
        print_table(_table(summaries))
    else:
        print(f"There are no runs in {folder}.")
    return 0


def _age(summary: Summary) -> float:
    return max((datetime.now(UTC) - summary.started).total_seconds(), 0)


def _as_json(summary: Summary) -> dict[str, object]:
    fields = ("algo", "env", "status", "steps", "best_score", "best_score_cut")
    times = {"started": summary.started.isoformat(), "age_seconds": round(_age(summary))}
    return {"path": str(summary.run.path), **{name: getattr(summary, name) for name in fields}, **times}


def _table(summaries: list[Summary]) -> Table:
    table = Table(Column("run", overflow="fold"), Column("status", no_wrap=True), box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("steps", "best score", "age"):
        table.add_column(heading, justify="right", no_wrap=True)
    for summary in summaries:
        age = _age(summary)
        unit, seconds = next((pair for pair in SECONDS_IN.items() if age >= pair[1]), ("s", 1))
        steps = "-" if summary.steps is None else f"{summary.steps:,}"
        score = "-" if summary.best_score is None else show_score(summary.best_score, summary.best_score_cut)
        table.add_row(Text(str(summary.run.path)), summary.status, steps, score, f"{age // seconds:.0f} {unit}")
    return table

"""Compare the runs that a folder holds, Canter's and RL Zoo's."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from canter.cli.parsing import add_trust, integer, note, path
from canter.errors import CanterError
from canter.launch.jobs import Workforce
from canter.launch.pool import Pool
from canter.runs.files import prepare_output
from canter.runs.summary import find_runs

if TYPE_CHECKING:
    from canter.benchmark.results import Comparison


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=path, metavar="FOLDER", help="folders of runs, or single runs")
    add("-o", "--output", type=path, metavar="DIR", help="for the report (default: the first FOLDER)")
    add("--episodes", type=integer(1), default=20, metavar="N", help="fresh episodes for each run (default: 20)")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules to import, besides the runs' own")
    add("--n-jobs", type=integer(1), default=1, metavar="N", help="runs to score at a time (default: 1)")
    add_score(parser)
    add_trust(parser)


def add_score(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--score", choices=("return", "steps", "success"), help="the return (default), steps to finish, or success rate"
    )


def run(args: argparse.Namespace) -> int:
    passed_over: list[str] = []
    found = {each.run.path.resolve(): each for folder in args.folders for each in find_runs(folder, passed_over.append)}
    for message in passed_over:
        note(message)
    for folder in args.folders:
        if not any(run.is_relative_to(folder.resolve()) for run in found):
            raise CanterError(f"there are no runs in {folder}.")

    from canter.benchmark.collect import gather_runs

    output = args.output or args.folders[0]
    scoring: Any = args.episodes, args.score or "return", args.gym_packages, args.trust
    with output_folder(output), Workforce(args.n_jobs).pool([]) as pool:
        comparison = gather_runs(list(found.values()), pool, output, *scoring)
        comparison.notes += passed_over
        return finish(comparison, pool, output)


@contextlib.contextmanager
def output_folder(folder: Path) -> Iterator[None]:
    prepare_output(lock := folder / ".writing")
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise CanterError(f"another command is writing to {folder}. Wait for it, or choose another with -o.") from None
    with held:
        yield


def finish(comparison: "Comparison", pool: Pool, folder: Path) -> int:
    """Write the report, and return the exit status."""
    from canter.benchmark.report import FILES, write_report

    if pool.signal:
        print("Interrupted. Repeat the command to go on.")
        return 128 + pool.signal
    main = write_report(comparison, folder)
    columns = (
        Column(heading, justify="left" if index < 2 else "right") for index, heading in enumerate(main.headings[:5])
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in main.rows:
        table.add_row(*map(Text, row[:5]))
    console = Console()
    console.width = console.width if console.is_terminal else 1000  # a pipe gets whole lines
    console.print(table)
    print("In brackets: 95% bootstrap intervals over seeds.")
    print(f"Wrote {', '.join(str(folder / name) for name in FILES)}")
    failed = sum(result.score is None for result in comparison.results)
    if failed:
        note(f"error: {failed} of {len(comparison.results)} runs have no score. Each counts as the worst on its env.")
    return 1 if failed else 0

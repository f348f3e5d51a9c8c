"""Score and compare the runs in some folders, Canter's and RL Zoo's, and write a report."""

import argparse
from pathlib import Path

from rich import box
from rich.table import Column, Table
from rich.text import Text

from canter.benchmarking.benchmark import Report, output_folder, report_on
from canter.benchmarking.suite import DEFAULT_EPISODES, MAX_EPISODES
from canter.cli.parsing import Integer, add_trust, note, path, print_table
from canter.common.errors import CanterError
from canter.runs.hub.reference import cached_repo
from canter.runs.hub.resolve import resolve_reference
from canter.runs.summary import find_runs
from canter.training.pools.jobs import PoolConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=path, metavar="FOLDER", help="folders of runs, or single runs")
    add("-o", "--output", type=path, metavar="DIR", help="where to write (default: FOLDER, or a benchmark's report/)")
    add("--episodes", type=Integer(1), help="fresh episodes to score each run on (default: a benchmark's, or 20)")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules to import, besides the runs' own")
    add("--n-jobs", type=Integer(1), default=1, help="runs to score at a time")
    add_score(parser)
    add_trust(parser)


def add_score(parser: argparse._ActionsContainer) -> None:
    about = "what to compare: the return (the default), the steps to finish an episode, or the success rate"
    parser.add_argument("--score", choices=("return", "steps", "success"), help=about)


def run(args: argparse.Namespace) -> int:
    args.folders = list(map(resolve_reference, args.folders))
    passed_over: list[str] = []
    found = {each.run.path.resolve(): each for folder in args.folders for each in find_runs(folder, passed_over.append)}
    for message in passed_over:
        note(message)

    from canter.benchmarking.collect import score_found
    from canter.benchmarking.found import add_found
    from canter.benchmarking.layout import is_benchmark
    from canter.benchmarking.manifest import Manifest
    from canter.benchmarking.results import Comparison
    from canter.benchmarking.scoring import ScoreCache

    rows = {folder: Manifest.read(folder).rows for folder in args.folders}
    for folder in args.folders:
        if not (rows[folder] or any(run.is_relative_to(folder.resolve()) for run in found)):
            raise CanterError(f"there are no runs in {folder}.")
    if (args.episodes or 0) > MAX_EPISODES:
        raise CanterError(f"--episodes should be at most {MAX_EPISODES:,}.")
    latest = next((each[0] for each in rows.values() if each), None)
    episodes, measure = (latest.episodes, latest.measure) if latest else (DEFAULT_EPISODES, "return")
    comparison = Comparison([], args.episodes or episodes, args.score or measure)
    first = Path("logs", "hub", repo) if (repo := cached_repo(args.folders[0])) else args.folders[0]  # never a cache
    output = args.output or (first / "report" if is_benchmark(first) else first)  # the benchmark's own report stays
    add_found(comparison, list(found.values()), args.folders, args.gym_packages, args.trust)
    if not comparison.results:
        raise CanterError(comparison.notes[-1])
    with output_folder(output), PoolConfig(args.n_jobs).pool(len(comparison.results)) as pool:
        cache = ScoreCache(output, list(filter(is_benchmark, args.folders)))
        score_found(comparison, pool, cache, args.gym_packages, args.trust)
        for message in comparison.notes:
            note(message)
        comparison.notes += passed_over
        return finish(report_on(comparison, pool, output))


def finish(report: Report) -> int:
    """Print the report's main table, and return the exit status."""
    if (main := report.table) is None:
        print("Interrupted. Repeat the command to go on.")
        return 128 + (report.signal or 0)

    from canter.benchmarking.report import FILES

    figures = (Column(heading, justify="right") for heading in main.headings[2:5])
    table = Table(*main.headings[:2], *figures, box=box.SIMPLE_HEAD)
    for row in main.rows:
        table.add_row(*map(Text, row[:5]))
    print_table(table)
    print("In brackets: 95% bootstrap intervals over seeds.")
    print(f"Wrote {', '.join(str(report.folder / name) for name in FILES)}")
    if report.failures:
        note(f"error: {report.failures}")
    return 1 if report.failures else 0

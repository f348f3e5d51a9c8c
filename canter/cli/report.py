"""Score and compare the runs in some folders, Canter's and RL Zoo's, and write a report."""

import argparse
from pathlib import Path

from rich import box
from rich.table import Column, Table
from rich.text import Text

from canter.benchmarking.benchmark import Report, output_folder, report_on
from canter.benchmarking.fields import MAX_EPISODES
from canter.benchmarking.references import read_references
from canter.benchmarking.suite import DEFAULT_EPISODES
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
    add_comparison_arguments(parser)
    add_trust(parser)


def add_comparison_arguments(parser: argparse._ActionsContainer) -> None:
    about = "what to compare: the return (the default), the steps to finish an episode, or the success rate"
    parser.add_argument("--score", choices=("return", "steps", "success"), help=about)
    about = "which model of each run to compare (default: final). Both are scored"
    parser.add_argument("--model", choices=("final", "best"), help=about)
    about = "how learning curves average the seeds: the mean (the default) or the interquartile mean"
    parser.add_argument("--average", choices=("mean", "iqm"), help=about)
    about = "fixed low and high scores to normalise by: atari, or a YAML file of ENV: [LOW, HIGH]"
    parser.add_argument("--references", type=path, metavar="NAME_OR_FILE", help=about)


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

    manifests = {folder: Manifest.read(folder) for folder in args.folders}
    for folder in args.folders:
        if not (manifests[folder].rows or any(run.is_relative_to(folder.resolve()) for run in found)):
            raise CanterError(f"there are no runs in {folder}.")
    if (args.episodes or 0) > MAX_EPISODES:
        raise CanterError(f"--episodes should be at most {MAX_EPISODES:,}.")
    latest = next((each for each in manifests.values() if each.rows), Manifest())
    episodes, measure = next(((row.episodes, row.measure) for row in latest.rows), (DEFAULT_EPISODES, "return"))
    comparison = Comparison([], args.episodes or episodes, args.score or measure)
    comparison.model, comparison.average = args.model or latest.model, args.average or latest.average
    first = Path("logs", "hub", repo) if (repo := cached_repo(args.folders[0])) else args.folders[0]  # never a cache
    output = args.output or (first / "report" if is_benchmark(first) else first)  # the benchmark's own report stays
    add_found(comparison, list(found.values()), args.folders, args.gym_packages, args.trust)
    if not comparison.results:
        raise CanterError(comparison.notes[-1])
    if args.references:
        comparison.use_references(read_references(args.references))
    elif comparison.measure == measure:
        try:
            comparison.use_references(latest.references)
        except CanterError as error:  # the folder also holds the envs of an earlier command
            comparison.notes.append(f"The benchmark's references are not used: {error}")
    choices = args.episodes, args.score, args.model, args.average, args.references, args.folders[1:]
    if any(choices) or not latest.commands:
        comparison.commands[args.command] = ""
    with output_folder(output), PoolConfig(args.n_jobs).pool(len(comparison.results)) as pool:
        with ScoreCache(output, list(filter(is_benchmark, args.folders))) as cache:
            score_found(comparison, pool, cache, args.gym_packages, args.trust)
        comparison.notes += passed_over
        report = report_on(comparison, pool, output)
        return finish(report._replace(warnings=[each for each in report.warnings if each not in passed_over]))


def finish(report: Report) -> int:
    """Print the report's main table, and return the exit status."""
    if (main := report.table) is None:
        print("Interrupted. Repeat the command to go on.")
        return 128 + (report.signal or 0)
    sides = ("left" if index in main.text_columns else "right" for index in range(5))
    columns = (Column(heading, justify=side) for heading, side in zip(main.headings, sides, strict=False))  # type: ignore[arg-type]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in main.rows:
        table.add_row(*map(Text, row[:5]))
    print_table(table)
    if report.is_dry_run:
        print(main.caption)
        return 0
    print("In brackets: 95% bootstrap intervals over seeds.")
    print(f"Wrote {report.folder / 'report.html'}, with the tables, the CSV files and figures/ beside it.")
    for warning in report.warnings:
        (note if warning in report.comparison.notes else print)(warning)
    if report.failures:
        note(f"error: {report.failures}")
    return 1 if report.failures else 0

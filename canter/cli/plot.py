"""Plot the learning curves of runs, or any metric that they logged. In a folder, seeds are grouped into bands."""

import argparse
import sys
from pathlib import Path

from canter.cli.parsing import note, path
from canter.common.errors import CanterError
from canter.runs.folder import RunFolder
from canter.runs.summary import find_runs

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_NOTES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="*",
        type=path,
        metavar="RUN",
        help="runs, Canter's or RL Zoo's, or folders of them; with --metric, also a progress.csv that SB3 wrote",
    )
    add(
        "--metric",
        nargs="+",
        action="append",
        default=[],
        metavar="KEY",
        help="plot these keys of progress.csv, such as train/value_loss or 'train/*'",
    )
    add("-o", "--output", type=path, default=Path("curves.png"), metavar="FILE", help="a .png, .svg, .pdf or .jpg")


def run(args: argparse.Namespace) -> int:
    paths, patterns = _runs_and_keys(args.runs, args.metric)
    if any(map(_holds_runs, paths)):
        _plot_folders(paths, patterns, args.output)
    elif patterns:
        _plot_metrics(paths, patterns, args.output)
    else:
        runs = [_open_run(each) for each in paths]

        from canter.runs.plot import write_plot

        write_plot(runs, args.output)
    print(f"Wrote {args.output}")
    return 0


def _runs_and_keys(runs: list[Path], groups: list[list[str]]) -> tuple[list[Path], list[str]]:
    """In `--metric KEY RUN`, argparse takes the run for a second key."""
    runs, keys = list(runs), []
    for first, *rest in groups:
        count = next((index for index, word in enumerate(rest) if _names_a_run(word)), len(rest))
        keys += [first, *rest[:count]]
        runs += map(path, rest[count:])
    if not runs and groups and len(groups[-1]) > 1:
        runs.append(path(keys.pop()))  # a run that does not exist, as opening it will say
    if not runs:
        raise CanterError(
            "name at least one run or folder, as in: canter plot logs/ppo/CartPole-v1_1 --metric train/value_loss"
        )
    return runs, keys


def _names_a_run(word: str) -> bool:
    return word.startswith("hf:") or (bool(word) and path(word).exists())


def _holds_runs(source: Path) -> bool:
    """Whether it is a folder to search, and neither a run nor a folder that SB3 logged to."""
    if not source.is_dir() or RunFolder.find(source):
        return False
    return not (source / "progress.csv").is_file() or bool(find_runs(source, lambda _: None))


def _plot_folders(paths: list[Path], patterns: list[str], output: Path) -> None:
    from canter.benchmarking.plotting.panels import plot_folders

    folders, notes = [], list[str]()
    for each in paths:
        if not _holds_runs(each) and (_is_table(each) or each.is_dir()) and not RunFolder.find(_folder_of(each)):
            raise CanterError(f"{each} is not a run, so it has no env or seed to be grouped by. Plot it by itself.")
        folders.append(each if _holds_runs(each) else _open_run(each).path)
    try:
        plot_folders(folders, patterns, output, notes)
    finally:
        notes = list(dict.fromkeys(notes))
        for line in notes[:MAX_NOTES]:
            note(line)
        if len(notes) > MAX_NOTES:
            note(f"There are {len(notes) - MAX_NOTES:,} more such notes. `canter runs` lists each run's status.")


def _folder_of(source: Path) -> Path:
    return source.parent if source.is_file() else source


def _open_run(source: Path) -> RunFolder:
    folder = _folder_of(source)
    if (_is_table(source) or (folder / "progress.csv").is_file()) and not RunFolder.find(folder):
        raise CanterError(f"{source} is not a run. To plot what SB3 logged there, add --metric KEY, or --metric '*'.")
    return RunFolder.open(folder)


def _is_table(source: Path) -> bool:
    return source.is_file() and source.suffix.lower() in TABLE_SUFFIXES and not source.name.endswith("monitor.csv")


def _plot_metrics(paths: list[Path], patterns: list[str], output: Path) -> None:
    from canter.runs.metrics import PROGRESS, read_metrics
    from canter.runs.metrics_plot import draw_metrics, matching_keys
    from canter.runs.plot import write_figure

    sources = []
    for each in paths:
        is_sb3s = (each / PROGRESS).is_file() and not RunFolder.find(each)
        sources.append(each if _is_table(each) or is_sb3s else _open_run(each).path)
    if all(each.is_dir() and not (each / PROGRESS).exists() for each in sources):
        raise CanterError(
            f"{sources[0]} has no {PROGRESS}, since RL Zoo and earlier releases of Canter write none. "
            "Without --metric, its returns are plotted."
        )
    metrics = {each: read_metrics(each) for each in sources}
    keys = matching_keys(patterns, set().union(*metrics.values()))
    write_figure(lambda: draw_metrics(metrics, keys), output)
    for source, curves in metrics.items():
        if lacking := [key for key in keys if key not in curves and key in patterns] if curves else ["metrics"]:
            print(f"{source} has no {', '.join(lacking)}.", file=sys.stderr)

"""Plot the learning curves of runs and the terms of their reward, or any metric that they logged."""

import argparse
import sys
from pathlib import Path

from canter.cli.parsing import path
from canter.common.errors import CanterError
from canter.runs.folder import RunFolder

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="*",
        type=path,
        metavar="RUN",
        help="run folders, Canter's or RL Zoo's; with --metric, also a progress.csv that SB3 wrote",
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
    if patterns:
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
        raise CanterError("name at least one run, as in: canter plot logs/ppo/CartPole-v1_1 --metric train/value_loss")
    return runs, keys


def _names_a_run(word: str) -> bool:
    return word.startswith("hf:") or (bool(word) and path(word).exists())


def _open_run(source: Path) -> RunFolder:
    folder = source.parent if source.is_file() else source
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

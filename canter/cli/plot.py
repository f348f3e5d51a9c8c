"""Plot the learning curves of runs, and each named term of their reward."""

import argparse
from pathlib import Path

from canter.cli.parsing import path
from canter.runs.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=path, metavar="RUN", help="run folders, Canter's or RL Zoo's")
    add("-o", "--output", type=path, default=Path("curves.png"), metavar="FILE", help="a .png, .svg, .pdf or .jpg")


def run(args: argparse.Namespace) -> int:
    runs = [RunFolder.open(run.parent if run.is_file() else run) for run in args.runs]

    from canter.runs.plot import write_plot

    write_plot(runs, args.output)
    print(f"Wrote {args.output}")
    return 0

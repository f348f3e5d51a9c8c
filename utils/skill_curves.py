"""Draws the success curves of `canter benchmark pick-place --model best`, and prints the results' table."""

import argparse
import csv
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from canter.runs.evaluations import read_evaluations

GOAL, EQUAL_STEPS = 0.8, 200_000


def curve_of(run: str) -> np.ndarray:
    history = read_evaluations(Path(run, "evaluations.npz"))
    return np.array([(step, np.mean(scores.successes or [])) for step, scores in history.items()]).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    args = parser.parse_args()
    with (args.results / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    figure = Figure((8, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="env steps", ylabel="success in evaluation")
    model = rows[0].get("model", "best").capitalize()
    print(f"| Method | Steps | {model} model's success | Best evaluation at equal steps | First evaluation at 80% |")
    for index, method in enumerate(dict.fromkeys(row["method"] for row in rows)):
        runs = [row for row in rows if row["method"] == method]
        curves = [curve_of(row["run"]) for row in runs]
        for steps, shares in curves:
            axes.plot(steps, shares, color=f"C{index}", alpha=0.3, linewidth=0.8)
        mean = np.mean([np.interp(curves[0][0], *curve) for curve in curves], axis=0)
        axes.plot(curves[0][0], mean, color=f"C{index}", linewidth=2, label=method)
        cells = (
            [f"{float(row['success_rate']):.0%}" for row in runs],
            [f"{shares[steps < 1.01 * EQUAL_STEPS].max():.0%}" for steps, shares in curves],
            [f"{steps[shares >= GOAL][0] / 1000:.0f}k" if max(shares) >= GOAL else "never" for steps, shares in curves],
        )
        print(f"| {method} | {int(runs[0]['steps']) // 1000}k |", *(f"{', '.join(cell)} |" for cell in cells))
    axes.axhline(GOAL, color="grey", linestyle=":")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(args.results / "success.png", dpi=110)


if __name__ == "__main__":
    main()

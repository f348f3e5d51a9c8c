"""Learns CarRacing-v3 from its pixels, with the commands of docs/driving.md, and scores each seed's final model."""

import argparse
import statistics
import tempfile
from pathlib import Path

from drive_laps import seconds_of
from measuring import print_headings, print_row, score

TRACKS = 20
COMMANDS = [
    "vae collect --env CarRacing-v3 -n 8000 --frame-skip 4 --episode-steps 150 --noise 0.2 -o frames",
    "vae train --folder frames --beta 0.25 -o car.safetensors",
    "train --algo sac --env CarRacing-v3 -vae car.safetensors",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("-f", "--log-folder", type=Path, default=Path("logs/car_racing"))
    args = parser.parse_args()
    args.log_folder.mkdir(parents=True, exist_ok=True)
    print_headings("Seed", "Mean return", "Median", "Worst track", "Minutes")
    for seed in args.seeds:
        folder = Path(tempfile.mkdtemp(prefix=f"seed{seed}_", dir=args.log_folder))
        minutes = [seconds_of(folder, *command.split(), "--seed", seed) / 60 for command in COMMANDS]
        (run,) = folder.glob("logs/*/*")
        returns = score(run, TRACKS, "final").returns
        summaries = (f"{summary(returns):.0f}" for summary in (statistics.mean, statistics.median, min))
        print_row(seed, *summaries, " + ".join(f"{each:.1f}" for each in minutes))


if __name__ == "__main__":
    main()

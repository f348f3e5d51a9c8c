"""Trains a driving agent on VAE codes, on random features and on pixels with a CNN, and compares them by seed."""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from measuring import print_headings, print_row, score

from canter.config.presets import read_presets
from canter.runs.record import Record

EPISODES = 10  # from seed 0; a run's own episodes have seeds drawn from 2**31
TRAIN = "train", "--algo", "sac", "--env", "DriveBullet-v0"
# The preset, changed in the CNN's favour: the encoder's own image size, and fewer, smaller and gentler updates.
SHRINK = {"gymnasium.wrappers.ResizeObservation": {"shape": [48, 64]}}
WRAPPERS = [SHRINK, *read_presets("sac", None).entries["DriveBullet-v0"]["env_wrapper"]]
FOR_THE_CNN = [f"env_wrapper:{WRAPPERS}", "batch_size:32", "gradient_steps:4", "learning_rate:3e-4", "eval_freq:-1"]
FOR_THE_CNN += ["policy_kwargs.share_features_extractor:true"]


def seconds_of(folder: Path, *words: object, stop_after: float | None = None) -> float:
    started = time.monotonic()
    command = [sys.executable, "-m", "canter", *map(str, words)]
    with subprocess.Popen(command, cwd=folder, stdout=sys.stderr) as process:
        try:
            if process.wait(stop_after):
                raise SystemExit(f"failed: {command}")
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGTERM)
    return time.monotonic() - started


def report(seed: int, method: str, log_folder: Path, times: list[float]) -> None:
    """Print a row for the run's best model, or for its last one if the run was stopped."""
    (run,) = log_folder.glob("*/*")
    result = score(run, EPISODES)
    crashes = sum(length < 1000 for length in result.lengths)
    cells = [method, seed, f"{Record.read(run / 'run.json').step:,}", sum(result.successes), crashes]
    cells += [f"{result.mean_return:,.0f}", f"{result.mean_metrics['steering_change']:.3f}"]
    print_row(*cells, " + ".join(f"{each:.0f}" for each in times))


def measure(seed: int, folder: Path) -> None:
    times = [
        seconds_of(folder, "vae", "collect", "--env", "DriveBullet-v0", "-n", 5000, "-o", "frames", "--seed", seed),
        seconds_of(folder, "vae", "train", "--folder", "frames", "--z-size", 32, "--seed", seed),
        seconds_of(folder, *TRAIN, "-vae", "vae.safetensors", "-n", 10_000, "--seed", seed),
        seconds_of(folder, "enjoy", "--gif"),
    ]
    report(seed, "VAE", folder / "logs", times)
    untrained = seconds_of(folder, *TRAIN, "--random-features", "-n", 10_000, "--seed", seed, "-f", "random")
    report(seed, "Random features", folder / "random", [untrained])
    pixels = *TRAIN, "-n", 10**6, "--seed", seed, "-f", "pixels", "-params", *FOR_THE_CNN
    report(seed, "CNN on pixels", folder / "pixels", [seconds_of(folder, *pixels, stop_after=sum(times[:3]))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("-f", "--log-folder", type=Path, default=Path("logs/drive_laps"))
    args = parser.parse_args()
    args.log_folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    print_headings("Method", "Seed", "Steps", "Lapped", "Left the road", "Return", "Steering change", "Seconds")
    for seed in args.seeds:
        measure(seed, Path(tempfile.mkdtemp(prefix=f"seed{seed}_", dir=args.log_folder)))


if __name__ == "__main__":
    main()

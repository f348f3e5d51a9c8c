"""Trains presets as they are shipped, and scores each best model on episodes that the run never saw."""

import argparse
import tempfile
import time

from measuring import print_headings, print_row, score

import canter


def measure(algo: str, env: str, seed: int, episodes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        run = canter.train(algo, env, seed=seed, log_folder=folder, verbose=0, num_threads=1)
        seconds = time.monotonic() - started
        result = score(run.path, episodes)
    success = "" if result.success_rate is None else f", {result.success_rate:.0%} success"
    print_row(algo, env, seed, f"{run.step:,}", f"{seconds:.0f} s", f"{result.mean_return:.2f}{success}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", required=True)
    parser.add_argument("--envs", nargs="+", required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--episodes", type=int, default=200)
    args = parser.parse_args()
    print_headings("Algorithm", "Env", "Seed", "Steps", "Time", "Mean return")
    for algo in args.algos:
        for env in args.envs:
            for seed in args.seeds:
                measure(algo, env, seed, args.episodes)


if __name__ == "__main__":
    main()

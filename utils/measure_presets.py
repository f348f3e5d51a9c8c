"""Trains presets as they are shipped, and scores each best model on episodes that the run never saw."""

import argparse
import tempfile
import time

import canter
from canter.agent.evaluation import evaluate


def table_row(algo: str, env: str, seed: int, episodes: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        run = canter.train(algo, env, seed=seed, log_folder=folder, verbose=0, num_threads=1)
        seconds, agent = time.monotonic() - started, run.load()
        with agent.make_env() as playground:
            result = evaluate(agent, [playground], episodes, seed=0)
    success = "" if result.success_rate is None else f", {result.success_rate:.0%} success"
    return f"| {algo} | {env} | {seed} | {run.step:,} | {seconds:.0f} s | {result.mean_return:.2f}{success} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", required=True)
    parser.add_argument("--envs", nargs="+", required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--episodes", type=int, default=200)
    args = parser.parse_args()
    print("| Algorithm | Env | Seed | Steps | Time | Mean return |\n" + "|---" * 6 + "|")
    for algo in args.algos:
        for env in args.envs:
            for seed in args.seeds:
                print(table_row(algo, env, seed, args.episodes), flush=True)


if __name__ == "__main__":
    main()

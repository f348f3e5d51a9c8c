"""Checks that Canter's own choices cost little. Run it on an idle machine with two cores or more."""

import argparse
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from speed import race
from speed_cases import CASES
from timed_run import TRAIN, timed_run

# Just above the sizes at which `auto` turns to the engine, where it has the least to gain.
SHORT_JOBS = [
    ("ppo", "CartPole-v1", 16_500),
    ("a2c", "CartPole-v1", 38_000),
    ("dqn", "CartPole-v1", 3500),
    ("sac", "Pendulum-v1", 1000, "-params", "policy_kwargs.net_arch=[32,32]", "batch_size:32"),
]
REPEATS = 3


def auto_against_stock(folder: Path) -> None:
    print("| Job | auto chose | auto, empty cache | Stock SB3 | Ratio of medians |\n" + "|---" * 5 + "|")
    for algo, env, steps, *settings in SHORT_JOBS:
        programs = {engine: (TRAIN, "--engine", engine) for engine in ("auto", "sb3")}
        runs = race(folder, programs, REPEATS, "--algo", algo, "--env", env, "-n", steps, *settings)
        auto, stock = ([run.seconds for run in runs[engine]] for engine in programs)
        times = " | ".join(", ".join(f"{seconds:.1f}" for seconds in each) + " s" for each in (auto, stock))
        chosen, ratio = runs["auto"][0].record["engine"], statistics.median(auto) / statistics.median(stock)
        print(f"| {algo}, {env}, {steps:,} steps | {chosen} | {times} | {ratio:.2f} |", flush=True)


def two_runs_at_once(folder: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    print("| Case | Alone on one core | Each of two on two cores | Share |\n" + "|---" * 4 + "|")
    for name, engine in [
        ("ppo-cartpole", "jax"),
        ("td3-aida", "jax"),
        ("sac-pendulum", "jax"),
        ("sac-pendulum", "sb3"),
    ]:
        case = CASES[name]
        flags = *case.flags(folder), "--engine", engine
        os.sched_setaffinity(0, cores[:1])
        alone = case.speed_of(timed_run(folder, *flags))
        os.sched_setaffinity(0, cores)
        with ThreadPoolExecutor() as threads:
            both = [case.speed_of(run.result()) for run in [threads.submit(timed_run, folder, *flags) for _ in cores]]
        speeds = f"{alone:,.0f} | {both[0]:,.0f} and {both[1]:,.0f} | {statistics.mean(both) / alone:.0%}"
        print(f"| {name}, {engine} | {speeds} |", flush=True)


def main() -> None:
    checks = {"auto": auto_against_stock, "sharing": two_runs_at_once}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    with tempfile.TemporaryDirectory() as folder:
        checks[parser.parse_args().check](Path(folder))


if __name__ == "__main__":
    main()

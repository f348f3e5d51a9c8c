"""Checks that Canter's own choices cost little. Run it on an idle machine with two cores or more."""

import argparse
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from speed_cases import CASES
from timed_run import timed_run

# Around the sizes at which `auto` turns to the engine, and with the least for it to gain.
SHORT_JOBS = [
    ("ppo", "CartPole-v1", 2000),
    ("ppo", "CartPole-v1", 6000),
    ("a2c", "CartPole-v1", 25_000),
    ("dqn", "CartPole-v1", 2500),
    ("sac", "Pendulum-v1", 400),
]


def auto_against_stock(folder: Path) -> None:
    print("| Job | auto chose | auto, empty cache | Stock SB3 | Ratio |\n" + "|---" * 5 + "|")
    for algo, env, steps in SHORT_JOBS:
        flags, cache = ("--algo", algo, "--env", env, "-n", steps, "--seed", 0), tempfile.mkdtemp(dir=folder)
        auto = timed_run(folder, *flags, variables={"JAX_COMPILATION_CACHE_DIR": cache})
        stock = timed_run(folder, *flags, "--engine", "sb3")
        times = f"{auto.seconds:.1f} s | {stock.seconds:.1f} s | {auto.seconds / stock.seconds:.2f}"
        print(f"| {algo}, {env}, {steps:,} steps | {auto.record['engine']} | {times} |", flush=True)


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

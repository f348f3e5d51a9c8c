"""Canter, RL Zoo and SBX in turn, with the same settings on the same cores. Run it on an idle machine.

It needs the `peers` extra.
"""

import argparse
import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from speed_cases import CASES, Case, limit_of
from timed_run import TRAIN, TimedRun, timed_run

from canter.common.machine import usable_cores

IN_SBX = ("ppo", "dqn", "sac", "td3", "crossq")
# The Zoo's command with other classes, which is how SBX says to run it. The Zoo itself lacks MaskablePPO.
START = "import rl_zoo3, rl_zoo3.train, {}; rl_zoo3.ALGOS.update({}); rl_zoo3.train.train()"
PACKAGES = "--gym-packages", "canter.envs"
ZOO = "-c", START.format("sb3_contrib", "ppo_mask=sb3_contrib.MaskablePPO"), *PACKAGES
SBX = "-c", START.format("sbx", "ppo=sbx.PPO, dqn=sbx.DQN, sac=sbx.SAC, td3=sbx.TD3, crossq=sbx.CrossQ"), *PACKAGES
COLD, WARM, LAGGING = "Canter, cold", "Canter", "Canter with overlap"
Runs = dict[str, list[TimedRun]]


def contenders(case: Case) -> dict[str, tuple[object, ...]]:
    if case.is_atari:
        return {**zoos(), WARM: (TRAIN,)}
    canter = TRAIN, "--engine", "jax", *case.canter_flags  # these runs are so short that `auto` might not take it
    lagging = {LAGGING: (*canter, "-params", "overlap:true")} if case.env == "AidaBullet-v0" else {}
    sbx = {"SBX": SBX} if case.algo in IN_SBX and "policy" not in case.settings else {}
    return {**zoos(), **sbx, COLD: canter, WARM: canter, **lagging}


def zoos() -> dict[str, tuple[object, ...]]:
    return {f"Zoo, threads: {count}": (*ZOO, "--num-threads", count) for count in sorted({1, usable_cores()})}


def race(folder: Path, programs: Mapping[str, tuple[object, ...]], repeats: int, *flags: object) -> Runs:
    runs: Runs = defaultdict(list)
    for seed in range(repeats):
        # Empty for the first of Canter's runs.
        variables = {
            "JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=folder),
            "PYTHONPATH": str(Path(__file__).parent),
        }
        for name, program in programs.items():  # in turn, so that a slow spell of the machine falls on all
            quiet = "--seed", seed, "--verbose", 0
            runs[name].append(timed_run(folder, *flags, *quiet, program=program, variables=variables))
    return runs


def print_table(title: str, runs: Runs, speed_of: Callable[[TimedRun], float] | None = None) -> None:
    def median(name: str, measure: Callable[[TimedRun], float]) -> float:
        return statistics.median(map(measure, runs[name]))

    zoo = [name for name in runs if name.startswith("Zoo")]
    print(f"\n{title}\n\n| Program | Steps/s | Against the Zoo | Whole process | Against the Zoo | Peak memory |")
    print("|---" * 6 + "|")
    for name in runs:
        cells = [name, "", "", ", ".join(f"{run.seconds:.1f}" for run in runs[name]) + " s", ""]
        if speed_of:
            cells[1] = ", ".join(f"{speed_of(run):.0f}" for run in runs[name])
        if zoo and speed_of:
            cells[2] = f"{median(name, speed_of) / max(median(each, speed_of) for each in zoo):.2f}x"
        if zoo:
            least = min(median(each, lambda run: run.seconds) for each in zoo)
            cells[4] = f"{least / median(name, lambda run: run.seconds):.2f}x"
        print("|", " | ".join(cells), f"| {median(name, lambda run: run.peak_megabytes):.0f} MB |", flush=True)


def race_case(folder: Path, name: str, repeats: int, only: str) -> None:
    case = CASES[name]
    programs = {name: program for name, program in contenders(case).items() if re.search(only, name)}
    runs, limit = race(folder, programs, repeats, *case.flags(folder)), limit_of(case)
    costs = f"env {limit.env_seconds * 1e6:,.0f} and matmul {limit.matmul_seconds * 1e6:,.0f} microseconds a step"
    title = f"{name}, {case.steps:,} steps. Limit: {limit.steps_per_second:,.0f} steps/s ({costs})."
    print_table(title, runs, case.speed_of)


def race_preset(folder: Path, repeats: int, only: str) -> None:
    programs = {**zoos(), "SBX": SBX, COLD: (TRAIN,), WARM: (TRAIN,)}
    programs = {name: program for name, program in programs.items() if re.search(only, name)}
    print_table(
        "The whole CartPole PPO preset", race(folder, programs, repeats, "--algo", "ppo", "--env", "CartPole-v1")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "preset"], default=[*CASES, "preset"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run only the programs whose names match this pattern")
    args = parser.parse_args()
    for name in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            if name == "preset":
                race_preset(Path(folder), args.repeats, args.only)
            else:
                race_case(Path(folder), name, args.repeats, args.only)


if __name__ == "__main__":
    main()

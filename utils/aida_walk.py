"""Trains Aida's preset on several seeds, and measures how well and how soon she walks. Run it on an idle machine."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from measuring import print_headings, print_row
from timed_run import TRAIN, TimedRun, timed_run

import canter
from canter.envs.legged.state import CONTROL_PERIOD

ROUTES = range(20)  # a run's own episodes have seeds drawn from 2**31
WAYPOINTS_WANTED = 12
FALLS_ALLOWED = 1
CHECKPOINT_EVERY = 10_000


class Walk(NamedTuple):
    mean_return: float
    waypoints: float
    falls: int
    steps_per_foot_per_second: float
    lowest_lift: float  # the 90th percentile of a foot's height, for the foot that lifts least
    trot_share: float  # of the time with diagonal feet alike and the two pairs opposed
    dragging_share: float  # of the time with anything but a foot on the ground


def walk(agent: canter.Agent, act: Callable[[Any], Any], most_falls: int = len(ROUTES)) -> Walk:
    env: Any = agent.make_env()
    total, waypoints, falls, states = 0.0, 0, 0, []
    for seed in ROUTES:
        observation, _ = env.reset(seed=seed)
        agent.reset()
        fell = out_of_time = False
        while not (fell or out_of_time):
            observation, reward, fell, out_of_time, info = env.step(act(observation))
            total += reward
            states.append(env.unwrapped.state)
        waypoints, falls = waypoints + info["waypoints_reached"], falls + fell
        if falls > most_falls:
            break
    clearance = np.array([[foot.clearance for foot in state.feet] for state in states])
    lifted = clearance > 0.005
    front_left, front_right, rear_left, rear_right = lifted.T
    return Walk(
        mean_return=total / len(ROUTES),
        waypoints=waypoints / len(ROUTES),
        falls=falls,
        steps_per_foot_per_second=(lifted[1:] & ~lifted[:-1]).mean() / CONTROL_PERIOD,
        lowest_lift=np.quantile(clearance, 0.9, axis=0).min(),
        trot_share=((front_left == rear_right) & (front_right == rear_left) & (front_left != front_right)).mean(),
        dragging_share=np.mean([state.body_touches_ground for state in states]).item(),
    )


def first_walk(run: TimedRun) -> str:
    """The first checkpoint that meets the target, and when it was written."""
    for number in range(1, len(list(run.folder.glob("rl_model_*"))) + 1):
        step = number * CHECKPOINT_EVERY
        agent = canter.load(run.folder, step)
        result = walk(agent, agent.act, FALLS_ALLOWED)
        if result.waypoints >= WAYPOINTS_WANTED and result.falls <= FALLS_ALLOWED:
            return f"{run.seconds_to(step):.0f} s ({step:,} steps)"
    return "never"


def seconds_for_gif(enjoy: Path, run: TimedRun) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, enjoy, run.folder, "--gif", run.folder / "walk.gif"], check=True, stdout=sys.stderr)
    return time.perf_counter() - started


def measure(case: tuple[int, str], run: TimedRun, gif_seconds: float) -> dict[str, object]:
    torch.set_num_threads(1)
    (seed, program), agent = case, canter.load(run.folder, "final")
    final, standing = walk(agent, agent.act), walk(agent, lambda _: np.zeros(12))
    return {
        "Program": program,
        "Seed": seed,
        "Waypoints": f"{final.waypoints:.1f}",
        "Falls": final.falls,
        "Return": f"{final.mean_return:,.0f}",
        "Zero action earns": f"{standing.mean_return / final.mean_return:.0%}",
        "12 waypoints after": first_walk(run),
        "Whole run": f"{run.seconds:.0f} s",
        "GIF": f"{gif_seconds:.1f} s",
        "Peak memory": f"{run.peak_megabytes:.0f} MB",
        "Steps per foot per s": f"{final.steps_per_foot_per_second:.1f}",
        "Lowest foot lift": f"{100 * final.lowest_lift:.1f} cm",
        "In trot": f"{final.trot_share:.0%}",
        "Dragging": f"{final.dragging_share:.1%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("-f", "--log-folder", type=Path, default=Path("logs/aida_walk"))
    parser.add_argument("--against", type=Path, help="the folder of another release, which trains in turn")
    args = parser.parse_args()
    programs = {"today's": TRAIN} | ({args.against.name: args.against / "train.py"} if args.against else {})
    cases = [(seed, name) for seed in args.seeds for name in programs]
    flags = "--algo", "td3", "--env", "AidaBullet-v0", "--save-freq", CHECKPOINT_EVERY
    runs = [timed_run(args.log_folder, *flags, "--seed", seed, program=[programs[name]]) for seed, name in cases]
    gif_times = list(map(seconds_for_gif, [programs[name].with_name("enjoy.py") for _, name in cases], runs))
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(measure, cases, runs, gif_times))
    print_headings(*rows[0])
    for row in rows:
        print_row(*row.values())


if __name__ == "__main__":
    main()

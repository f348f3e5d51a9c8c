"""Plays the runs of `canter benchmark quadrupeds` in both simulators, measures their gaits, and draws GIFs."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from measuring import print_headings, print_row
from PIL import Image

import canter
from canter.envs.legged.state import CONTROL_PERIOD
from canter.runs.summary import find_runs

EPISODES, GAIT_EPISODES = 20, 5
GIF_STEPS, STEPS_PER_FRAME, COLOURS = 300, 3, 48
GIF_COMMANDS = (0.8, 0, 0), (0.3, 0, -1), (0, 0.6, 0)
CROP, TILE = (60, 70, 420, 340), (240, 180)
Steps = list[tuple[Any, dict[str, Any]]]  # each one's state and info


def urdf_of(agent: canter.Agent) -> str:
    return str(agent._spec.env_kwargs.get("urdf", "aida"))


def make(agent: canter.Agent, simulator: str, **arguments: Any) -> contextlib.closing[Any]:
    return contextlib.closing(gym.make(f"Quadruped{simulator}-v0", urdf=urdf_of(agent), **arguments))


def play(agent: canter.Agent, env: Any, seed: int) -> Iterator[tuple[Any, dict[str, Any]]]:
    observation, is_over = env.reset(seed=seed)[0], False
    agent.reset()
    while not is_over:
        observation, _, fell, is_cut, info = env.step(agent.act(observation))
        is_over = fell or is_cut
        yield env.unwrapped.state, info | {"moves": any(env.unwrapped.command)}


def gait(steps: Steps) -> list[str]:
    """While it is told to move: the steps per second of the busiest foot, the lift of the lowest, and the slip."""
    feet = np.array([state.feet for state, info in steps if info["moves"]])
    clearance, speed, touches = feet[..., 0], np.sqrt(feet[..., 1]), feet[..., 2] > 0
    lift_offs = np.diff((clearance > 0.01).astype(int), axis=0) > 0
    lift = np.percentile(clearance, 95, axis=0).min()
    return [
        f"{lift_offs.mean(axis=0).max() / CONTROL_PERIOD:.1f}",
        f"{100 * lift:.1f}",
        f"{np.median(speed[touches]):.2f}",
    ]


def measure(agent: canter.Agent) -> list[str]:
    with make(agent, "Bullet") as env:
        episodes = [list(play(agent, env, seed)) for seed in range(GAIT_EPISODES)]
    with make(agent, "Mujoco") as env:
        ends = [list(play(agent, env, seed))[-1][1] for seed in range(EPISODES)]
    errors = [f"{np.mean([steps[-1][1][name] for steps in episodes]):.2f}" for name in ("speed_error", "turn_error")]
    shares = np.mean([(not end["fell"], end["is_success"]) for end in ends], axis=0)
    return [*errors, *gait([step for steps in episodes for step in steps]), *(f"{share:.0%}" for share in shares)]


def draw(agents: list[canter.Agent], simulator: str, path: Path) -> None:
    """Two robots to a row, with the same commands."""
    size = 2 * TILE[0], (len(agents) + 1) // 2 * TILE[1]
    frames = [Image.new("RGB", size) for _ in range(0, GIF_STEPS, STEPS_PER_FRAME)]
    for index, agent in enumerate(agents):
        with make(agent, simulator, render_mode="rgb_array", command=GIF_COMMANDS[0]) as env:
            for step, _ in zip(range(GIF_STEPS), play(agent, env, seed=0), strict=False):
                env.unwrapped.hold_command(GIF_COMMANDS[step * len(GIF_COMMANDS) // GIF_STEPS])
                if step % STEPS_PER_FRAME == 0:
                    tile = Image.fromarray(env.render()).resize(TILE, Image.Resampling.BOX, CROP)
                    frames[step // STEPS_PER_FRAME].paste(tile, (index % 2 * TILE[0], index // 2 * TILE[1]))
    first, *rest = (frame.quantize(COLOURS, Image.Quantize.FASTOCTREE) for frame in frames)
    first.save(path, append_images=rest, duration=round(1000 * STEPS_PER_FRAME * CONTROL_PERIOD), loop=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="those that hold the runs")
    parser.add_argument(
        "--gifs", type=Path, metavar="FOLDER", help="only draw each robot's first seed, into this folder"
    )
    args = parser.parse_args()
    runs = [found.run.path for folder in args.folders for found in find_runs(folder, print)]
    agents = sorted((canter.load(run, "final") for run in runs), key=lambda agent: (urdf_of(agent), agent._spec.seed))
    if args.gifs:
        firsts = [agent for agent in agents if agent._spec.seed == 0]
        draw(firsts, "Bullet", args.gifs / "quadrupeds.gif")
        draw(firsts[::2], "Mujoco", args.gifs / "quadrupeds-mujoco.gif")
        return
    about_gait = "Speed error", "Turn error", "Steps a second", "Lift in cm", "Slip in m/s"
    print_headings("Robot", "Seed", *about_gait, "No fall in MuJoCo", "Success in MuJoCo")
    for agent in agents:
        print_row(urdf_of(agent), agent._spec.seed, *measure(agent))


if __name__ == "__main__":
    main()

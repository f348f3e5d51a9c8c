"""Measures how soon A3C's presets reach their targets, and how much speed a second worker adds."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from measuring import print_headings, print_row
from stable_baselines3.common.callbacks import BaseCallback

import canter
from canter.agent.evaluation import evaluate
from canter.runs.evaluations import read_evaluations
from canter.runs.record import Record

TARGETS = {"InvertedPendulumBulletEnv-v0": 950, "CartPoleNoVel-v1": 450}
EPISODES = 20
WARM_UP, TIMED_STEPS = 3000, 20_000  # for each worker


def learn(folder: Path, envs: list[str], seeds: list[int]) -> None:
    print_headings("Env", "Seed", "First at the target", "Whole run", "Best model", "With memory wiped at each step")
    for env_id in envs:
        for seed in seeds:
            started = time.monotonic()
            run = canter.train("a3c", env_id, seed=seed, log_folder=folder, verbose=0)
            whole = time.monotonic() - started
            before_its_clock = whole - Record.read(run.path / "run.json").seconds
            reached = (
                f"{before_its_clock + (scores.seconds or 0):.0f} s ({step:,} steps)"
                for step, scores in read_evaluations(run.path / "evaluations.npz").items()
                if scores.mean_return >= TARGETS[env_id]
            )
            agent = run.load()
            with agent.make_env() as env:
                usual = evaluate(agent, [env], EPISODES, 0).mean_return
                wiped = evaluate(agent, [env], EPISODES, 0, after_step=agent.reset).mean_return
            print_row(env_id, seed, next(reached, "never"), f"{whole:.0f} s", f"{usual:,.0f}", f"{wiped:,.0f}")


class Stopwatch(BaseCallback):
    def _on_step(self) -> bool:
        if self.n_calls == WARM_UP:
            self.started = time.monotonic()
        if self.n_calls == WARM_UP + TIMED_STEPS:
            self.speed = TIMED_STEPS * self.model.n_envs / (time.monotonic() - self.started)
        return self.n_calls < WARM_UP + TIMED_STEPS


def scale(folder: Path, envs: list[str], seeds: list[int]) -> None:
    def speed(workers: int, seed: int) -> float:
        options = {"workers": workers, "seed": seed, "eval_freq": -1, "eval_episodes": 1, "verbose": 0}
        canter.train("a3c", envs[0], log_folder=folder, callback=(watch := Stopwatch()), **options)
        return watch.speed

    pairs = [(speed(1, seed), speed(2, seed)) for seed in seeds]
    print("Steps/s of one worker and of two:", "; ".join(f"{one:,.0f} and {two:,.0f}" for one, two in pairs))
    print(f"Median ratio: {statistics.median(two / one for one, two in pairs):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("learn", "scale"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--envs", nargs="+", choices=TARGETS, default=list(TARGETS), help="scale takes the first")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"learn": learn, "scale": scale}[args.what](Path(folder), args.envs, args.seeds)


if __name__ == "__main__":
    main()

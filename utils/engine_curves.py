"""Trains each algorithm on both engines with the same settings, and compares the learning curves."""

import argparse
import itertools
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import canter

ENGINES, EVALUATIONS, EPISODES = {"sb3": "stock SB3", "jax": "the engine"}, 10, 10
# Narrow networks, so that stock SB3 is done in a minute.
PENDULUM = {"policy_kwargs": {"net_arch": [64, 64]}, "batch_size": 64, "learning_starts": 500, "gamma": 0.98}
PENDULUM |= {"learning_rate": 2e-3, "tau": 0.02}
# Each overrides its preset.
CASES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "ppo": ("CartPole-v1", 40_000, {}),
    "a2c": ("CartPole-v1", 60_000, {}),
    "dqn": ("CartPole-v1", 30_000, {}),
    **dict.fromkeys(("sac", "tqc", "td3", "ddpg", "xqc"), ("Pendulum-v1", 6000, PENDULUM)),
    "trpo": ("CartPole-v1", 20_480, {}),
    "ppo_lstm": ("CartPoleNoVel-v1", 20_480, {}),
    "ppo_mask": ("SensorTasking-v0", 40_960, {}),
    "ppo_lstm_mask": ("SensorTasking-v0", 30_720, {}),
    "crossq": ("Pendulum-v1", 5000, {name: value for name, value in PENDULUM.items() if name != "tau"}),
    "qrdqn": ("CartPole-v1", 30_000, {}),
}


def scores_of(algo: str, engine: str, seed: int) -> list[float]:
    """Each evaluation's, then the best model's on fresh episodes."""
    env, steps, settings = CASES[algo]
    options = {"engine": engine, "seed": seed, "eval_freq": steps // EVALUATIONS, "eval_episodes": EPISODES}
    with tempfile.TemporaryDirectory() as folder:
        run = canter.train(algo, env, steps, log_folder=folder, verbose=0, num_threads=1, **options, **settings)
        curve = np.load(run.path / "evaluations.npz")["results"].mean(axis=1)
    assert run.test_score is not None
    return [*curve[: EVALUATIONS - 1], curve[-1], run.test_score]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/engine-curves.png"))
    args = parser.parse_args()
    rows = len(args.algos) // 4 + 1  # the last place holds the legend
    figure = Figure(figsize=(12, 2.75 * rows), layout="constrained")
    print("| Algorithm | Engine | Mean of the curve, by seed | Best model, by seed |\n" + "|---" * 4 + "|")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        cells = itertools.product(args.algos, ENGINES, range(args.seeds))
        futures = {cell: pool.submit(scores_of, *cell) for cell in cells}
        for place, algo in enumerate(args.algos, 1):
            env, total, _ = CASES[algo]
            axes = figure.add_subplot(rows, 4, place, title=f"{algo}, {env}", xlabel="steps", ylabel="return")
            steps = np.linspace(0, total, EVALUATIONS + 1)[1:]
            for (engine, label), colour in zip(ENGINES.items(), ("C0", "C1"), strict=True):
                scores = np.array([futures[algo, engine, seed].result() for seed in range(args.seeds)])
                curves, tests = scores[:, :-1], scores[:, -1]
                axes.plot(steps, curves.T, color=colour, alpha=0.25, linewidth=0.8)
                axes.plot(steps, curves.mean(axis=0), color=colour, linewidth=2, label=f"{label}, mean")
                print(f"| {algo} | {engine} | {_listed(curves.mean(axis=1))} | {_listed(tests)} |", flush=True)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower right", borderaxespad=5, title="A thin line is a seed")
    figure.savefig(args.output, dpi=80)


def _listed(values: np.ndarray) -> str:
    digits = 0 if np.abs(values).max() >= 10 else 2
    return f"**{values.mean():.{digits}f}** ({', '.join(f'{value:.{digits}f}' for value in values)})"


if __name__ == "__main__":
    main()

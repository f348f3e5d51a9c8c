"""Results with chosen learning curves, for tests of a report's figures."""

import numpy as np

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.figures import draw
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.scoring import Score


def run(scores, steps=None, seconds=None, method="ppo", task="Env-v0", status="finished", seed=0, **fields):
    """A run with an evaluation every 100 steps and every second. If it finished, its last evaluation is its score."""
    steps = 100 * np.arange(1, len(scores) + 1) if steps is None else np.array(steps)
    curve = np.array([steps, steps / 100 if seconds is None else seconds, scores], float) if len(scores) else None
    if status == "finished":
        fields.setdefault("score", Score(returns=list(scores[-1:]) or [1.0]))
    return Result("ppo", task, seed, {}, {}, None, method=method, task=task, status=status, kept_curve=curve, **fields)


def noisy_runs(methods, tasks, seeds=3, evaluations=4):
    """Later methods are better."""
    rng, ramp = np.random.default_rng(0), np.linspace(1, 10, evaluations)
    return [
        run(rank * ramp + rng.normal(0, 0.3, evaluations), method=method, task=task, seed=seed)
        for task in tasks
        for rank, method in enumerate(methods, 1)
        for seed in range(seeds)
    ]


def analysis_of(runs, **fields):
    return Analysis(Comparison(runs, 1, **fields))


def drawing_of(name, runs, **fields):
    """The figure of this name, or None if it is not drawn."""
    drawings = draw(analysis_of(runs, **fields))
    try:
        return next((drawing for drawing in drawings if drawing.name == name), None)
    finally:
        drawings.close()

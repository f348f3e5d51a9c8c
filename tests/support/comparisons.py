"""Comparisons made from given scores, without any training."""

from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.scoring import Score

FAILED, MISSING = (None, None), (None, 1000)


def comparison_of(scores, model="final", **fields):
    """`scores` has a list by method and env. Each item is the score of both models, or a pair (final, best)."""
    results = [
        _result(method, env, seed, value if isinstance(value, tuple) else (value, value), model)
        for method, by_env in scores.items()
        for env, values in by_env.items()
        for seed, value in enumerate(values)
    ]
    return Comparison(results, 20, model=model, **fields)


def _result(method, env, seed, values, model):
    final, best = (None if value is None else Score(returns=[value], steps_to_finish=value) for value in values)
    scores = {"final": final, "best": best}
    status = "failed" if values == FAILED else "finished"
    return Result("ppo", env, seed, {}, {}, None, status=status, method=method, task=env, score=scores[model], **scores)

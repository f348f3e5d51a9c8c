"""The statistics of a comparison: its scores by method and task, normalised, aggregated and set against each other."""

import collections
import dataclasses
import functools
import itertools

import numpy as np
from numpy.typing import ArrayLike

from canter.benchmarking import statistics
from canter.benchmarking.references import check_references
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.statistics import Estimate, estimate
from canter.benchmarking.suite import Model, sign_of
from canter.common.text import counted

MAX_METHODS_IN_PAIRS = 15
IQM, OPTIMALITY_GAP = "IQM", "Optimality gap"
AGGREGATES: dict[str, statistics.Statistic] = {
    "Median": statistics.median,
    IQM: statistics.interquartile_mean,
    "Mean": statistics.mean,
    OPTIMALITY_GAP: statistics.optimality_gap,
}


class Analysis:
    """Indexes a comparison once, and computes each statistic when it is first asked for."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.tasks, self.methods = comparison, comparison.tasks, comparison.methods
        self._runs: dict[tuple[str, str], list[Result]] = collections.defaultdict(list)
        for result in comparison.results:
            self._runs[result.method, result.task].append(result)
        self._for_failures: dict[tuple[str, str], float | None] = {}
        if comparison.references:
            check_references(comparison.references, self.tasks, comparison.measure)

    def runs(self, method: str, task: str) -> list[Result]:
        return self._runs.get((method, task), [])

    def scores(self, method: str, task: str) -> np.ndarray:
        """The scores that the method's runs on the task count with. A failed run has one, and a missing one none."""
        return self._scores.get((method, task), np.empty(0))

    def counted(self, run: Result) -> float | None:
        """As `Comparison.counted`, which searches all results for each failed run, but searching once for a method."""
        if not run.has_failed:
            return self.comparison.counted(run)
        if (key := (run.method, run.task)) not in self._for_failures:
            self._for_failures[key] = self.comparison.counted(run)
        return self._for_failures[key]

    def worst(self, task: str) -> float | None:
        """What a failed run on the task counts as."""
        return self.counted(Result("", "", None, {}, {}, None, task=task))

    def normalise(self, task: str, values: ArrayLike) -> np.ndarray:
        """Scale an array of scores on the task as `about_normalisation` says. Higher is then always better."""
        zero, one = self._scales[task]
        return (np.asarray(values, float) - zero) / (one - zero) + 0.0  # and never -0.0

    @property
    def about_normalisation(self) -> str:
        """A sentence for captions. It holds no names, since LaTeX takes it as it is."""
        if self.comparison.references:
            return "Scores are normalised by fixed references: 0 is an env's low reference and 1 its high one."
        lacking = sum("random" not in self.comparison.baselines.get(task, {}) for task in self.scored_tasks)
        but = f" Random play has no score on {counted(lacking, 'env')}, where 0 is the worst run." if lacking else ""
        return f"Scores are normalised within this report: 0 is random play and 1 the best run on that env.{but}"

    @functools.cached_property
    def means(self) -> dict[tuple[str, str], Estimate]:
        """The mean score, not normalised, for each method and task that has scores."""
        return {key: estimate(statistics.mean, [scores]) for key, scores in self._scores.items() if len(scores)}

    @functools.cached_property
    def normalised(self) -> dict[str, dict[str, np.ndarray]]:
        """The normalised scores by method, and then by each task that the method has scores on."""
        return {
            method: {task: self.normalise(task, row) for task in self.tasks if len(row := self.scores(method, task))}
            for method in self.methods
        }

    @functools.cached_property
    def scored_tasks(self) -> list[str]:
        """The tasks on which some method has a score. The aggregates cover these."""
        return [task for task in self.tasks if any(task in tasks for tasks in self.normalised.values())]

    @functools.cached_property
    def complete(self) -> dict[str, list[np.ndarray]]:
        """The normalised scores of the methods that have some on every task. Only those can be aggregated."""
        count = len(self.scored_tasks)
        return {method: list(tasks.values()) for method, tasks in self.normalised.items() if len(tasks) == count > 0}

    @functools.cached_property
    def aggregates(self) -> dict[str, dict[str, Estimate]]:
        """By the name of each of AGGREGATES, and then by each complete method."""
        return {
            name: {method: estimate(statistic, tasks) for method, tasks in self.complete.items()}
            for name, statistic in AGGREGATES.items()
        }

    @property
    def overall(self) -> dict[str, Estimate]:
        return self.aggregates[IQM]

    @functools.cached_property
    def ranking(self) -> list[str]:
        """The complete methods, from the highest interquartile mean to the lowest."""
        return sorted(self.overall, key=lambda method: -self.overall[method].value)

    @functools.cached_property
    def leader(self) -> str | None:
        """If all pairs of methods are too many, the one method that `improvements` sets against the others."""
        scored = [method for method, tasks in self.normalised.items() if tasks]
        if len(scored) <= MAX_METHODS_IN_PAIRS:
            return None
        return self.ranking[0] if self.ranking else max(scored, key=lambda method: len(self.normalised[method]))

    @functools.cached_property
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """The probability of improvement for pairs of methods on their shared tasks, the likelier winner first."""
        chances = {}
        for x, y in itertools.combinations(self.methods, 2):
            if self.leader in (None, x, y) and (shared := [t for t in self.normalised[x] if t in self.normalised[y]]):
                xs, ys = ([self.normalised[method][task] for task in shared] for method in (x, y))
                if statistics.probability_of_improvement(*xs, *ys) >= 0.5:
                    chances[x, y] = estimate(statistics.probability_of_improvement, xs + ys)
                else:
                    chances[y, x] = estimate(statistics.probability_of_improvement, ys + xs)
        return chances

    @functools.cached_property
    def of_other_model(self) -> "Analysis":
        """The same runs with the scores of the model that is not ranked."""
        model: Model = "best" if self.comparison.model == "final" else "final"
        results = [
            run if run.has_failed else dataclasses.replace(run, score=run.scores.get(model))
            for run in self.comparison.results
        ]
        return Analysis(dataclasses.replace(self.comparison, results=results, model=model))

    @functools.cached_property
    def _scores(self) -> dict[tuple[str, str], np.ndarray]:
        return {key: self._counted(runs) for key, runs in self._runs.items()}

    @functools.cached_property
    def _scales(self) -> dict[str, tuple[float, float]]:
        """By task, the scores that become 0 and 1."""
        return self.comparison.references or {task: self._own_scale(task) for task in self.tasks}

    def _own_scale(self, task: str) -> tuple[float, float]:
        sign, random = sign_of(self.comparison.measure), self.comparison.baselines.get(task, {}).get("random")
        seen = [sign * score for method in self.methods for score in self.scores(method, task)]
        zero = min(seen, default=0.0) if random is None else sign * random
        # Where no run beats random play, the worst run is at -1.
        unit = max([zero, *seen]) - zero or zero - min([zero, *seen]) or 1
        return sign * zero, sign * (zero + unit)

    def _counted(self, runs: list[Result]) -> np.ndarray:
        return np.array([score for run in runs if (score := self.counted(run)) is not None])

"""Merges the running statistics of the learners' VecNormalize, as if one had seen all the observations."""

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from canter.vec_env.statistics import running_statistics


class SharedStatistics:
    """Make it when all learners have the same statistics. `merge` the sum of their `news` to make them so again."""

    def __init__(self, envs: VecEnv) -> None:
        self._running = list(running_statistics(envs).values())
        self._shared = [(each.count, np.array(each.mean, float), np.array(each.var, float)) for each in self._running]

    def news(self) -> list[np.ndarray]:
        """The count, the sum and the sum of squares of what was seen since, as deviations from the shared mean."""
        parts = []
        for running, (count, mean, variance) in zip(self._running, self._shared, strict=True):
            shift = running.mean - mean
            squares = running.count * (running.var + shift**2) - count * variance
            parts += [np.array(running.count - count), running.count * shift, squares]
        return parts

    def merge(self, news: np.ndarray) -> None:
        for index, running in enumerate(self._running):
            count, mean, variance = self._shared[index]
            (sums, squares), total = news[1 : 1 + 2 * mean.size].reshape(2, *mean.shape), count + float(news[0])
            shift, news = sums / total, news[1 + 2 * mean.size :]
            variance = np.maximum((count * variance + squares) / total - shift**2, 0)
            self._shared[index] = total, mean + shift, variance
            running.count, running.mean, running.var = total, mean + shift, variance.copy()

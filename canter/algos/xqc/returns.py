"""Finds the unit in which an env's discounted returns fit between a categorical critic's lowest and highest value."""

import math
from typing import NamedTuple

import numpy as np


class ReturnStatistics(NamedTuple):
    """Of each env's discounted return so far, at every step."""

    size: float
    mean: float
    variance: float
    largest: float  # in absolute value

    def including(self, returns: np.ndarray, largest: float) -> "ReturnStatistics":
        size = self.size + len(returns)
        deviations = returns - self.mean
        shift = float(deviations.sum()) / size
        variance = (self.size * self.variance + float(deviations @ deviations)) / size - shift**2
        return ReturnStatistics(size, self.mean + shift, max(variance, 0), max(self.largest, largest))

    def unit(self, max_value: float) -> float:
        """XQC takes the deviation. As in FlashSAC, it is raised where the largest return would not fit."""
        return max(math.sqrt(self.variance), self.largest / max_value) or 1.0


def largest_return(returns: np.ndarray, rewards: np.ndarray, timeouts: np.ndarray, gamma: float) -> float:
    """A critic's values go on past a time limit, so there the last reward counts as if it were earned for ever."""
    largest = float(np.abs(returns).max())
    if gamma < 1 and timeouts.any():
        return max(largest, float(np.abs(rewards * timeouts).max()) / (1 - gamma))
    return largest

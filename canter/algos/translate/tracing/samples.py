"""Inputs to trace and check a module with. They come from a generator of their own, and are the same in every run."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs

from canter.algos.translate.errors import Untraceable

HUGE = 1e12  # a bound beyond this stands for no bound
REACH = 10  # as far as normalised observations go. With far larger ones, rounding errors swamp attention's gradients.


@dataclass(frozen=True)
class Inputs:
    """What a module is called with: preprocessed observations, or else the output of a layer."""

    space: spaces.Space[Any]
    is_hidden: bool = False  # whether a layer comes before, which needs the input's gradient
    may_be_written: bool = False  # whether nothing else reads it
    is_tame: bool = False  # whether to keep to small positive numbers, for a space that is wider than the env's values
    reaches_far: bool = False  # whether to go beyond `REACH`, up to the space's bounds

    @classmethod
    def hidden(cls, width: int, may_be_written: bool = False) -> "Inputs":
        return cls(spaces.Box(-np.inf, np.inf, (width,)), True, may_be_written)

    def sample(self, rows: int, as_stored: bool = False) -> Any:
        """Return a batch. SB3's buffers give a `Discrete` observation one more axis than its envs do: `as_stored`."""
        batch = self._sample(self.space, rows, np.random.default_rng(rows), as_stored)
        return preprocess_obs(batch, self.space)

    def _sample(self, space: spaces.Space[Any], rows: int, random: np.random.Generator, as_stored: bool) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: self._sample(part, rows, random, as_stored) for key, part in space.items()}
        if isinstance(space, spaces.Discrete):
            return torch.from_numpy(random.integers(space.n, size=(rows, 1) if as_stored else rows))
        if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
            return torch.from_numpy(random.integers(getattr(space, "nvec", 2), size=(rows, *space.shape)))
        if not isinstance(space, spaces.Box):
            raise Untraceable(f"takes {type(space).__name__} observations")
        low, high, shape = space.low.astype(float), space.high.astype(float), (rows, *space.shape)
        if self.is_tame:
            return torch.from_numpy(random.uniform(0.1, 0.9, shape).clip(low, high).astype(space.dtype))
        reach = HUGE if self.reaches_far else REACH
        low, high = (
            np.where(low < -HUGE, np.minimum(high, 3) - 6, low),
            np.where(high > HUGE, np.maximum(low, -3) + 6, high),
        )
        middle = np.clip(0, low, high)
        low, high = np.maximum(low, middle - reach), np.minimum(high, middle + reach)
        values = random.uniform(low, high, shape)
        if rows > 4:  # the bounds and zero are where kinks, ties and the ends of tables lie
            is_even = np.arange(low.size).reshape(low.shape) % 2 == 0  # a norm of equal values is all rounding error
            values[1], values[2] = np.where(is_even, low, high), np.where(is_even, high, low)
            values[3] = np.where(middle == 0, 0, values[3])
        return torch.from_numpy((values if space.dtype.kind == "f" else values.round()).astype(space.dtype))


def each_tensor(function: Any, batch: Any) -> Any:
    return {key: function(part) for key, part in batch.items()} if isinstance(batch, dict) else function(batch)

"""Observations as the rows that an MLP reads: what SB3's preprocessing and its flattening extractors give."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space


def unreadable(space: spaces.Space[Any]) -> str | None:
    """The kind of observation in `space` that `features` cannot read, if there is one."""
    if isinstance(space, spaces.Dict):
        return next(filter(None, map(unreadable, space.values())), None)
    if is_image_space(space):
        return "image"
    return None if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiBinary) else type(space).__name__


def features(space: spaces.Space[Any], observations: Any) -> np.ndarray:
    """One float32 row for each of a batch of observations."""
    if isinstance(observations, dict):
        parts = space.spaces.items()  # type: ignore[attr-defined]
        return np.concatenate([features(part, observations[key]) for key, part in parts], axis=1)
    if isinstance(space, spaces.Discrete):
        rows = np.zeros((len(observations), space.n), np.float32)
        rows[np.arange(len(rows)), np.asarray(observations, int).ravel()] = 1
        return rows
    return np.asarray(observations, np.float32).reshape(len(observations), -1)

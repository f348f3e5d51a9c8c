"""Fetches the action masks of all envs, as sb3-contrib's `get_action_masks` does, in less time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.vec_env import VecEnv


def mask_reader(envs: VecEnv) -> Callable[[], np.ndarray]:
    """Return a function that gives the envs' present masks, with a row of flags for each env."""
    if not is_masking_supported(envs):
        raise ValueError("Environment does not support action masking. Consider using ActionMasker wrapper")
    return lambda: np.array(envs.env_method("action_masks"), bool).reshape(envs.num_envs, -1)


def as_flags(masks: Any, n_envs: int) -> np.ndarray | None:
    return None if masks is None else np.asarray(masks, bool).reshape(n_envs, -1)

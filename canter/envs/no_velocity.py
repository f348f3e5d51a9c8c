"""The NoVel envs: classic tasks with their velocities zeroed, so that solving them takes memory."""

from typing import Any

import gymnasium as gym
import numpy as np


def make(base: str, hidden: list[int], **kwargs: Any) -> gym.Env[Any, Any]:
    def hide(observation: np.ndarray) -> np.ndarray:
        shown = observation.copy()
        shown[hidden] = 0
        return shown

    env = gym.make(base, **kwargs)
    return gym.wrappers.TransformObservation(env, hide, env.observation_space)

"""The NoVel envs: classic tasks with their velocities zeroed, which need a recurrent policy or `frame_stack`."""

from typing import Any

import gymnasium as gym
import numpy as np


def make(base: str, hidden: list[int], **kwargs: Any) -> gym.Env[Any, Any]:
    """Make a NoVel env. `kwargs` go to the base env.

    :param base: The id of the env to wrap.
    :param hidden: The indices of the observation to set to zero.
    """

    def hide(observation: np.ndarray) -> np.ndarray:
        shown = observation.copy()
        shown[hidden] = 0
        return shown

    env = gym.make(base, **kwargs)
    return gym.wrappers.TransformObservation(env, hide, env.observation_space)

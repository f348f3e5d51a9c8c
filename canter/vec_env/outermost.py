"""The last wrapper that `make_env` adds, which sees the env as the agent does."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.common.spaces import describe
from canter.config.env_forms import layers_of
from canter.vec_env.monitor import as_reward, monitor_of
from canter.vec_env.old_api import checking
from canter.wrappers.base import Env, Reset, Step, Wrapper


class Outermost(Wrapper):
    """Checks each observation, and tells the Monitor of the agent's steps and of episodes that a wrapper ends."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._monitor, self._space = monitor_of(env), env.observation_space
        self._shape = self._space.shape if isinstance(self._space, spaces.Box) else None
        # An env of the old API may have a wrapper that converts it, so only one without any of the user's is checked.
        self._unchecked = {"reset", "step"} if _has_only_stock_wrappers(env) else set()

    def reset(self, **kwargs: Any) -> Reset:
        if "reset" in self._unchecked:
            self._unchecked.remove("reset")
            with checking(self.unwrapped, "reset"):
                return self.reset(**kwargs)
        observation, info = self.env.reset(**kwargs)
        self._monitor.cancel_pending_end()
        self._check(observation)
        return observation, info

    def step(self, action: Any) -> Step:
        if "step" in self._unchecked:
            self._unchecked.remove("step")
            with checking(self.unwrapped, "step"):
                return self.step(action)
        monitor = self._monitor
        monitor.agent_steps += 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        if type(observation) is not np.ndarray or observation.shape != self._shape:
            self._check(observation, terminated)
        if (terminated or truncated) and not monitor.needs_reset:
            monitor.end_if_reset(info)
        return observation, reward if type(reward) is float else as_reward(reward), terminated, truncated, info

    def __getattr__(self, name: str) -> Any:
        """Forward public attributes, so that those of the user's last wrapper can be reached."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def set_wrapper_attr(self, name: str, value: Any, **kwargs: Any) -> Any:
        return self.env.set_wrapper_attr(name, value, **kwargs)

    def _check(self, observation: Any, is_final: bool = False) -> None:
        if problem := observation_mismatch(observation, self._space, is_final):
            name = self.unwrapped.spec.id if self.unwrapped.spec else "the env"
            raise CanterError(f"an observation of {name} does not fit its observation_space: it {problem}.")


def _has_only_stock_wrappers(env: Env) -> bool:
    stock = ("canter.", "gymnasium.", "stable_baselines3.")
    return all(type(layer).__module__.startswith(stock) for layer in layers_of(env)[:-1])


def observation_mismatch(value: Any, space: gym.Space[Any], is_final: bool = False) -> str | None:
    """Describe how an observation does not fit its space, or return None if it fits.

    NumPy would silently broadcast some wrong shapes, and take a negative discrete value as an index from the end.
    The range is not checked if `is_final`, since many envs end on a discrete value beyond their last.
    """
    if type(value) is np.ndarray and type(space) is spaces.Box and value.shape == space.shape:
        return None
    if isinstance(space, spaces.Dict | spaces.Tuple):
        if isinstance(space, spaces.Dict) and not (hasattr(value, "keys") and value.keys() >= space.spaces.keys()):
            return f"should be a dict with the keys {list(space)}"
        if isinstance(space, spaces.Tuple) and not (hasattr(value, "__len__") and len(value) == len(space)):
            return f"should be a tuple of {len(space)} parts"
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space):
            if problem := observation_mismatch(value[key], part, is_final):
                return f"has a part {key!r} that {problem}"
        return None
    if space.shape is None:
        return None
    try:
        shape = () if type(value) is int else np.shape(value)
    except ValueError:
        return f"has rows of different lengths, and should have the shape {space.shape}"
    if shape != space.shape or value is None or isinstance(value, dict):
        found = f"has the shape {shape}" if shape != space.shape else f"is {value!r}"
        return f"{found}, and should have the shape {space.shape}"
    return None if is_final or _is_in_range(value, space) else f"is {value}, which is outside {describe(space)}"


def _is_in_range(value: Any, space: gym.Space[Any]) -> bool:
    """Check the range of discrete spaces only, since a Box's bounds are often just a hint."""
    if isinstance(space, spaces.Discrete):
        return 0 <= int(value) - int(space.start) < int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        indices = np.subtract(value, space.start, dtype=float)
        return bool(((indices >= 0) & (indices < space.nvec)).all())
    return True

"""Wrappers that change how actions reach the env."""

import itertools
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.common.spaces import Leaf
from canter.wrappers.base import IN_PLACE, Env, Reset, Step, Wrapper


class FrameSkip(Wrapper):
    """Repeats each action and sums the rewards.

    :param skip: The number of env steps that each action lasts.
    """

    def __init__(self, env: Env, skip: int = 4) -> None:
        super().__init__(env)
        if skip < 1:
            raise CanterError(f"FrameSkip needs a skip of at least 1, not {skip}.")
        self.skip = skip

    def step(self, action: Any) -> Step:
        total_reward = 0.0
        for steps in itertools.count(1):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total_reward += float(reward)
            if terminated or truncated or steps == self.skip:
                break
        return observation, total_reward, terminated, truncated, info


class DeadZone(Wrapper):
    """Extends each action entry that starts at 0 as far below 0, and sends the env 0 for all of that half.

    A stochastic policy can then release a pedal completely, which at the very bound it never would.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        space = env.action_space
        if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
            raise CanterError(f"DeadZone needs Box actions of real numbers, not {space}.")
        self.floor = np.where(space.low == 0, 0, -np.inf).astype(space.dtype)
        self.action_space = spaces.Box(
            np.where(space.low == 0, -space.high, space.low), space.high, dtype=space.dtype.type
        )

    def step(self, action: Any) -> Step:
        return self.env.step(np.maximum(action, self.floor))


class ActionNoiseWrapper(Wrapper):
    """Adds Gaussian noise to Box actions, and clips the result to their bounds.

    :param noise_std: The standard deviation of the noise, in the action's units.
    """

    def __init__(self, env: Env, noise_std: float = 0.1) -> None:
        super().__init__(env)
        if not isinstance(env.action_space, spaces.Box):
            raise CanterError(f"ActionNoiseWrapper needs Box actions, not {env.action_space}.")
        self.noise_std = noise_std
        self._actions = Leaf((), env.action_space)

    def step(self, action: Any) -> Step:
        return self.env.step(self._actions.nearest(self.np_random.normal(action, self.noise_std)))


class ActionSmoothingWrapper(Wrapper):
    """Sends the env an exponential moving average of Box actions, which starts each episode at 0.

    :param smoothing_coef: The weight of the previous average, from 0 (no smoothing) to 1.
    """

    def __init__(self, env: Env, smoothing_coef: float = 0.0) -> None:
        super().__init__(env)
        if not isinstance(env.action_space, spaces.Box):
            raise CanterError(f"ActionSmoothingWrapper needs Box actions, not {env.action_space}.")
        self.smoothing_coef = smoothing_coef
        self._actions = Leaf((), env.action_space)
        self._average: float | np.ndarray = 0.0

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        if not info.get(IN_PLACE):
            self._average = 0.0
        return observation, info

    def step(self, action: Any) -> Step:
        self._average = self.smoothing_coef * self._average + (1 - self.smoothing_coef) * np.asarray(action)
        return self.env.step(self._actions.nearest(self._average))  # it starts at 0, which may be out of bounds


class ActionMaskFromInfo(Wrapper):
    """Provides the `action_masks()` that ppo_mask needs, for an env that reports its masks in `info`, as Taxi does.

    :param key: The key of `info` that holds the mask.
    """

    def __init__(self, env: Env, key: str = "action_mask") -> None:
        super().__init__(env)
        self.key = key

    def reset(self, **kwargs: Any) -> Reset:
        observation, self._info = self.env.reset(**kwargs)
        return observation, self._info

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self._info = result[-1]
        return result

    def action_masks(self) -> np.ndarray:
        return np.asarray(self._info[self.key], bool)

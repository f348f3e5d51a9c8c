"""Wrappers that keep a vehicle's steering smooth, and add its recent actions to the observation."""

from collections import deque
from typing import Any, cast

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.wrappers.base import IN_PLACE, Env, Reset, Step, Wrapper

LIMITED = "limited_action"  # in `info`: the action that a rate limit was given, and the one that it passed on


def executed_action(action: Any, info: dict[str, Any]) -> Any:
    """Return `action` as a rate limit passed it on. If a wrapper in between rescaled it, return it as it is."""
    asked, sent = info.get(LIMITED, (None, None))
    return sent if sent is not None and np.array_equal(asked, action) else action


class CommandHistory(Wrapper):
    """Adds the last executed actions to the observation: oldest first, zero-padded, and one-hot if discrete.

    They are appended to a vector. Any other observation becomes, or stays, a Dict, with the key `commands`.

    :param n_commands: The number of actions to add.
    """

    def __init__(self, env: Env, n_commands: int = 2) -> None:
        super().__init__(env)
        if n_commands < 1:
            raise CanterError(f"CommandHistory needs n_commands of at least 1, not {n_commands}.")
        inner: Any = env.observation_space
        flat = cast(spaces.Box, spaces.flatten_space(env.action_space))
        self._zeros = [np.zeros(flat.shape, np.float32)] * n_commands
        low = np.tile(flat.low.clip(max=0), n_commands).astype(np.float32)
        high = np.tile(flat.high.clip(min=0), n_commands).astype(np.float32)
        self._is_vector = isinstance(inner, spaces.Box) and len(inner.shape) == 1
        if self._is_vector:
            bounds = np.hstack([inner.low, low], dtype=np.float32), np.hstack([inner.high, high], dtype=np.float32)
            self.observation_space = spaces.Box(*bounds)
        else:
            parts = inner.spaces if isinstance(inner, spaces.Dict) else {"observation": inner}
            if "commands" in parts:
                raise CanterError("CommandHistory adds the key 'commands', which the observations already have.")
            self.observation_space = spaces.Dict([*parts.items(), ("commands", spaces.Box(low, high))])

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        if not info.get(IN_PLACE):
            self._commands = deque(self._zeros, len(self._zeros))
        return self._with_commands(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._commands.append(np.array(spaces.flatten(self.action_space, executed_action(action, info)), np.float32))
        return self._with_commands(observation), reward, terminated, truncated, info

    def _with_commands(self, observation: Any) -> Any:
        if self._is_vector:
            return np.concatenate([observation, *self._commands], dtype=np.float32)
        parts = observation if isinstance(observation, dict) else {"observation": observation}
        return parts | {"commands": np.concatenate(self._commands)}


class _Steering(Wrapper):
    """Tracks one entry of the action, which starts each episode in the middle of its range."""

    def __init__(self, env: Env, index: int) -> None:
        super().__init__(env)
        space, name = env.action_space, type(self).__name__
        if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and space.is_bounded()):
            raise CanterError(f"{name} needs bounded vectors as actions, not {space}.")
        if not 0 <= index < space.shape[0]:
            raise CanterError(f"{name} needs an index from 0 to {space.shape[0] - 1}, not {index}.")
        self.index = index
        self._low, self._high = float(space.low[index]), float(space.high[index])

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        if not info.get(IN_PLACE):
            self._steering = (self._low + self._high) / 2
        return observation, info


class SteeringRateLimit(_Steering):
    """Limits how fast one entry of the action can change.

    :param max_change: The largest change in a step, as a fraction of the entry's range.
    :param index: The index of the steering in the action.
    """

    def __init__(self, env: Env, max_change: float = 0.15, index: int = 0) -> None:
        super().__init__(env, index)
        if not 0 < max_change <= 1:
            raise CanterError(f"SteeringRateLimit needs a max_change above 0 and at most 1, not {max_change}.")
        self._reach = max_change * (self._high - self._low)

    def step(self, action: Any) -> Step:
        sent = np.array(action, self.action_space.dtype)
        low, high = max(self._steering - self._reach, self._low), min(self._steering + self._reach, self._high)
        self._steering = sent[self.index] = min(max(float(sent[self.index]), low), high)
        observation, reward, terminated, truncated, info = self.env.step(sent)
        limited = {LIMITED: (np.array(action), executed_action(sent, info))}
        return observation, reward, terminated, truncated, info | limited


class JerkPenalty(_Steering):
    """Subtracts weight * (change - tolerance)^2 from the reward when the steering changes by more than `tolerance`.

    :param weight: The scale of the penalty.
    :param tolerance: The change in a step that is free. Both are fractions of the steering's range.
    :param index: The index of the steering in the action.
    """

    def __init__(self, env: Env, weight: float = 1.0, tolerance: float = 0.0, index: int = 0) -> None:
        super().__init__(env, index)
        if weight < 0:
            raise CanterError(f"JerkPenalty needs a weight of at least 0, not {weight}.")
        if not 0 <= tolerance < 1:
            raise CanterError(f"JerkPenalty needs a tolerance from 0 to below 1, not {tolerance}.")
        self.weight, self.tolerance = weight, tolerance

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        before = self._steering
        self._steering = float(executed_action(action, info)[self.index])
        excess = max(abs(self._steering - before) / (self._high - self._low) - self.tolerance, 0)
        return observation, float(reward) - self.weight * excess**2, terminated, truncated, info

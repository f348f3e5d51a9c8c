"""Wrappers that add recent observations and actions to the observation."""

from collections import deque
from typing import Any, cast

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.wrappers.base import Env, Reset, Step, Wrapper


class HistoryWrapper(Wrapper):
    """Observes the latest observations, then the latest actions: oldest first, and zero-padded.

    :param horizon: The number of observations, and of actions.
    """

    needs_vectors = True  # so a VAE's encoder goes inside this wrapper

    def __init__(self, env: Env, horizon: int = 2) -> None:
        super().__init__(env)
        name = type(self).__name__
        observations, actions = self._part(env.observation_space), cast(spaces.Box, env.action_space)
        if not all(isinstance(space, spaces.Box) and len(space.shape) == 1 for space in (observations, actions)):
            raise CanterError(f"{name} needs vectors as observations and actions, not {observations} and {actions}.")
        if horizon < 1:
            raise CanterError(f"{name} needs a horizon of at least 1, not {horizon}.")
        self.horizon = horizon
        self._spaces = observations, actions
        low = np.concatenate([np.tile(space.low, horizon) for space in self._spaces])
        high = np.concatenate([np.tile(space.high, horizon) for space in self._spaces])
        history = spaces.Box(low, high, dtype=observations.dtype.type)
        self.observation_space = self._with_part(env.observation_space, history)

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        zeros = ([np.zeros(space.shape)] * self.horizon for space in self._spaces)
        self._observations, self._actions = (deque(each, self.horizon) for each in zeros)
        return self._remember(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._actions.append(np.array(action))
        return self._remember(observation), reward, terminated, truncated, info

    def _remember(self, observation: Any) -> Any:
        self._observations.append(np.array(self._part(observation)))
        history = np.concatenate([*self._observations, *self._actions])
        return self._with_part(observation, history.astype(self._spaces[0].dtype))

    def _part(self, whole: Any) -> Any:
        """Return the part of an observation, or of its space, that gets a history."""
        return whole

    def _with_part(self, whole: Any, part: Any) -> Any:
        return part


class HistoryWrapperObsDict(HistoryWrapper):
    """A HistoryWrapper for the key `observation` of a goal env.

    :param horizon: The number of observations, and of actions.
    """

    def _part(self, whole: Any) -> Any:
        if not isinstance(whole, dict | spaces.Dict) or "observation" not in whole.keys():  # noqa: SIM118 (a space's `in` tests samples)
            raise CanterError(f"HistoryWrapperObsDict needs Dict observations with the key 'observation', not {whole}.")
        return whole["observation"]

    def _with_part(self, whole: Any, part: Any) -> Any:
        return type(whole)([(key, part if key == "observation" else value) for key, value in whole.items()])

"""Wrappers that show the agent its recent past."""

from collections import deque
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.wrappers.base import Env, Reset, Step, Wrapper


class HistoryWrapper(Wrapper):
    """Observes the last `horizon` observations, then the last `horizon` actions: oldest first, zeros at first."""

    needs_vectors = True  # so an encoder goes before it

    def __init__(self, env: Env, horizon: int = 2) -> None:
        super().__init__(env)
        seen, done = self._part(env.observation_space), env.action_space
        if not (
            isinstance(seen, spaces.Box) and isinstance(done, spaces.Box) and len(seen.shape) == len(done.shape) == 1
        ):
            raise CanterError(
                f"{type(self).__name__} needs vectors as observations and actions, not {seen} and {done}."
            )
        if horizon < 1:
            raise CanterError(f"{type(self).__name__} needs a horizon of at least 1, not {horizon}.")
        self._spaces, self.horizon = (seen, done), horizon
        low, high = (
            np.concatenate([np.tile(getattr(space, bound), horizon) for space in self._spaces])
            for bound in ("low", "high")
        )
        self.observation_space = self._with_part(env.observation_space, spaces.Box(low, high, dtype=seen.dtype.type))

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        self._seen, self._done = (deque([np.zeros(space.shape)] * self.horizon, self.horizon) for space in self._spaces)
        return self._remember(observation), info

    def step(self, action: Any) -> Step:
        observation, *rest = self.env.step(action)
        self._done.append(np.array(action))
        return self._remember(observation), *rest  # type: ignore[return-value]

    def _remember(self, observation: Any) -> Any:
        self._seen.append(np.array(self._part(observation)))
        return self._with_part(observation, np.concatenate([*self._seen, *self._done]).astype(self._spaces[0].dtype))

    def _part(self, whole: Any) -> Any:
        """The part of an observation, or of its space, that gets a history."""
        return whole

    def _with_part(self, whole: Any, part: Any) -> Any:
        return part


class HistoryWrapperObsDict(HistoryWrapper):
    """The same for the 'observation' key of a goal env."""

    def _part(self, whole: Any) -> Any:
        if not isinstance(whole, dict | spaces.Dict) or "observation" not in whole.keys():  # noqa: SIM118 (a space's `in` tests samples)
            raise CanterError(f"HistoryWrapperObsDict needs Dict observations with the key 'observation', not {whole}.")
        return whole["observation"]

    def _with_part(self, whole: Any, part: Any) -> Any:
        return type(whole)([(key, part if key == "observation" else value) for key, value in whole.items()])

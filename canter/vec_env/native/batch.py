"""What Canter needs of a vector env, whichever library made it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from canter.common.errors import CanterError
from canter.config.env_forms import layers_of, registration_of

Info = dict[str, Any]
LOST_LIFE = "lost_life"  # in an `info`: the agent's episode has ended, but the game that is scored goes on


class BatchStep(NamedTuple):
    """One step of every env. It shares no array with the env, which may reuse its own."""

    observations: Any  # an env that ended has the first of its next episode here
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    infos: list[Info] | None  # None if all are empty
    last_observations: dict[int, Any]  # of each env that ended
    scores: np.ndarray  # the rewards before the env clipped them


class Batch:
    """A vector env. Its spaces are those of one of its envs."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    has_own_scores = False  # whether its rewards and episodes are not the ones to score, as in Atari
    has_env_wrappers = False  # whether it does the work of the spec's `env_wrapper`s
    notes: Sequence[str] = ()  # for the user
    normalizer: VecNormalize | None = None  # that was around it, and that the run's own takes over from

    def __init__(self, env: Any, name: str, is_borrowed: bool) -> None:
        self.env, self.name, self._is_borrowed = env, name, is_borrowed
        self.layers = layers_of(env)
        self.num_envs = int(env.num_envs if hasattr(env, "num_envs") else len(env))
        self.metadata: Info = dict(getattr(env, "metadata", None) or {})
        self.render_mode: str | None = getattr(env, "render_mode", None)
        self.registration = registration_of(env)
        self.reset_infos: list[Info] = [{} for _ in range(self.num_envs)]
        self._masks: Sequence[Any] | None = None

    def reset(self, seed: int | None = None, options: Info | None = None) -> Any:
        """Reset every env, and return the observations."""
        self._masks = None
        return self._reset(seed, options)

    def step(self, actions: Any) -> BatchStep:
        self._masks = None
        return self._step(actions)

    def action_masks(self) -> Sequence[Any]:
        """Return the masks of all envs, which are fetched once for each step."""
        if self._masks is None:
            self._masks = self._fetch_masks()
        return self._masks

    def check_can_train(self) -> None:
        """Refuse an env whose episodes cannot be restarted one by one."""

    def has(self, name: str) -> bool:
        raise NotImplementedError

    def get(self, name: str, row: int) -> Any:
        raise NotImplementedError

    def set(self, name: str, value: Any, rows: Sequence[int]) -> None:
        raise NotImplementedError

    def call(self, name: str, rows: Sequence[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        raise NotImplementedError

    def render(self, row: int) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        if not self._is_borrowed:
            self._is_borrowed = True  # so that it is closed once
            self.env.close()

    def _reset(self, seed: int | None, options: Info | None) -> Any:
        raise NotImplementedError

    def _step(self, actions: Any) -> BatchStep:
        raise NotImplementedError

    def _fetch_masks(self) -> Sequence[Any]:
        return self.call("action_masks", range(self.num_envs))

    def _copied(self, observations: Any, space: Any = None) -> Any:
        """Copy a batch of observations into the dtypes of their space, and check their shapes."""
        space = self.observation_space if space is None else space
        if isinstance(space, spaces.Dict):
            if not (isinstance(observations, dict) and observations.keys() >= space.keys()):
                raise CanterError(f"the observations of {self.name} should be a dict with the keys {list(space)}.")
            return {key: self._copied(observations[key], part) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(self._copied(observations[index], part) for index, part in enumerate(space))
        array = np.array(observations, space.dtype, order="C")
        if array.shape != (expected := (self.num_envs, *space.shape)):
            raise CanterError(f"the observations of {self.name} have the shape {array.shape}, and not {expected}.")
        return array

    def _one_each(self, what: str, values: Any, dtype: type) -> np.ndarray:
        array: np.ndarray = np.array(values, dtype)
        if array.size != self.num_envs:
            raise CanterError(f"{self.name} has {self.num_envs} envs, and its {what} have the shape {array.shape}.")
        return array if array.ndim == 1 else array.ravel()


def is_env_pool(bare: Any) -> bool:
    return hasattr(bare, "all_env_ids")


def map_arrays(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply a function to the matching arrays of nested observations or actions."""
    if isinstance(first, dict):
        return {key: map_arrays(function, part, *(each[key] for each in others)) for key, part in first.items()}
    if isinstance(first, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


def row_of(batch: Any, row: int) -> Any:
    return map_arrays(lambda array: array[row].copy(), batch)


def stack_rows(rows: Sequence[Any]) -> Any:
    return map_arrays(lambda *parts: np.stack(parts), *rows)

"""One env of a `Batch`, as a `gym.Env`."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from canter.vec_env.native.batch import LOST_LIFE, Batch, row_of, stack_rows
from canter.wrappers.base import Reset, Step, Wrapper


class Row(gym.Env[Any, Any]):
    """Has the env's spaces and attributes, so that wrappers can be put around it. It cannot step."""

    def __init__(self, batch: Batch, row: int = 0) -> None:
        self.batch, self.row = batch, row
        self.observation_space, self.action_space = batch.observation_space, batch.action_space
        self.metadata, self.render_mode, self.spec = batch.metadata, batch.render_mode, batch.registration

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name) or self.batch.has(name)

    def get_wrapper_attr(self, name: str) -> Any:
        if hasattr(self, name):
            return getattr(self, name)
        if name == "action_masks":
            return lambda: self.batch.action_masks()[self.row]
        if name == "compute_reward":
            return functools.partial(self._call, name)
        return self.batch.get(name, self.row)

    def render(self) -> Any:
        return self.batch.render(self.row)

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return self.batch.call(name, [self.row], *args, **kwargs)[0]


class OneOfBatch(Row):
    """Plays one env, while the others copy its actions and are ignored. An episode's seed picks the env.

    Its rewards and episodes are those to score. Where the agent's differ, `AgentsView` brings them back.
    """

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.last_step: tuple[float, Any] = 0.0, None  # the agent's reward, and its last observation if it lost a life
        self._next_start: Any = None
        self._score = 0.0
        self._has_masks = batch.num_envs > 1 and batch.has("action_masks")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        observation, self._next_start, self._score = self._next_start, None, 0.0
        if observation is None or seed is not None or options:
            self.row = self.row if seed is None else seed % self.batch.num_envs
            # A vector env gives its env `row` the seed `first + row`, which must be this episode's own.
            first = None if seed is None else seed - self.row
            observation = row_of(self.batch.reset(first, options), self.row)
        return observation, dict(self.batch.reset_infos[self.row])

    def step(self, action: Any) -> Step:
        row, step = self.row, self.batch.step(self._for_all(action))
        observation, info = row_of(step.observations, row), step.infos[row] if step.infos else {}
        score, is_lost_life = float(step.scores[row]), info.pop(LOST_LIFE, False)
        self.last_step = float(step.rewards[row]), step.last_observations[row] if is_lost_life else None
        if is_lost_life or row not in step.last_observations:
            self._score += score
            return observation, score, False, False, info
        if self.batch.has_own_scores and "episode" in info:  # the env's own Monitor saw the unclipped rewards
            score = float(info["episode"]["r"]) - self._score
        self._next_start = observation
        return step.last_observations[row], score, bool(step.terminated[row]), bool(step.truncated[row]), info

    def close(self) -> None:
        self.batch.close()

    def _for_all(self, action: Any) -> Any:
        actions = [action] * self.batch.num_envs
        if self._has_masks and isinstance(self.action_space, spaces.Discrete | spaces.MultiDiscrete):
            actions = [_first_allowed(self.action_space, masks) for masks in self.batch.action_masks()]
            actions[self.row] = action
        return stack_rows(actions)


class AgentsView(Wrapper):
    """Goes outside the Monitor, and gives the rewards and the ends of episodes that the vector env gave."""

    _next_start: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        observation, self._next_start = self._next_start, None
        return (
            (observation, {})
            if observation is not None and seed is None
            else self.env.reset(seed=seed, options=options)
        )

    def step(self, action: Any) -> Step:
        observation, _, terminated, truncated, info = self.env.step(action)
        reward, last_observation = self.env.get_wrapper_attr("last_step")
        if last_observation is None:
            return observation, reward, terminated, truncated, info
        self._next_start = observation
        return last_observation, reward, True, False, info


def _first_allowed(space: Any, masks: Any) -> Any:
    if isinstance(space, spaces.Discrete):
        return space.start + np.argmax(masks)
    parts = np.split(np.hstack(masks), np.cumsum(space.nvec.ravel())[:-1])
    return space.start + np.reshape([np.argmax(part) for part in parts], space.shape)

"""Gives any space a form that SB3 can hold. This is the last wrapper of each env, before the vector wrappers."""

import functools
from typing import Any

import numpy as np

from canter.algos.registry import find_algo
from canter.algos.spaces.actions import ChoiceActions, action_adapter
from canter.algos.spaces.observations import ObservationAdapter
from canter.common.errors import CanterError
from canter.common.spaces import is_goal_env
from canter.config.spec import RunSpec
from canter.wrappers.base import Env, Reset, Step, Wrapper


class AdaptSpaces(Wrapper):
    def __init__(self, env: Env, spec: RunSpec) -> None:
        super().__init__(env)
        self.observation_adapter = ObservationAdapter(spec, env.observation_space)
        self.action_adapter = action_adapter(spec, env.action_space)
        self.observation_space, self.action_space = self.observation_adapter.space, self.action_adapter.space
        # Not methods of the class, since SB3 takes their presence to mean that the env has them.
        if find_algo(spec.algo).masked:
            self.action_masks = self._action_masks
        if is_goal_env(env) and self.observation_adapter.changes_values:
            self.compute_reward = self._compute_reward

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        return self._to_policy(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(self.action_adapter.to_env(action))
        return self._to_policy(observation), reward, terminated, truncated, info

    def _to_policy(self, observation: Any) -> Any:
        if not (size := self.observation_adapter.privileged_size):
            return self.observation_adapter.to_policy(observation)
        if (privileged := np.asarray(self._privileged_observation())).shape != (size,):
            raise CanterError(
                f"privileged_observation() has the shape {privileged.shape}, and its space has {(size,)}."
            )
        return np.concatenate([observation, privileged], dtype=np.float32)

    @functools.cached_property
    def _privileged_observation(self) -> Any:
        return self.env.get_wrapper_attr("privileged_observation")

    def _action_masks(self) -> np.ndarray:
        assert isinstance(self.action_adapter, ChoiceActions)
        return self.action_adapter.masks_to_policy(self.env.get_wrapper_attr("action_masks")())

    def _compute_reward(self, achieved: np.ndarray, desired: np.ndarray, infos: Any) -> Any:
        """HER takes its goals from the replay buffer, which holds them as the policy sees them."""
        parts = {part.key: part for part in self.observation_adapter.parts}
        goals = parts["achieved_goal"].to_env(achieved), parts["desired_goal"].to_env(desired)
        return self.env.get_wrapper_attr("compute_reward")(*goals, infos)

"""Nested spaces in the forms that SB3 can hold. These wrappers stand between the builder's two halves."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from canter.algos import joint
from canter.algos.registry import find_algo
from canter.algos.selector import SelectorActions
from canter.config.spec import RunSpec
from canter.nesting import as_member, flat_observations, leaves_of, nest, split_columns
from canter.wrappers.base import Env


class FlattenNesting(gym.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.observation_space, self._leaves = (
            flat_observations(env.observation_space),
            leaves_of(env.observation_space),
        )

    def observation(self, observation: Any) -> dict[str, Any]:
        return {leaf.name: leaf.of(observation) for leaf in self._leaves}


class NestActions(gym.ActionWrapper[Any, Any, Any]):
    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.action_space: spaces.Space[Any] = joint.FlatActions(env.action_space)
        self._leaves = leaves_of(env.action_space)

    def action(self, action: np.ndarray) -> Any:
        columns = split_columns(self._leaves, action[None])
        # A float32 bound can lie just outside a float64 one.
        values = (column[0].clip(*leaf.bounds) for leaf, column in zip(self._leaves, columns, strict=True))
        return nest(self.env.action_space, map(as_member, self._leaves, values))


class SelectActions(gym.ActionWrapper[Any, Any, Any]):
    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.action_space = self._selector = SelectorActions(env.action_space)

    def action(self, action: np.ndarray) -> Any:
        return self._selector.nest(action)


def flatten_spaces(spec: RunSpec, env: Env) -> Env:
    """Most envs are left as they are."""
    if flat_observations(env.observation_space) is not env.observation_space:
        env = FlattenNesting(env)
    if find_algo(spec.algo).selects:
        return SelectActions(env)
    return NestActions(env) if spec.policy == joint.NAME else env

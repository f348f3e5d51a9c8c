"""Runs training's own adapters and vector layers around a stand-in env, so that an agent sees what it trained on."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from canter.agent.hooks import AgentHooks
from canter.algos.spaces.actions import ActionAdapter, action_adapter
from canter.algos.spaces.observations import ObservationAdapter
from canter.common.spaces import RawSpaces
from canter.config.features import features_of
from canter.config.spec import RunSpec
from canter.vec_env.layers import add_vector_layers


class _StandInEnv(gym.Env[Any, Any]):
    """An env that returns whatever its `observation` is set to."""

    # Offline learning gets these with `VecEnv.get_attr`, as it does from training envs.
    observation_adapter: ObservationAdapter
    action_adapter: ActionAdapter

    def __init__(self, raw: RawSpaces) -> None:
        # VecNormalize edits a Dict space in place.
        self.observation_space, self.action_space = copy.deepcopy(raw)
        self.observation: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return self.observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.observation, 0.0, False, False, {}


class Preprocessor:
    """Converts raw observations for the policy, and the policy's actions for the env."""

    def __init__(self, spec: RunSpec, raw: RawSpaces) -> None:
        self.observations = ObservationAdapter(spec, raw.observation)
        actions = raw.action
        for feature in features_of(spec, AgentHooks):
            actions = feature.policy_actions(spec, actions)
        self.actions = action_adapter(spec, actions)
        self._env = _StandInEnv(RawSpaces(self.observations.space, self.actions.space))
        self._env.observation_adapter, self._env.action_adapter = self.observations, self.actions
        self._innermost = DummyVecEnv([lambda: self._env])
        # `to_policy` may be called before any `to_env`, and the VecEnv needs an action to step with.
        self._innermost.actions = np.zeros((1, *self.actions.space.shape))
        self.layers = add_vector_layers(spec, self._innermost)

    def to_policy(self, raw_observation: Any, starts_episode: bool) -> Any:
        """Return the observation as the policy expects it, in a batch of one."""
        self._env.observation = self.observations.to_policy(raw_observation)
        return self.layers.reset() if starts_episode else self.layers.step_wait()[0]

    def to_env(self, actions: np.ndarray) -> Any:
        """Convert the policy's batch of one action. It passes the layers, since a `vec_env_wrapper` may change it."""
        self.layers.step_async(actions)
        return self.actions.to_env(self._innermost.actions[0])

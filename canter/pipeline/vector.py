"""The builder's second half: the vector layers between raw observations and the policy."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from canter.config.spec import RunSpec, VectorLayer
from canter.config.values import as_number
from canter.errors import SettingError
from canter.pipeline.single import make_env


class RawSpaces(NamedTuple):
    """The spaces of the builder's first half."""

    observation: spaces.Space[Any]
    action: spaces.Space[Any]


def make_training_envs(spec: RunSpec) -> VecEnv:
    return add_vector_layers(spec, DummyVecEnv([lambda: make_env(spec)] * spec.n_envs))


def add_vector_layers(spec: RunSpec, envs: VecEnv) -> VecEnv:
    for layer in spec.layer_order:
        try:
            envs = _LAYERS[layer](spec, envs)
        except (AssertionError, ValueError, TypeError, KeyError) as error:
            # SB3's ways of refusing a space.
            raise SettingError(layer, f"{layer} does not fit {spec.env_id}: {error}") from None
    return envs


def _stack(spec: RunSpec, envs: VecEnv) -> VecEnv:
    return VecFrameStack(envs, spec.frame_stack) if spec.frame_stack else envs


def _transpose(spec: RunSpec, envs: VecEnv) -> VecEnv:
    space = envs.observation_space
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    has_channels_last = any(is_image_space(part) and not is_image_space_channels_first(part) for part in parts)  # type: ignore[arg-type]
    return VecTransposeImage(envs) if has_channels_last else envs


def _normalize(spec: RunSpec, envs: VecEnv) -> VecEnv:
    if spec.normalize is None:
        return envs
    defaults = {"gamma": as_number(spec.hyperparams.get("gamma", 0.99))}
    return VecNormalize(envs, **defaults | spec.normalize.model_dump(exclude_none=True))


_LAYERS: dict[VectorLayer, Callable[[RunSpec, VecEnv], VecEnv]] = {
    "frame_stack": _stack,
    "transpose": _transpose,
    "normalize": _normalize,
}


class _Relay(gym.Env[Any, Any]):
    """Observes whatever it was last handed."""

    def __init__(self, raw: RawSpaces) -> None:
        # VecNormalize edits a Dict space in place.
        self.observation_space, self.action_space = copy.deepcopy(raw)
        self.observation: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return self.observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.observation, 0.0, False, False, {}


class Preprocessor:
    """Passes observations from any source through the very layers that training used."""

    def __init__(self, spec: RunSpec, raw: RawSpaces) -> None:
        self._relay = _Relay(raw)
        self.layers = add_vector_layers(spec, DummyVecEnv([lambda: self._relay]))

    def __call__(self, raw_observation: Any, starts_episode: bool) -> Any:
        """A batch of one, as the policy expects it."""
        self._relay.observation = raw_observation
        return self.layers.reset() if starts_episode else self.layers.step([None])[0]  # type: ignore[arg-type]

"""The builder's second half: the vector layers between raw observations and the policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import (
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
)

from canter.config.classes import instantiate
from canter.config.spec import RunSpec, VectorLayer
from canter.config.values import as_number
from canter.errors import CanterError, SettingError

LAYERS_THAT_ONLY_WATCH = (VecCheckNan, VecMonitor)


class RawSpaces(NamedTuple):
    """The spaces of the builder's first half."""

    observation: spaces.Space[Any]
    action: spaces.Space[Any]


def misfit_spaces(trained: RawSpaces, env: gym.Env[Any, Any]) -> str | None:
    """How the env's spaces differ in shape from those of training, if they do."""
    for before, now in zip(trained, (env.observation_space, env.action_space), strict=True):
        if _shape(before) != _shape(now):
            return f"training had {_shape(before)} where the env has {_shape(now)}"
    return None


def _shape(space: gym.Space[Any]) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _shape(part) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return [_shape(part) for part in space]
    return space.shape if isinstance(space, gym.spaces.Box) else space


def innermost_first(envs: VecEnv) -> list[VecEnvWrapper]:
    return [*innermost_first(envs.venv), envs] if isinstance(envs, VecEnvWrapper) else []


def add_vector_layers(spec: RunSpec, envs: VecEnv) -> VecEnv:
    for layer in spec.layer_order:
        try:
            envs = _LAYERS[layer](spec, envs)
        except CanterError:
            raise
        except (AssertionError, ValueError, TypeError, KeyError) as error:
            # SB3's ways of refusing a space.
            raise SettingError(layer, f"{layer} does not fit {spec.env_id}: {error}") from None
    return envs


def _wrap(spec: RunSpec, envs: VecEnv) -> VecEnv:
    for wrapper in spec.vec_env_wrapper:
        envs = instantiate("vec_env_wrapper", wrapper, VecEnvWrapper, envs)  # type: ignore[type-abstract]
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
    defaults: dict[str, Any] = {"gamma": as_number(spec.hyperparams.get("gamma", 0.99))}
    if isinstance(space := envs.observation_space, spaces.Dict):  # SB3 would refuse one that holds choices
        defaults["norm_obs_keys"] = [key for key, part in space.items() if isinstance(part, spaces.Box)]
    return VecNormalize(envs, **defaults | spec.normalize.model_dump(exclude_none=True))


_LAYERS: dict[VectorLayer, Callable[[RunSpec, VecEnv], VecEnv]] = {
    "vec_env_wrapper": _wrap,
    "frame_stack": _stack,
    "transpose": _transpose,
    "normalize": _normalize,
}

"""Adds the vector layers: the VecEnv wrappers between the envs and the policy."""

from typing import Any

import numpy as np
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

from canter.common.errors import CanterError, SettingError
from canter.common.module_names import module_name
from canter.common.spaces import Leaf, leaves_of
from canter.config.classes import instantiate
from canter.config.spec import RunSpec
from canter.config.values import as_number
from canter.vec_env.memory import check_stack_fits

PASSIVE_LAYERS = (VecCheckNan, VecMonitor)


def vector_layers_of(envs: VecEnv) -> list[VecEnvWrapper]:
    return [*vector_layers_of(envs.venv), envs] if isinstance(envs, VecEnvWrapper) else []


def add_vector_layers(spec: RunSpec, envs: VecEnv) -> VecEnv:
    adders = {"vec_env_wrapper": _wrap, "frame_stack": _stack, "transpose": _transpose, "normalize": _normalize}
    for layer in spec.layer_order:
        try:
            envs = adders[layer](spec, envs)
        except CanterError:
            raise
        except (AssertionError, ValueError, TypeError, KeyError) as error:  # SB3's ways of refusing a space
            raise SettingError(layer, f"{layer} does not fit {spec.env_id}: {error}") from None
    return envs


def _wrap(spec: RunSpec, envs: VecEnv) -> VecEnv:
    for wrapper in spec.vec_env_wrapper:
        envs = instantiate("vec_env_wrapper", wrapper, VecEnvWrapper, envs, secrets=spec.secrets)  # type: ignore[type-abstract]
    return envs


def _stack(spec: RunSpec, envs: VecEnv) -> VecEnv:
    if not spec.frame_stack:
        return envs
    if not all(isinstance(leaf.space, spaces.Box) for leaf in leaves_of(envs.observation_space)):
        raise SettingError(
            "frame_stack",
            f"frame_stack can stack only Box parts, and the observations of {spec.env_id} hold others. "
            "Add: -params env_wrapper:gymnasium.wrappers.FlattenObservation",
        )
    check_stack_fits(spec.frame_stack, envs)
    return VecFrameStack(envs, spec.frame_stack)


def _transpose(spec: RunSpec, envs: VecEnv) -> VecEnv:
    space = envs.observation_space
    if type(envs) is VecFrameStack and _has_channels_last(space):
        # With each frame in one piece in memory, shifting the stack and transposing it are plain copies.
        stacks = envs.stacked_obs
        stacks.stacked_obs = np.moveaxis(np.moveaxis(stacks.stacked_obs, 3, 1).copy(), 1, 3)
    if not isinstance(space, spaces.Dict):
        return VecTransposeImage(envs) if _has_channels_last(space) else envs
    if not (keys := [key for key, part in space.items() if _has_channels_last(part)]):
        return envs
    # SB3 would refuse a Dict in which another image has its channels first already.
    layer = VecTransposeImage(envs, skip=True)
    parts = [(key, layer.transpose_space(part) if key in keys else part) for key, part in space.items()]  # type: ignore[arg-type]
    layer.skip, layer.image_space_keys, layer.observation_space = False, keys, spaces.Dict(parts)
    return layer


def _has_channels_last(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and is_image_space(space) and not is_image_space_channels_first(space)


def _normalize(spec: RunSpec, envs: VecEnv) -> VecEnv:
    if spec.normalize is None:
        return envs
    defaults: dict[str, Any] = {"gamma": as_number(spec.hyperparams.get("gamma", 0.99))}
    if isinstance(space := envs.observation_space, spaces.Dict):  # SB3 would refuse to normalise discrete parts
        defaults["norm_obs_keys"] = [key for key, part in space.items() if isinstance(part, spaces.Box)]
    arguments = defaults | spec.normalize.model_dump(exclude_none=True)
    if isinstance(space, spaces.Dict):
        keys = arguments["norm_obs_keys"]
        arguments["norm_obs_keys"] = [key if key in space.spaces else module_name(key) for key in keys]
    layer = VecNormalize(envs, **arguments)
    if layer.norm_obs and spec.layer_order[-1] == "normalize":
        layer.observation_space = _as_float_space(layer.observation_space, layer)
    return layer


def _as_float_space(space: Any, layer: VecNormalize) -> spaces.Space[Any]:
    """Give normalised integer spaces a float dtype, or SB3's buffers would truncate their values to integers."""
    if isinstance(space, spaces.Dict):
        keys = layer.norm_obs_keys or ()
        return spaces.Dict(
            [(key, _as_float_space(part, layer) if key in keys else part) for key, part in space.items()]
        )
    return spaces.Box(-layer.clip_obs, layer.clip_obs, space.shape) if Leaf((), space).is_integer_valued else space

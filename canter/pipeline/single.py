"""The builder's first half: one `gym.Env` with its wrappers. Its output is the raw observation."""

import inspect
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from canter.config.classes import fit_to_signature, instantiate
from canter.config.spec import RunSpec
from canter.envs.lookup import family_of, find_env
from canter.errors import CanterError, SettingError, did_you_mean
from canter.pipeline.monitor import RunMonitor

ARGUMENTS_OF_GYM_MAKE = ("max_episode_steps", "disable_env_checker")


def make_env(spec: RunSpec, /, **env_kwargs: Any) -> gym.Env[Any, Any]:
    """The env, its Monitor and the spec's wrappers. `env_kwargs` are laid over the spec's."""
    registration = find_env(spec.env, spec.gym_packages)
    env = _make_registered(registration, spec.model_dump()["env_kwargs"] | env_kwargs)
    try:
        if family_of(registration).needs_first_reset:
            env.reset()
        env = RunMonitor(env, spec.monitor_kwargs.info_keywords)
        for wrapper in spec.env_wrapper:
            env = instantiate("env_wrapper", wrapper, gym.Wrapper, env)
    except BaseException:
        env.close()
        raise
    return env


def _make_registered(registration: EnvSpec, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        entry_point = registration.entry_point
        creator: Any = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
        signature = inspect.signature(creator)
        _check_names(registration.id, kwargs, signature)
        modes = getattr(creator, "metadata", {}).get("render_modes", ("rgb_array",))
        if kwargs.get("render_mode") == "rgb_array" and "rgb_array" not in modes:
            raise CanterError(f"{registration.id} cannot be filmed: it has no 'rgb_array' among its render_modes.")
        return gym.make(registration.id, **fit_to_signature(kwargs, signature))
    except gym.error.Error as error:
        raise CanterError(f"cannot make {registration.id}: {error}") from None


def _check_names(env_id: str, kwargs: dict[str, Any], signature: inspect.Signature) -> None:
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        return
    known = [*signature.parameters, *ARGUMENTS_OF_GYM_MAKE]
    for name in kwargs:
        if name not in known:
            raise SettingError(f"env_kwargs.{name}", f"{env_id} has no argument '{name}'.{did_you_mean(name, known)}")

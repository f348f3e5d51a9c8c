"""Makes one `gym.Env` with its Monitor and the spec's wrappers."""

import functools
import inspect
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from stable_baselines3.common.env_util import is_wrapped, unwrap_wrapper

from canter.common.errors import CanterError, SettingError, did_you_mean
from canter.config.classes import fit_to_signature, instantiate
from canter.config.env_lookup import family_of, find_env
from canter.config.features import Feature, Wrap, features_of
from canter.config.spec import RunSpec
from canter.envs.mujoco_gl import make_with_opengl
from canter.envs.walkers import batch_walker_calls
from canter.vec_env.frame_tap import FrameTap
from canter.vec_env.monitor import RunMonitor
from canter.vec_env.outermost import Outermost
from canter.wrappers.base import Env

ARGUMENTS_OF_GYM_MAKE = ("max_episode_steps", "disable_env_checker")


def make_env(spec: RunSpec, /, **env_kwargs: Any) -> Env:
    """Make the spec's env with its wrappers. `env_kwargs` override the spec's."""
    return _build(spec, env_kwargs)


def make_tapped_env(
    spec: RunSpec, env_kwargs: dict[str, Any] | None = None, innermost: Wrap = lambda env: env
) -> tuple[Env, FrameTap]:
    """Make the env as `make_env` does, with a FrameTap in it. `innermost` wraps the bare env, below the Monitor."""
    env = _build(spec, env_kwargs or {}, innermost, taps_frames=True)
    tap = unwrap_wrapper(env, FrameTap)
    assert isinstance(tap, FrameTap)
    return env, tap


def env_wrappers(spec: RunSpec) -> list[Wrap]:
    """Return the spec's `env_wrapper`s and any that its features add, innermost first."""
    wrappers: list[Wrap] = [
        functools.partial(instantiate, "env_wrapper", call, gym.Wrapper, secrets=spec.secrets)
        for call in spec.env_wrapper
    ]
    for feature in features_of(spec, Feature):
        wrappers = feature.env_wrappers(spec, wrappers)
    return wrappers


def _build(
    spec: RunSpec, env_kwargs: dict[str, Any], innermost: Wrap = lambda env: env, taps_frames: bool = False
) -> Env:
    registration = find_env(spec.env, spec.gym_packages)
    env = _make_registered(registration, spec, env_kwargs)
    try:
        batch_walker_calls(env)
        if family_of(registration).needs_first_reset:
            env.reset()
        env = RunMonitor(innermost(env), spec.monitor_kwargs.info_keywords)
        for wrap in env_wrappers(spec):
            env = wrap(env)
        return Outermost(FrameTap(env) if taps_frames and not is_wrapped(env, FrameTap) else env)
    except BaseException:
        env.close()
        raise


def _make_registered(registration: EnvSpec, spec: RunSpec, overrides: dict[str, Any]) -> Env:
    stored = {name: data for name, data in spec.env_kwargs.items() if name not in overrides}
    try:
        creator = _creator_of(registration)
        signature = inspect.signature(creator)
        kwargs = fit_to_signature(stored, signature, spec.secrets) | overrides
        _check_names(registration.id, kwargs, signature)
        if kwargs.get("render_mode") == "rgb_array" and not _renders_arrays(creator):
            raise CanterError(
                f"{registration.id} cannot be recorded as a video: it has no 'rgb_array' among its render_modes."
            )
        return make_with_opengl(registration.id, **kwargs)
    except gym.error.Error as error:
        raise CanterError(f"cannot make {registration.id}: {error}") from None


def can_render_frames(spec: RunSpec) -> bool:
    creator = _creator_of(find_env(spec.env, spec.gym_packages))
    parameters = inspect.signature(creator).parameters.values()
    takes_mode = any(each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters)
    return takes_mode and _renders_arrays(creator)


def _creator_of(registration: EnvSpec) -> Any:
    entry_point = registration.entry_point
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _renders_arrays(creator: Any) -> bool:
    """Assume that a creator without metadata, such as a function, can render."""
    return "rgb_array" in getattr(creator, "metadata", {}).get("render_modes", ("rgb_array",))


def _check_names(env_id: str, kwargs: dict[str, Any], signature: inspect.Signature) -> None:
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        return
    known = [*signature.parameters, *ARGUMENTS_OF_GYM_MAKE]
    for name in kwargs:
        if name not in known:
            raise SettingError(f"env_kwargs.{name}", f"{env_id} has no argument '{name}'.{did_you_mean(name, known)}")


def wrapper_chain(env: Env) -> list[Env]:
    """Return the bare env and then its wrappers, innermost first."""
    return [*wrapper_chain(env.env), env] if isinstance(env, gym.Wrapper) else [env]

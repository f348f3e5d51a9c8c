"""Finds the mirror symmetry that an env declares, for `mirror: true`."""

from typing import Any, TypeGuard

from gymnasium import spaces, wrappers
from stable_baselines3.common.monitor import Monitor

from canter.algos.buffers.mirror import Mirror
from canter.algos.registry import find_algo
from canter.common.errors import CanterError, SettingError
from canter.config.spec import RunSpec
from canter.training.context import RunContext
from canter.vec_env.frame_tap import FrameTap
from canter.vec_env.monitor import RunMonitor
from canter.vec_env.outermost import Outermost
from canter.vec_env.single import make_env, wrapper_chain
from canter.vec_env.sources import Borrowed
from canter.wrappers import FrameSkip
from canter.wrappers.base import Env

# These leave observations, actions and the symmetry of rewards as they are.
KEEP_SYMMETRY = {Borrowed, FrameSkip, FrameTap, Monitor, Outermost, RunMonitor, wrappers.TimeLimit}
KEEP_SYMMETRY |= {wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics}


def find_mirror(context: RunContext) -> Mirror | None:
    """Return the run's mirror. Where there can be none, the user's setting is refused, and a preset's is turned off."""
    spec = context.spec
    if not spec.mirror:
        return None
    if spec.eval_env or spec.for_evaluation().env_kwargs != spec.env_kwargs:
        with make_env(spec) as env:
            found = _mirror_or_obstacle(spec, env)
    else:
        found = _mirror_or_obstacle(spec, context.eval_envs[0])
    if isinstance(found, Mirror):
        return found
    if "mirror" in spec.user_settings:
        raise SettingError("mirror", f"mirror cannot be true, since {found}.")
    context.spec = spec.model_copy(update={"mirror": False})
    context.notes.append(f"mirror is false, since {found}")
    return None


def _mirror_or_obstacle(spec: RunSpec, env: Env) -> Mirror | str:
    if not find_algo(spec.algo).off_policy:
        return f"{spec.algo_name} has no replay buffer"
    if spec.frame_stack or spec.vec_env_wrapper or spec.chooses_skills:
        return "frame_stack, vec_env_wrapper or skills change what the policy sees or does"
    observations, actions = env.observation_space, env.action_space
    if not (_is_float_vector(observations) and _is_float_vector(actions)):
        return "observations and actions must both be vectors of floats"
    layer = next(each for each in reversed(wrapper_chain(env)) if type(each) not in KEEP_SYMMETRY)
    if (declared := getattr(layer, "mirror", None)) is None:
        return f"{type(layer).__name__} has no attribute 'mirror' that describes its symmetry"
    try:
        return Mirror.of(declared, observations, actions)
    except (CanterError, ValueError, TypeError) as error:
        raise SettingError("mirror", f"{type(layer).__name__}.mirror: {error}") from None


def _is_float_vector(space: spaces.Space[Any]) -> TypeGuard[spaces.Box]:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f"

"""Finds the mirror symmetry that an env declares, for `mirror: true`."""

from gymnasium import wrappers
from stable_baselines3.common.monitor import Monitor

from canter.algos.buffers.mirror import Mirror
from canter.algos.registry import find_algo
from canter.common.errors import CanterError, SettingError
from canter.common.spaces import is_float_vector
from canter.config.spec import RunSpec
from canter.training.context import RunContext
from canter.training.setup.envs import like_a_training_env
from canter.vec_env.frame_tap import FrameTap
from canter.vec_env.monitor import RunMonitor
from canter.vec_env.outermost import Outermost
from canter.vec_env.single import wrapper_chain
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
    with like_a_training_env(context) as env:
        found = _mirror_or_obstacle(spec, env)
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
    if not (is_float_vector(observations) and is_float_vector(actions)):
        return "observations and actions must both be vectors of floats"
    layer = next(each for each in reversed(wrapper_chain(env)) if type(each) not in KEEP_SYMMETRY)
    if (declared := getattr(layer, "mirror", None)) is None:
        return f"{type(layer).__name__} has no attribute 'mirror' that describes its symmetry"
    privileged = env.get_wrapper_attr("privileged_space") if spec.privileged_size else None
    try:
        return Mirror.of(declared, observations, actions, privileged)
    except (CanterError, ValueError, TypeError) as error:
        raise SettingError("mirror", f"{type(layer).__name__}.mirror: {error}") from None

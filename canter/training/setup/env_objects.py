"""Fits a run's settings to an env object, which exists already, and of which there is only one."""

from typing import Any

from canter.algos.registry import find_algo
from canter.common.errors import SettingError
from canter.config.env_forms import env_object, is_vector_class, layers_of
from canter.config.env_lookup import find_env
from canter.config.spec import RunSpec
from canter.config.typed_values import from_data
from canter.training.context import RunContext

USE_A_FACTORY = "Pass a function that makes the env instead."


def fit_to_env_objects(context: RunContext) -> None:
    """Leave out a preset's settings that an env object cannot take, and refuse the user's own."""
    spec = context.spec
    for name in filter(None, (spec.env, spec.eval_env)):
        find_env(name, spec.gym_packages)  # which imports its module
    env, evaluated = env_object(spec.env), env_object(spec.eval_env or spec.env)
    fixed: dict[str, Any] = {}
    if evaluated is not None:
        fixed |= {"eval_env_kwargs": {}, "n_eval_envs": 1}
    if env is not None:
        fixed |= {"env_kwargs": {}, "training_only_kwargs": []}
        if not is_vector_class(type(env)):
            set_n_envs(context, 1, f"{spec.env_id} is one env object", USE_A_FACTORY)
    changed = {name: value for name, value in fixed.items() if getattr(spec, name) != value}
    for name in sorted(changed.keys() & spec.user_settings):
        raise SettingError(name, f"an env object exists already, so it cannot have {name}. {USE_A_FACTORY}")
    if env is not None and not (context.keeps_policy or spec.init_from):
        changed |= {name: value for name, value in _unfitting(spec, env).items() if name not in spec.user_settings}
    if changed:
        context.notes.append(f"The env object is used as it is, without the preset's {', '.join(changed)}.")
    if env is not None and env is evaluated and spec.teleop:
        changed["single_env"] = True
    context.spec = context.spec.model_copy(update=changed)


def refuse_copies(spec: RunSpec) -> None:
    if env_object(spec.env) is not None and spec.vec_env in ("split", "subproc", "ray"):
        raise SettingError("env", f"worker processes cannot use the env object {spec.env_id}. {USE_A_FACTORY}")


def shares_its_env(spec: RunSpec) -> bool:
    """Whether evaluation must use the training env."""
    env = env_object(spec.env)
    return spec.single_env or (env is not None and env is env_object(spec.eval_env or spec.env))


def set_n_envs(context: RunContext, count: int, reason: str, advice: str) -> None:
    """Take the number of envs from the env itself, unless the user or the stored run has another."""
    spec = context.spec
    if spec.n_envs == count:
        return
    if "n_envs" in spec.user_settings or context.is_resumed:
        raise SettingError("n_envs", f"n_envs is {spec.n_envs}, but {reason}. {advice}")
    hyperparams, note = dict(spec.hyperparams), f"n_envs is {count} and not the preset's {spec.n_envs}, since {reason}."
    n_steps, has_minibatches = hyperparams.get("n_steps"), "n_epochs" in find_algo(spec.algo).defaults
    if has_minibatches and isinstance(n_steps, int) and count < spec.n_envs and "n_steps" not in spec.user_settings:
        hyperparams["n_steps"] = n_steps * spec.n_envs // count  # or the preset's batch_size may not fit a rollout
        note += f" n_steps is {hyperparams['n_steps']}, so that a rollout keeps its size."
    if spec.n_envs > 1:
        context.notes.append(note)
    context.spec = spec.model_copy(update={"n_envs": count, "hyperparams": hyperparams})


def _unfitting(spec: RunSpec, env: Any) -> dict[str, Any]:
    """A preset's wrappers are meant for the env as `gym.make` and the preset's `env_kwargs` would make it."""
    unfitting: dict[str, Any] = {}
    made = None if is_vector_class(type(env)) else env.spec
    is_plain = made is not None and not made.additional_wrappers
    if spec.env_wrapper and not (
        is_plain and all(made.kwargs.get(name) == from_data(data) for name, data in spec.env_kwargs.items())  # type: ignore[union-attr]
    ):
        unfitting["env_wrapper"] = []
    if spec.frame_stack and _stacks_frames(env):
        unfitting["frame_stack"] = None
    return unfitting


def _stacks_frames(env: Any) -> bool:
    names = [type(layer).__name__ for layer in layers_of(env)]
    return any("FrameStack" in name or name == "AtariVectorEnv" for name in names)

"""Decides whether a run trains on a vector env as a whole, or on single envs, and fits its settings to that."""

import contextlib
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from canter.algos.registry import find_algo
from canter.common.errors import CanterError, SettingError
from canter.config.settings import Normalization
from canter.config.spec import RunSpec
from canter.training.context import RunContext
from canter.training.setup.env_objects import set_n_envs, shares_its_env
from canter.vec_env.native.batch import Batch
from canter.vec_env.native.partial_reset import NoPartialResetError
from canter.vec_env.native.views import OneOfBatch
from canter.vec_env.sources import Source
from canter.wrappers.base import Env

TAKE_NUM_ENVS = "Pass a function that takes num_envs and makes it."


def fit_to_factory(context: RunContext) -> dict[str, Any]:
    """Take `n_envs` from a factory's own `num_envs`. Returns the arguments with which evaluation makes its env."""
    source, spec = Source(context.spec, context.spec.vec_env == "native"), context.spec
    if (name := source.count_parameter) is None:
        return {}
    is_left_open = not ("n_envs" in spec.user_settings or context.keeps_policy)
    if (count := source.own_count) and (name in spec.env_kwargs or (is_left_open and count > 1)):
        set_n_envs(context, count, f"{spec.env_id} has {name}={count}", "Give only one of them.")
    return {name: context.spec.n_envs} if spec.single_env else {}


def check_single_env(spec: RunSpec) -> None:
    """Refuse `n_envs` beside `single_env` before any env is made, where it is known that the env is no vector env."""
    if spec.single_env and Source(spec, spec.vec_env == "native").makes_one_env:
        _refuse_second_env(spec)


def open_batch(context: RunContext, cleanup: contextlib.ExitStack) -> Batch | None:
    """Return the vector env to train on, or None to train on single envs. The evaluation envs must exist."""
    spec, evaluated = context.spec, context.eval_envs[0].unwrapped
    source = Source(spec, spec.vec_env == "native")
    if context.only_env is not None:
        return None
    made: Env | Batch | None
    if shares_its_env(spec):
        made = evaluated.batch if isinstance(evaluated, OneOfBatch) else None
    elif source.makes_one_env or not (spec.eval_env or spec.vec_env == "native" or isinstance(evaluated, OneOfBatch)):
        made = None
    else:
        made = cleanup.enter_context(contextlib.closing(source.make({}, spec.n_envs)))
    if not isinstance(made, Batch):
        if spec.vec_env == "native":
            raise CanterError(f"--vec-env native needs a vector_entry_point, and {spec.env_id} has none.")
        _refuse_second_env(spec)
        if made is not None:
            made.close()
        return None

    context.given_normalizer = made.normalizer
    _take_normalization(context)
    context.notes += made.notes
    is_resizable = source.count_parameter or made.num_envs == 1
    can_make_more = bool(is_resizable) and not (source.is_object or spec.single_env)
    if made.num_envs > 1 or not can_make_more:
        set_n_envs(context, made.num_envs, f"the vector env {spec.env_id} holds {made.num_envs}", TAKE_NUM_ENVS)
    if spec.vec_env == "native" or made.num_envs > 1:
        if (obstacle := _obstacle(context, made)) is None:
            return made
        if spec.vec_env == "native":
            raise CanterError(f"--vec-env native steps all envs at once, but {obstacle}")
        if not can_make_more:
            advice = "" if "reset_mask" in obstacle else f" {TAKE_NUM_ENVS}"
            raise CanterError(f"{spec.env_id} is a vector env, but {obstacle}{advice}")
        context.notes.append(f"Envs: {made.num_envs} vector envs of one env each, since {obstacle}")
    if not shares_its_env(spec):
        made.close()
    return None


def _obstacle(context: RunContext, batch: Batch) -> str | None:
    """Say what keeps the run from stepping the vector env as a whole."""
    spec = context.spec
    needs_single_envs = {
        "env_wrapper": spec.env_wrapper and not batch.has_env_wrappers,
        "an encoder": spec.is_encoded,
        "a skillset": spec.skills,
        "--record": context.recording,
        spec.algo_name: find_algo(spec.algo).searches_weights or spec.algo == "a3c",
        f"--vec-env {spec.vec_env}": spec.vec_env in ("split", "subproc", "ray"),
    }
    for what, is_used in needs_single_envs.items():
        if is_used:
            return f"{what} works on single envs."
    try:
        batch.check_can_train()
    except NoPartialResetError as error:
        return str(error)
    return None


def _refuse_second_env(spec: RunSpec) -> None:
    if spec.single_env and spec.n_envs > 1:
        raise SettingError(
            "single_env", "single_env allows one env, and n_envs above 1 needs another. Drop one of them."
        )


def _take_normalization(context: RunContext) -> None:
    """The run's own VecNormalize stands in for the env's, so that checkpoints hold its statistics."""
    spec, given = context.spec, context.given_normalizer
    if given is None:
        return
    arguments = {name: getattr(given, name, None) for name in Normalization.model_fields}
    normalize = Normalization.model_validate(arguments)
    if normalize != spec.normalize and ("normalize" in spec.user_settings or context.is_resumed):
        raise SettingError("normalize", f"the run sets normalize, and {spec.env_id} has a VecNormalize. Drop that.")
    context.spec = spec.model_copy(update={"normalize": normalize, "user_settings": spec.user_settings | {"normalize"}})


def share_statistics(given: VecNormalize, envs: VecEnv) -> None:
    """Go on from the statistics of the env's VecNormalize, and keep them up to date."""
    own = unwrap_vec_normalize(envs)
    assert own is not None
    own.training, own.ret_rms = given.training, given.ret_rms
    if given.norm_obs:
        if _shapes(own.obs_rms) != _shapes(given.obs_rms):
            raise CanterError(
                "the policy sees the observations in another shape than the env's VecNormalize does. "
                "Remove it, and set normalize: true."
            )
        own.obs_rms = given.obs_rms


def _shapes(running: Any) -> Any:
    return {key: part.mean.shape for key, part in running.items()} if isinstance(running, dict) else running.mean.shape

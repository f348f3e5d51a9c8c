"""Finds the privileged observation that an env offers, for `asymmetric_critic: true`."""

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.build.fit import policy_kwargs_of
from canter.algos.build.network_options import has_own_policy
from canter.algos.registry import find_algo
from canter.common.errors import SettingError
from canter.common.spaces import is_float_vector
from canter.config.spec import RunSpec
from canter.wrappers.base import Env


def fit_asymmetric_critic(spec: RunSpec, env: Env, is_batch: bool) -> tuple[RunSpec, list[str]]:
    """Return the spec with its `privileged_size`, and notes. If it cannot be, a preset's setting is turned off.

    :param env: An env like the training envs.
    :param is_batch: Whether those are one vector env.
    """
    if obstacle := "the training envs are one vector env" if is_batch else _obstacle(spec, env):
        if "asymmetric_critic" in spec.user_settings:
            raise SettingError("asymmetric_critic", f"asymmetric_critic cannot be true, since {obstacle}.")
        off = {"asymmetric_critic": False, "privileged_size": 0}
        return spec.model_copy(update=off), [f"asymmetric_critic is false, since {obstacle}"]
    return spec.model_copy(update={"privileged_size": env.get_wrapper_attr("privileged_space").shape[0]}), []


def _obstacle(spec: RunSpec, env: Env) -> str | None:
    if has_own_policy(spec, env.observation_space):
        return "the policy is your own"
    if getattr(find_algo(spec.algo).model_class, "predict", None) is not BaseAlgorithm.predict:
        return f"{spec.algo_name} has its own predict, which may act on what the critic sees"
    if policy_kwargs_of(spec).get("share_features_extractor"):
        return "with share_features_extractor, the critic sees what the actor does"
    if spec.vec_env_wrapper or spec.skills:
        return "vec_env_wrapper or skills change what the policy sees"
    if not is_float_vector(env.observation_space):
        return "the observation must be a vector of floats"
    if not (env.has_wrapper_attr("privileged_space") and env.has_wrapper_attr("privileged_observation")):
        return f"{spec.env_id} needs an attribute 'privileged_space' and a method 'privileged_observation'"
    if not is_float_vector(space := env.get_wrapper_attr("privileged_space")) or not space.shape[0]:
        return f"privileged_space must be a Box with one axis of floats, not {space}"
    return None

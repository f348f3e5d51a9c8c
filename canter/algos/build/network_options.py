"""`layer_norm` and `scale_features` change SB3's networks. A preset's must leave the user's own networks alone."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from canter.algos.alterations import is_from_a_library
from canter.algos.arguments import policy_class
from canter.algos.build.fit import default_policy, policy_kwargs_of
from canter.algos.policies import vision
from canter.algos.registry import find_algo
from canter.common.errors import SettingError
from canter.common.spaces import leaves_of
from canter.config.spec import RunSpec


def fit_network_options(spec: RunSpec, observations: spaces.Space[Any], has_weights: bool) -> tuple[RunSpec, list[str]]:
    """Return the spec without a preset's options that cannot apply, and notes. The user's own are refused.

    :param spec: The run.
    :param observations: The observation space that the policy sees.
    :param has_weights: Whether stored weights will be loaded, which need the layers that they had.
    """
    if not (spec.layer_norm or spec.scale_features):
        return spec, []
    is_own, reasons = has_own_policy(spec, observations), {}
    if spec.layer_norm and is_own and not has_weights and "layer_norm" not in spec.user_settings:
        reasons["layer_norm"] = "the policy is your own"
    if spec.scale_features and (why := "the policy is your own" if is_own else _why_not_scaled(spec, observations)):
        if "scale_features" in spec.user_settings:
            raise SettingError("scale_features", f"scale_features cannot be true, since {why}.")
        reasons["scale_features"] = why
    notes = [f"{name} is false, since {why}" for name, why in reasons.items()]
    return spec.model_copy(update=dict.fromkeys(reasons, False)), notes


def has_own_policy(spec: RunSpec, observations: spaces.Space[Any]) -> bool:
    policy = spec.policy or default_policy(find_algo(spec.algo), observations)
    return not policy or not is_from_a_library(policy_class(spec.model_copy(update={"policy": policy})))


def _why_not_scaled(spec: RunSpec, observations: spaces.Space[Any]) -> str | None:
    leaves = [leaf.space for leaf in leaves_of(observations)]
    if not all(isinstance(each, spaces.Box) for each in leaves):
        return "the observations hold choices"
    if any(map(is_image_space, leaves)) or spec.policy in ("CnnPolicy", *vision.NAMES):
        return "the observations hold images"
    if any(name.startswith("features_extractor") and value for name, value in policy_kwargs_of(spec).items()):
        return "policy_kwargs sets the features extractor"
    return None

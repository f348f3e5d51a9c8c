"""Settles a run's policy, and the settings that depend on it, once the env's spaces are known.

A policy that is still None afterwards gets SB3's default in `algos.auto.choice.resolve`.
"""

from typing import Any

import gymnasium as gym
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.preprocessing import is_image_space

from canter.algos.build.fit import default_policy, has_image_extractor, has_stock_extractor, policy_kwargs_of
from canter.algos.policies import beta, joint, vision
from canter.algos.policies.heads import SHORTEST_SIDE_FOR_SB3, SmallImageExtractor, has_small_image
from canter.algos.registry import find_algo
from canter.common.errors import SettingError
from canter.common.spaces import describe, flat_kind, is_nested, leaves_of
from canter.config.spec import RunSpec

WITHOUT_SDE = (beta.NAME, joint.NAME, vision.FACTORED)


def choose_policy(spec: RunSpec, env: gym.Env[Any, Any]) -> tuple[RunSpec, list[str]]:
    """Replace a stock policy that does not suit the env by one of Canter's. Return the spec, and notes for the user."""
    algo = find_algo(spec.algo)
    if spec.policy is not None and spec.policy not in algo.model_class.policy_aliases:
        return spec, []
    if joint.NAME in algo.extra_policies and joint.suits_joint_policy(env.action_space):
        as_joint = spec.model_copy(update={"policy": joint.NAME})
        if _needs_cnn_for_depth(spec, env.observation_space):
            as_joint = _with_image_extractor(as_joint)
        if not flat_kind(env.action_space):
            why = f"The policy is {joint.NAME}, since {spec.policy} has no distribution for actions of several kinds."
            return as_joint, [why] if spec.policy else []
        if not _asks_for_a_stock_policy(spec):
            return as_joint, []
    observations = env.observation_space
    images = [leaf.space for leaf in leaves_of(observations) if vision.is_image_like(leaf.space)]
    can_fuse = not spec.policy and vision.FUSED in algo.extra_policies and not _not_state_and_images(observations)
    is_small = any(is_image_space(each) and sorted(each.shape)[1] < SHORTEST_SIDE_FOR_SB3 for each in images)
    if can_fuse and (is_small or "camera_actions" in env.metadata):
        return spec.model_copy(update={"policy": vision.FUSED}), []
    policy = algo.policy_for("MultiInput" if is_nested(observations) else "Cnn")
    if policy and _needs_cnn_for_depth(spec, observations):
        shape = next(each.shape for each in images if vision.is_depth_image(each))
        flat = default_policy(algo, observations)
        note = f"Observations of the shape {shape} are read as images, by a CNN. To flatten them, set policy: {flat}."
        return _with_image_extractor(spec.model_copy(update={"policy": policy})), [note]
    hint = f"MultiInputPolicy flattens arrays that are not uint8. For a depth image, set policy: {vision.FUSED}."
    return spec, [hint] if can_fuse and not all(map(is_image_space, images)) else []


def _needs_cnn_for_depth(spec: RunSpec, observations: spaces.Space[Any]) -> bool:
    """Tell whether the run has a depth image, and leaves it to Canter how to read it."""
    network = policy_kwargs_of(spec)
    is_open = not network.keys() & {"features_extractor_class", "features_extractor_kwargs", "normalize_images"}
    if not is_open or spec.init_from or spec.trained_agent or "policy_kwargs" not in find_algo(spec.algo).parameters:
        return False
    is_default = spec.policy is None or "policy" not in spec.user_settings
    wants_cnn = str(spec.policy).startswith("Cnn") or (is_default and spec.engine != "jax")
    return wants_cnn and any(vision.is_depth_image(leaf.space) for leaf in leaves_of(observations))


def _with_image_extractor(spec: RunSpec) -> RunSpec:
    network = policy_kwargs_of(spec) | {"features_extractor_class": vision.IMAGE_EXTRACTOR}
    if spec.frame_stack:
        network["features_extractor_kwargs"] = {"frames": spec.frame_stack}
    return spec.model_copy(update={"hyperparams": spec.hyperparams | {"policy_kwargs": network}})


def fit_to_policy(spec: RunSpec, env: gym.Env[Any, Any]) -> tuple[RunSpec, list[str]]:
    """Refuse an env that the chosen policy cannot serve. Return the spec with that policy's settings, and notes."""
    hyperparams, network, notes = dict(spec.hyperparams), policy_kwargs_of(spec), []
    if spec.policy == joint.NAME and (part := joint.beyond_joint_policy(env.action_space)):
        raise SettingError("policy", f"{joint.NAME} has no distribution for {part}.")
    if spec.policy == beta.NAME and (why := beta.beyond_beta_policy(env.action_space)):
        raise SettingError("policy", f"{beta.NAME} needs bounded actions, and those of {spec.env_id} {why}.")
    if spec.policy in vision.NAMES:
        if why := _not_state_and_images(env.observation_space):
            raise SettingError("policy", f"{spec.policy} needs a Dict or Tuple of a state and an image, {why}.")
        if "features_extractor_class" in network:
            raise SettingError("policy_kwargs", f"{spec.policy} has a features_extractor_class of its own.")
        if not flat_kind(env.action_space):
            raise SettingError("policy", f"actions of several kinds need {joint.NAME}.")
    if spec.policy == vision.FACTORED:
        hyperparams["policy_kwargs"] = network = network | {"camera_actions": _camera_actions(network, env)}
    if spec.policy in WITHOUT_SDE and hyperparams.get("use_sde"):  # which many presets have
        if "use_sde" in spec.user_settings and spec.policy != vision.FACTORED:
            raise SettingError("use_sde", f"{spec.policy} cannot have use_sde. Remove one of them.")
        network.pop("squash_output", None)
        hyperparams |= {"use_sde": False, "policy_kwargs": network}
        notes.append(f"use_sde is off, since {spec.policy} cannot have it.")
    return spec.model_copy(update={"hyperparams": hyperparams}), notes


def fit_extractor(spec: RunSpec, observations: spaces.Space[Any]) -> RunSpec:
    """Replace SB3's extractor where it would fail on the policy's observations, as on an image that is too small."""
    algo, network = find_algo(spec.algo), policy_kwargs_of(spec)
    is_stock = has_stock_extractor(spec) and spec.policy in (None, *algo.model_class.policy_aliases)
    has_choices = any(isinstance(leaf.space, spaces.MultiDiscrete) for leaf in leaves_of(observations))
    feeds_lstm = issubclass(algo.model_class, RecurrentPPO)
    if not (is_stock and (has_small_image(observations) or (feeds_lstm and has_choices))):
        return spec
    if is_nested(observations):
        extractor = {"features_extractor_class": f"{SmallImageExtractor.__module__}.{SmallImageExtractor.__name__}"}
        return spec.model_copy(update={"hyperparams": spec.hyperparams | {"policy_kwargs": extractor | network}})
    if not str(spec.policy).startswith("Cnn"):
        return spec
    flat = default_policy(algo, observations)
    if "policy" in spec.user_settings:
        raise SettingError(
            "policy",
            f"{spec.policy} needs images of at least {SHORTEST_SIDE_FOR_SB3} pixels a side, and those of {spec.env_id} "
            f"have the shape {observations.shape}. Use {flat}, or your own features_extractor_class.",
        )
    return spec.model_copy(update={"policy": flat})


def with_choices_unscaled(spec: RunSpec, observations: spaces.Space[Any]) -> RunSpec:
    """Make a preset's `normalize` scale only the rewards, where the observation is discrete."""
    if spec.normalize is None or "normalize" in spec.user_settings:
        return spec
    if is_nested(observations) or isinstance(observations, spaces.Box):
        return spec
    return spec.model_copy(update={"normalize": spec.normalize.model_copy(update={"norm_obs": False})})


def with_images_unscaled(spec: RunSpec, observations: spaces.Space[Any]) -> RunSpec:
    """Keep `normalize` away from images, since SB3 would take a normalised image for a vector."""
    is_ours = spec.policy in vision.NAMES or has_image_extractor(spec)
    is_image_like = vision.is_image_like if is_ours else is_image_space
    leaves, settings = leaves_of(observations), spec.normalize
    is_preset = "normalize" not in spec.user_settings
    if not (spec.dataset or is_ours or is_preset) or not any(is_image_like(leaf.space) for leaf in leaves):
        return spec
    if settings is None or settings.norm_obs_keys is not None:
        return spec
    others = [leaf.name for leaf in leaves if isinstance(leaf.space, spaces.Box) and not is_image_like(leaf.space)]
    change = {"norm_obs_keys": others} if others else {"norm_obs": False}
    return spec.model_copy(update={"normalize": settings.model_copy(update=change)})


def _asks_for_a_stock_policy(spec: RunSpec) -> bool:
    is_named = spec.policy is not None and ("policy" in spec.user_settings or spec.init_from or spec.trained_agent)
    return bool(is_named or spec.hyperparams.get("use_sde"))


def _not_state_and_images(space: spaces.Space[Any]) -> str | None:
    if {vision.is_image_like(leaf.space) for leaf in leaves_of(space)} == {False, True}:
        return None
    return f"of at least {vision.SHORTEST_SIDE} pixels a side. This env's observations are {describe(space)}"


def _camera_actions(network: dict[str, Any], env: gym.Env[Any, Any]) -> int:
    space, count = env.action_space, network.get("camera_actions", env.metadata.get("camera_actions"))
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1):
        raise SettingError("policy", f"{vision.FACTORED} needs a flat Box of actions, not {describe(space)}.")
    if type(count) is not int or not 0 < count < space.shape[0]:
        raise SettingError(
            "policy",
            f"{vision.FACTORED} needs actions that move a camera, and others that do not. Give the gripper "
            f"moving_camera: true. For an env of your own, policy_kwargs.camera_actions says how many of the last do.",
        )
    return count

"""Changes the settings that a run took over from its agent, where they cannot serve the new env at all."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.build.fit import default_policy, policy_kwargs_of
from canter.algos.build.policy_choice import choose_policy
from canter.algos.registry import find_algo
from canter.common.spaces import flat_kind, is_nested, leaves_of
from canter.config.spec import RunSpec


def fit_inherited_settings(spec: RunSpec, env: gym.Env[Any, Any]) -> RunSpec:
    """Before the training envs are made: the keys to normalise, and the policy for actions of several kinds."""
    if not (spec.trained_agent or spec.init_from):
        return spec
    if not flat_kind(env.action_space):
        spec = choose_policy(spec, env)[0]
    if spec.normalize and spec.normalize.norm_obs_keys and "normalize" not in spec.user_settings:
        keys = {leaf.name for leaf in leaves_of(env.observation_space)}
        kept = [key for key in spec.normalize.norm_obs_keys if key in keys]
        if not spec.vec_env_wrapper:  # which may make keys of its own
            change = {"norm_obs_keys": kept if is_nested(env.observation_space) else None}
            spec = spec.model_copy(update={"normalize": spec.normalize.model_copy(update=change)})
    return spec


def fit_inherited_policy(spec: RunSpec, envs: VecEnv) -> RunSpec:
    """Once the spaces that the policy sees are known: gSDE, and the choice among Mlp, Cnn and MultiInput."""
    if not (spec.trained_agent or spec.init_from):
        return spec
    can_have_sde = isinstance(envs.action_space, spaces.Box)
    if spec.hyperparams.get("use_sde") and not can_have_sde and "use_sde" not in spec.user_settings:
        spec = _without_policy_argument(spec, "squash_output")
        spec = spec.model_copy(update={"hyperparams": spec.hyperparams | {"use_sde": False}})
    algo, policy, observations = find_algo(spec.algo), str(spec.policy), envs.observation_space
    is_inherited = policy in algo.model_class.policy_aliases and "policy" not in spec.user_settings
    if is_inherited and policy.startswith(_policies_that_cannot_read(observations)):
        spec = spec.model_copy(update={"policy": default_policy(algo, observations) or policy})
        if "features_extractor_class" not in policy_kwargs_of(spec) and "policy_kwargs" not in spec.user_settings:
            spec = _without_policy_argument(spec, "features_extractor_kwargs")  # they were for the other's extractor
    return spec


def _policies_that_cannot_read(observations: spaces.Space[Any]) -> tuple[str, ...]:
    if is_nested(observations):
        return "Mlp", "Cnn"
    return ("MultiInput",) if len(observations.shape or ()) == 3 else ("MultiInput", "Cnn")


def _without_policy_argument(spec: RunSpec, name: str) -> RunSpec:
    network = {key: value for key, value in policy_kwargs_of(spec).items() if key != name}
    return spec.model_copy(update={"hyperparams": spec.hyperparams | {"policy_kwargs": network}})

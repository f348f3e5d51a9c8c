"""Whether an algorithm can learn in an env, and with which policy."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from canter.algos import joint
from canter.algos.arguments import with_defaults
from canter.algos.registry import ALGOS, Algo, find_algo
from canter.algos.selector import is_choice_with_parameters
from canter.config.spec import RunSpec
from canter.errors import CanterError, SettingError
from canter.nesting import LEAF_SPACES, describe, is_nested, leaves_of


def check_fit(spec: RunSpec, env: gym.Env[Any, Any]) -> None:
    """`env` is the builder's first half."""
    for leaf in (leaf for leaf in leaves_of(env.observation_space) if not isinstance(leaf.space, LEAF_SPACES)):
        raise CanterError(
            f"Stable-Baselines3 cannot read the observations of {spec.env_id}, which hold {describe(leaf.space)}. "
            "Add an env_wrapper that turns them into numbers, such as gymnasium.wrappers.FlattenObservation."
        )
    algo = find_algo(spec.algo)
    if misfit := _misfit(algo, env):
        fitting = ", ".join(name for name, other in ALGOS.items() if not (other.needs_skills or _misfit(other, env)))
        raise CanterError(f"{spec.algo} cannot act in {spec.env_id}, {misfit}. These can: {fitting or 'none'}.")
    if algo.joint and is_nested(env.action_space) and "." in str(spec.policy):
        raise SettingError("policy", f"nested actions need {joint.NAME}. Give it your own features_extractor_class.")
    train_freq = with_defaults(spec).get("train_freq")
    if isinstance(train_freq, tuple) and train_freq[1] == "episode" and spec.n_envs > 1:
        raise SettingError("n_envs", f"train_freq in episodes needs n_envs: 1, not {spec.n_envs}.")
    if algo.searches_weights and spec.n_envs > 1 and spec.normalize and not spec.normalize.norm_obs:
        raise SettingError("normalize", f"{spec.algo} with n_envs above 1 needs norm_obs: true, or no normalize.")
    if "HerReplayBuffer" in str(spec.hyperparams.get("replay_buffer_class")) and not is_goal_env(env):
        needs = "compute_reward, and observations with an achieved_goal and a desired_goal"
        raise SettingError("replay_buffer_class", f"HER needs a goal env, with {needs}. {spec.env_id} is none.")


def is_goal_env(env: gym.Env[Any, Any]) -> bool:
    keys = env.observation_space.keys() if isinstance(env.observation_space, spaces.Dict) else ()
    return "achieved_goal" in keys and "desired_goal" in keys and env.has_wrapper_attr("compute_reward")


def default_policy(algo: Algo, observation_space: spaces.Space[Any]) -> str | None:
    if is_nested(observation_space):
        return algo.policy_for("MultiInput")
    return (is_image_space(observation_space) and algo.policy_for("Cnn")) or algo.policy_for("Mlp")


def _misfit(algo: Algo, env: gym.Env[Any, Any]) -> str | None:
    if algo.selects:
        if not is_choice_with_parameters(env.action_space):
            return "whose action is no choice with bounded parameters (--skillset gives it one)"
    elif algo.joint and is_nested(env.action_space):
        if part := joint.beyond_joint_policy(env.action_space):
            return f"whose actions hold {part}"
    elif not isinstance(env.action_space, algo.action_spaces):
        return f"whose actions are {describe(env.action_space)}"
    if default_policy(algo, env.observation_space) is None:
        return f"whose observations are a {type(env.observation_space).__name__}"
    if algo.masked and not env.has_wrapper_attr("action_masks"):
        return "which has no action_masks() (canter.wrappers.ActionMaskFromInfo takes them from info)"
    return None

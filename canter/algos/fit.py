"""Whether an algorithm can learn in an env, and with which policy."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from canter.algos.arguments import with_defaults
from canter.algos.registry import ALGOS, Algo, find_algo
from canter.config.spec import RunSpec
from canter.errors import CanterError, SettingError

FLATTEN = "Add env_wrapper: gymnasium.wrappers.FlattenObservation."


def check_fit(spec: RunSpec, env: gym.Env[Any, Any]) -> None:
    """`env` is the builder's first half."""
    observations = env.observation_space
    parts = observations.values() if isinstance(observations, spaces.Dict) else [observations]
    if not all(
        isinstance(part, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) for part in parts
    ):
        raise CanterError(f"Stable-Baselines3 cannot read the observations of {spec.env_id}, {observations}. {FLATTEN}")
    algo = find_algo(spec.algo)
    if misfit := _misfit(algo, env):
        fitting = ", ".join(name for name, other in ALGOS.items() if not _misfit(other, env))
        raise CanterError(f"{spec.algo} cannot act in {spec.env_id}, {misfit}. These can: {fitting or 'none'}.")
    train_freq = with_defaults(spec).get("train_freq")
    if isinstance(train_freq, tuple) and train_freq[1] == "episode" and spec.n_envs > 1:
        raise SettingError("n_envs", f"train_freq in episodes needs n_envs: 1, not {spec.n_envs}.")
    if algo.searches_weights and spec.n_envs > 1 and spec.normalize and not spec.normalize.norm_obs:
        raise SettingError("normalize", f"{spec.algo} with n_envs above 1 needs norm_obs: true, or no normalize.")
    if "HerReplayBuffer" in str(spec.hyperparams.get("replay_buffer_class")) and not is_goal_env(env):
        needs = "compute_reward, and observations with an achieved_goal and a desired_goal"
        raise SettingError("replay_buffer_class", f"HER needs a goal env, with {needs}. {spec.env_id} is none.")


def check_single_env(spec: RunSpec) -> None:
    """Before any env is made."""
    needs_another = {
        "n_envs above 1": spec.n_envs > 1,
        "n_eval_envs above 1": spec.n_eval_envs > 1,
        "eval_env_kwargs": spec.eval_env_kwargs,
        "training_only_kwargs": spec.training_only_kwargs,
        f"--vec-env {spec.vec_env}": spec.vec_env not in ("auto", "dummy"),
    }
    for setting, is_given in needs_another.items():
        if spec.single_env and is_given:
            raise SettingError(
                "single_env", f"single_env allows one env, and {setting} needs another. Drop one of them."
            )


def check_teleop(spec: RunSpec) -> None:
    if not find_algo(spec.algo).off_policy:
        fitting = ", ".join(name for name, algo in ALGOS.items() if algo.off_policy)
        raise CanterError(f"--teleop needs a replay buffer, and {spec.algo} has none. These have: {fitting}.")
    if spec.vec_env not in ("auto", "dummy"):
        raise CanterError(f"--teleop drives one env in this process, so it cannot have --vec-env {spec.vec_env}.")
    if spec.vec_env_wrapper:
        raise SettingError("vec_env_wrapper", "with --teleop, a person's actions could not pass a vec_env_wrapper.")


def is_goal_env(env: gym.Env[Any, Any]) -> bool:
    keys = env.observation_space.keys() if isinstance(env.observation_space, spaces.Dict) else ()
    return "achieved_goal" in keys and "desired_goal" in keys and env.has_wrapper_attr("compute_reward")


def default_policy(algo: Algo, observation_space: spaces.Space[Any]) -> str | None:
    if isinstance(observation_space, spaces.Dict):
        return algo.policy_for("MultiInput")
    return (is_image_space(observation_space) and algo.policy_for("Cnn")) or algo.policy_for("Mlp")


def _misfit(algo: Algo, env: gym.Env[Any, Any]) -> str | None:
    if not isinstance(env.action_space, algo.action_spaces):
        return f"whose actions are {' '.join(str(env.action_space).split())}"
    if default_policy(algo, env.observation_space) is None:
        return "whose observations are a Dict"
    if algo.masked and not env.has_wrapper_attr("action_masks"):
        return "which has no action_masks() (canter.wrappers.ActionMaskFromInfo takes them from info)"
    return None

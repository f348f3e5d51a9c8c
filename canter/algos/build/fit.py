"""Checks that an algorithm can learn in an env, and names its default policy."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from canter.algos.arguments import with_defaults
from canter.algos.exploration.noise import noise_of
from canter.algos.policies import joint, vision
from canter.algos.policies.heads import is_small_image
from canter.algos.registry import ALGOS, Algo, find_algo
from canter.common.errors import CanterError, SettingError
from canter.common.spaces import LEAF_SPACES, describe, flat_kind, is_goal_env, is_nested, leaves_of
from canter.config.env_lookup import family_of, find_env
from canter.config.noise import Noise
from canter.config.spec import RunSpec

STOCK_EXTRACTORS = ("torch_layers.CombinedExtractor", "heads.SmallImageExtractor")


def check_fit(spec: RunSpec, env: gym.Env[Any, Any]) -> None:
    """Refuse an env that the algorithm cannot learn in. `env` has its wrappers, but its spaces are not yet adapted."""
    unreadable = [leaf.space for leaf in leaves_of(env.observation_space) if not isinstance(leaf.space, LEAF_SPACES)]
    if unreadable:
        wrapper = family_of(find_env(spec.env, spec.gym_packages)).flattening_wrapper
        would_fail = wrapper.startswith("gymnasium.") and not _can_be_flattened(env.observation_space)
        example = "" if would_fail else f", as in: -params env_wrapper:{wrapper}"
        raise CanterError(
            f"Stable-Baselines3 cannot read the observations of {spec.env_id}, which hold {describe(unreadable[0])}. "
            f"Add an env_wrapper that turns them into arrays of a fixed shape{example}."
        )
    for role, space in (("observations", env.observation_space), ("actions", env.action_space)):
        if not any(leaf.space.shape is None or leaf.size for leaf in leaves_of(space)):
            raise CanterError(
                f"the {role} of {spec.env_id} are {describe(space)}, which holds no number to learn with."
            )
    algo = find_algo(spec.algo)
    if misfit := _misfit(algo, env):
        names: dict[str, str] = {}  # by class, since a second name for one only brings a feature with it
        for name, other in ALGOS.items():
            if not _misfit(other, env):
                names.setdefault(other.path, name)
        fitting = ", ".join(names.values())
        raise CanterError(f"{spec.algo} cannot act in {spec.env_id}, {misfit}. These can: {fitting or 'none'}.")
    if joint.NAME in algo.extra_policies and not flat_kind(env.action_space) and "." in str(spec.policy):
        raise SettingError(
            "policy", f"actions of several kinds need {joint.NAME}. Give it your own features_extractor_class."
        )
    train_freq = with_defaults(spec).get("train_freq")
    if isinstance(train_freq, tuple) and train_freq[1] == "episode" and spec.n_envs > 1:
        raise SettingError("n_envs", f"train_freq in episodes needs n_envs: 1, not {spec.n_envs}.")
    if algo.searches_weights and spec.n_envs > 1 and spec.normalize and not spec.normalize.norm_obs:
        raise SettingError("normalize", f"{spec.algo} with n_envs above 1 needs norm_obs: true, or no normalize.")
    if "HerReplayBuffer" in str(spec.hyperparams.get("replay_buffer_class")) and (lack := _her_lacks(spec, env)):
        raise SettingError("replay_buffer_class", f"HER needs {lack}.")


def check_own_arguments(spec: RunSpec) -> None:
    """Refuse a spec that leaves out an argument that the user's own class needs. Its policy must be resolved."""
    parameters = find_algo(spec.algo).parameters
    if "env" not in parameters:
        raise CanterError(f"the constructor of {spec.algo_name} must take an argument named env, as SB3's do.")
    if spec.policy and "policy" not in parameters and "policy" in spec.user_settings:
        raise SettingError("policy", f"{spec.algo_name} takes no policy. Remove it.")
    if "action_noise" not in parameters and noise_of(spec) != Noise():
        raise SettingError("noise", f"{spec.algo_name} takes no action_noise. Remove the noise.")
    given = {"env", "seed", "device", *spec.hyperparams, *(["policy"] if spec.policy else [])}
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in given:
            raise CanterError(f"{spec.algo_name} has no default for {name}. Give it, as in: -params {name}:VALUE")


def _her_lacks(spec: RunSpec, env: gym.Env[Any, Any]) -> str | None:
    if not is_goal_env(env):
        needs = "compute_reward, and observations with an achieved_goal and a desired_goal"
        return f"a goal env, with {needs}. {spec.env_id} is none"
    if is_nested(env.observation_space["desired_goal"]):  # type: ignore[index]
        return f"goals that are arrays, and {spec.env_id} nests its own"
    if has_stock_extractor(spec) and not find_algo(spec.algo).policy_for("MultiInput"):
        return f"a MultiInputPolicy, and {spec.algo} has none"
    return None


def default_policy(algo: Algo, observation_space: spaces.Space[Any]) -> str | None:
    if is_nested(observation_space):
        return algo.policy_for("MultiInput")
    suits_a_cnn = is_image_space(observation_space) and not is_small_image(observation_space)
    return (suits_a_cnn and algo.policy_for("Cnn")) or algo.policy_for("Mlp")


def policy_kwargs_of(spec: RunSpec) -> dict[str, Any]:
    return dict(spec.hyperparams.get("policy_kwargs") or {})  # type: ignore[arg-type]


def has_stock_extractor(spec: RunSpec) -> bool:
    """Tell whether observations are read as SB3's own policies read them."""
    extractor = policy_kwargs_of(spec).get("features_extractor_class")
    is_stock = not extractor or str(extractor).endswith(STOCK_EXTRACTORS)
    return is_stock and spec.policy not in vision.NAMES and "." not in str(spec.policy)


def has_image_extractor(spec: RunSpec) -> bool:
    return policy_kwargs_of(spec).get("features_extractor_class") == vision.IMAGE_EXTRACTOR


def squashes_actions(spec: RunSpec) -> bool:
    """Tell whether the policy maps its output onto the range between the bounds. If not, it is clipped to them."""
    algo = find_algo(spec.algo)
    usually = algo.off_policy or (algo.searches_weights and spec.policy != "LinearPolicy")
    return bool(policy_kwargs_of(spec).get("squash_output", usually))


def _can_be_flattened(space: spaces.Space[Any]) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # a space of the env's own
        return False


def _misfit(algo: Algo, env: gym.Env[Any, Any]) -> str | None:
    if algo.action_adapter:
        return algo.action_adapter.misfit(env.action_space)
    if joint.NAME in algo.extra_policies and is_nested(env.action_space) and not flat_kind(env.action_space):
        if part := joint.beyond_joint_policy(env.action_space):
            return f"whose actions hold {part}"
    elif flat_kind(env.action_space) not in algo.action_spaces:
        return f"whose actions are {describe(env.action_space)}"
    if algo.masked and not env.has_wrapper_attr("action_masks"):
        return "which has no action_masks() (canter.wrappers.ActionMaskFromInfo takes them from info)"
    return None

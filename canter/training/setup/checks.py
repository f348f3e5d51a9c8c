"""Settings that do not go together, found before any env is made."""

from typing import Any

from gymnasium import spaces

from canter.agent.stuck import stuck_rule
from canter.algos.arguments import constructor_arguments, with_defaults
from canter.algos.registry import algos_where, find_algo
from canter.common.errors import CanterError, SettingError, did_you_mean
from canter.config.noise import Noise, parse_noise
from canter.config.spec import RunSpec


def checked_settings(spec: RunSpec) -> RunSpec:
    """With one env in this process where a dataset or a person's driving takes the place of more."""
    if spec.is_encoded and str(spec.policy).startswith(("Cnn", "MultiInput")):
        spec = _giving_way(spec, "an encoder turns images into vectors", policy=None)  # a preset's choice for pixels
    constructor_arguments(spec)
    _check_dataset(spec)
    _check_options(spec)
    _check_skills(spec)
    _check_idle_settings(spec)
    stuck_rule(spec.stuck_after, spec.stuck_tolerance)
    if spec.dataset:
        spec = _giving_way(spec, "learning from a dataset steps no env", n_envs=1)
        spec = spec.model_copy(update={"vec_env": "dummy"})
    if spec.teleop:
        _check_teleop(spec)
        spec = _giving_way(spec, "--teleop drives one env, and updates between its episodes", n_envs=1, overlap=False)
        spec = spec.model_copy(update={"vec_env": "dummy"})
    _check_single_env(spec)
    return spec


def _giving_way(spec: RunSpec, reason: str, **needed: Any) -> RunSpec:
    """A preset's values give way to those that are needed. The user's own are refused."""
    for name in (name for name in spec.user_settings & needed.keys() if getattr(spec, name) != needed[name]):
        raise SettingError(name, f"{name}: {getattr(spec, name)} cannot be honoured, since {reason}. Leave it out.")
    return spec.model_copy(update=needed)


def _check_dataset(spec: RunSpec) -> None:
    algo = find_algo(spec.algo)
    if spec.dataset and not algo.offline:
        offline = algos_where(lambda each: each.offline).replace(", ", " or ")
        raise SettingError("dataset", f"{spec.algo} takes no dataset. Train {offline} on it, then use --init-from.")
    if algo.offline and not spec.dataset and not ((spec.algo != "bc") and (spec.init_from or spec.trained_agent)):
        otherwise = ", or --init-from to go on from an agent's own episodes" * (spec.algo != "bc")
        raise CanterError(f"{spec.algo} needs --dataset{otherwise}. `canter record` makes a dataset.")
    if spec.actions_normalized and not spec.dataset:
        raise SettingError("actions_normalized", "actions_normalized describes a dataset, and none is given.")


def _check_options(spec: RunSpec) -> None:
    """Those that only some algorithms have."""
    algo, arguments = find_algo(spec.algo), with_defaults(spec)
    if spec.layer_norm and not algo.takes_layer_norm:
        raise SettingError(
            "layer_norm",
            f"{spec.algo} has no layer_norm. These have: {algos_where(lambda each: each.takes_layer_norm)}.",
        )
    if spec.prioritized_replay:
        if not algo.takes_prioritized_replay:
            raise SettingError(
                "prioritized_replay",
                f"prioritized_replay is for {algos_where(lambda each: each.takes_prioritized_replay)}.",
            )
        for name, usual in {"replay_buffer_class": None, "n_steps": 1, "optimize_memory_usage": False}.items():
            if arguments[name] != usual:
                raise SettingError(name, f"prioritized_replay has a buffer of its own, so it cannot have {name}.")
    if (spec.algo == "a3c") and (spec.single_env or spec.vec_env == "ray" or spec.device not in ("auto", "cpu")):
        raise CanterError(
            f"{spec.algo}'s workers each have an env, and share this machine's memory. "
            "So it cannot have single_env, --vec-env ray or a --device other than cpu."
        )
    if spec.noise and (spec.noise_type or spec.noise_std is not None):
        raise SettingError("noise", "noise holds its own numbers. Give it, or noise_type and noise_std, not both.")
    if parse_noise(spec.noise or "none") != Noise() and "action_noise" not in arguments:
        raise SettingError("noise", f"{spec.algo} takes no noise, which is for off-policy actors. Remove it.")


def _check_idle_settings(spec: RunSpec) -> None:
    """The user's own, where they would have no effect."""
    if (
        spec.noise_std
        and "noise_std" in spec.user_settings
        and not (spec.noise_type or "noise_type" in spec.user_settings)
    ):
        raise SettingError("noise_std", "noise_std needs a noise_type, such as normal.")
    for name in set(spec.training_only_kwargs) - spec.env_kwargs.keys():
        if "training_only_kwargs" in spec.user_settings and (hint := did_you_mean(name, spec.env_kwargs)):
            raise SettingError("training_only_kwargs", f"training_only_kwargs: env_kwargs has no '{name}'.{hint}")


def _check_single_env(spec: RunSpec) -> None:
    needs_another = {
        "n_envs above 1": spec.n_envs > 1,
        "n_eval_envs above 1": spec.n_eval_envs > 1,
        "eval_env": spec.eval_env,
        "eval_env_kwargs": spec.eval_env_kwargs,
        "training_only_kwargs": spec.training_only_kwargs,
        f"--vec-env {spec.vec_env}": spec.vec_env not in ("auto", "dummy"),
    }
    for setting, is_given in needs_another.items():
        if spec.single_env and is_given:
            raise SettingError(
                "single_env", f"single_env allows one env, and {setting} needs another. Drop one of them."
            )


def _check_teleop(spec: RunSpec) -> None:
    if not find_algo(spec.algo).off_policy:
        fitting = algos_where(lambda each: each.off_policy)
        raise CanterError(f"--teleop needs a replay buffer, and {spec.algo} has none. These have: {fitting}.")
    if spec.vec_env not in ("auto", "dummy"):
        raise CanterError(f"--teleop drives one env in this process, so it cannot have --vec-env {spec.vec_env}.")
    if spec.vec_env_wrapper:
        raise SettingError("vec_env_wrapper", "with --teleop, a person's actions could not pass a vec_env_wrapper.")


def _check_skills(spec: RunSpec) -> None:
    algo = find_algo(spec.algo)
    if not spec.skillset:
        needs = {spec.algo: spec.algo == "skill_dqn", "look_ahead": spec.look_ahead, "commit_for": spec.commit_for}
        for name in (name for name, is_given in needs.items() if is_given):
            raise SettingError(name, f"{name} needs skills. Add --skillset, with a YAML file or pick_place.")
        return
    conflicts = {"--teleop": spec.teleop, "a dataset": spec.dataset, "masks": algo.masked, "ars": algo.searches_weights}
    conflicts["asynchronous workers"] = spec.algo == "a3c"
    if spec.look_ahead:
        if not (algo.off_policy and spaces.Box in algo.action_spaces):
            raise SettingError(
                "look_ahead", f"look_ahead explores for an actor such as ddpg, td3 or sac, not {spec.algo}."
            )
        conflicts |= {"frame_stack": (spec.frame_stack or 1) > 1, "a vec_env_wrapper": spec.vec_env_wrapper}
    elif not (algo.action_adapter or spaces.Discrete in algo.action_spaces):
        raise SettingError(
            "skillset", f"{spec.algo} cannot choose among skills. Add --look-ahead, or use skill_ddpg or skill_dqn."
        )
    for name in (name for name, is_given in conflicts.items() if is_given):
        raise SettingError("skillset", f"{'look_ahead does' if spec.look_ahead else 'skills do'} not work with {name}.")

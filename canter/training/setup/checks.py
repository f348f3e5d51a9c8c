"""Settings that do not go together, found before any env is made."""

from canter.agent.stuck import stuck_rule
from canter.algos.arguments import with_defaults
from canter.algos.registry import algos_where, find_algo
from canter.common.errors import CanterError, SettingError, did_you_mean
from canter.common.text import counted
from canter.config.features import Feature, features_of
from canter.config.noise import Noise, parse_noise
from canter.config.spec import RunSpec


def checked_settings(spec: RunSpec) -> RunSpec:
    """Refuse settings that do not go together. Returns the spec with the settings that its features need."""
    for feature in features_of(spec, Feature):
        spec = feature.prepare(spec)
    _check_options(spec)
    _check_idle_settings(spec)
    _check_single_env(spec)
    stuck_rule(spec.stuck_after, spec.stuck_tolerance)
    return spec


def steps_before_updates(spec: RunSpec) -> int:
    start = spec.hyperparams.get("learning_starts", find_algo(spec.algo).defaults.get("learning_starts"))
    return start * spec.n_learners if isinstance(start, int) else 0


def about_learning_nothing(spec: RunSpec, subject: str) -> list[str]:
    """Return a note if the run would end before its first update."""
    if (start := steps_before_updates(spec)) and start >= spec.n_timesteps:
        return [f"{subject} will learn nothing, since learning_starts is {start:,}. Lower that, or raise -n."]
    return []


def about_few_updates(spec: RunSpec) -> list[str]:
    """Return a note if the user's number of envs leaves a preset with fewer updates for each step."""
    presets = {name: value for name, value in spec.hyperparams.items() if name not in spec.user_settings}
    steps, updates = presets.get("train_freq"), presets.get("gradient_steps")
    has_more_envs = "n_envs" in spec.user_settings and spec.n_envs > 1
    if has_more_envs and isinstance(steps, int) and isinstance(updates, int) and updates > 0:
        pace = f"{counted(updates, 'update')} for every {steps * spec.n_envs:,} env steps"
        return [f"With {spec.n_envs} envs, the preset makes {pace}. For more, lower train_freq from {steps}."]
    return []


def _check_options(spec: RunSpec) -> None:
    """Check the constructor's arguments, and the settings that only some algorithms have."""
    algo, arguments = find_algo(spec.algo), with_defaults(spec)
    for name in ("layer_norm", "scale_features", "asymmetric_critic"):
        if getattr(spec, name) and not algo.takes_layer_norm:
            others = algos_where(lambda each: each.takes_layer_norm)
            raise SettingError(name, f"{spec.algo} has no {name}. These have: {others}.")
    if spec.prioritized_replay:
        if not algo.takes_prioritized_replay:
            raise SettingError(
                "prioritized_replay",
                f"prioritized_replay is for {algos_where(lambda each: each.takes_prioritized_replay)}.",
            )
        for name, usual in {"replay_buffer_class": None, "n_steps": 1, "optimize_memory_usage": False}.items():
            if arguments[name] != usual:
                raise SettingError(name, f"prioritized_replay has a buffer of its own, so it cannot have {name}.")
    if spec.noise and (spec.noise_type or spec.noise_std is not None):
        raise SettingError("noise", "noise holds its own numbers. Give it, or noise_type and noise_std, not both.")
    if parse_noise(spec.noise or "none") != Noise() and "action_noise" not in arguments:
        takers = algos_where(lambda each: "action_noise" in each.defaults)
        raise SettingError("noise", f"{spec.algo} takes no noise, which is for {takers}. Remove it.")


def _check_idle_settings(spec: RunSpec) -> None:
    """Refuse the user's own settings where they would have no effect."""
    given = spec.user_settings
    if spec.replace_layers and not (spec.trained_agent or spec.init_from):
        raise CanterError("--replace-layers needs an agent to start from. Add -i RUN.")
    if "hand_over_std" in given and not spec.init_from:
        raise SettingError("hand_over_std", "hand_over_std is for --init-from a bc or marwil agent.")
    if spec.noise_std and "noise_std" in given and not spec.noise_type:
        raise SettingError("noise_std", "noise_std needs a noise_type, such as normal.")
    for name in set(spec.training_only_kwargs) - spec.env_kwargs.keys():
        if "training_only_kwargs" in given and (hint := did_you_mean(name, spec.env_kwargs)):
            raise SettingError("training_only_kwargs", f"training_only_kwargs: env_kwargs has no '{name}'.{hint}")


def _check_single_env(spec: RunSpec) -> None:
    needs_another = {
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

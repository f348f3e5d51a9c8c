"""Starts a new run from a trained agent.

`-i` keeps the algorithm, and takes the weights, optimiser state, statistics and any saved replay buffer.
`--init-from` takes only the actor, the critic and the statistics, so the algorithm may be another.
With either, `--replace-layers` takes only the layers that fit.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy

from canter.agent.agent import policy_of, spaces_of
from canter.agent.evaluation import isolated_seed
from canter.algos.own.buffers import has_own_state
from canter.algos.own_arguments import stock_parameter
from canter.algos.registry import algos_where, find_algo
from canter.algos.weights import borrowing_torch
from canter.common.errors import CanterError, SettingError
from canter.common.spaces import space_mismatch
from canter.config.aliases import resolve_alias
from canter.config.presets import PRESETS
from canter.config.request import Request
from canter.config.settings import Settings
from canter.config.spec import RunSpec, without_module
from canter.config.yaml_file import read_yaml
from canter.runs.checkpoint import Checkpoint
from canter.runs.folder import RunFolder
from canter.runs.replay_buffer import (
    COLUMNS,
    HER_COLUMNS,
    resize_replay_buffer,
    restore_replay_buffer,
    truncate_unfinished_episodes,
)
from canter.runs.search import open_to_start_from
from canter.training.context import RunContext
from canter.training.fine_tuning.optimizers import load_optimizers
from canter.training.fine_tuning.replacing import ADVICE, Replacement, load_all, load_what_fits
from canter.wrappers.base import Env

ENV_SETTINGS = {"env_kwargs", "eval_env", "eval_env_kwargs", "training_only_kwargs"}
SCORING_SETTINGS = {"env_kwargs", "eval_env_kwargs", "training_only_kwargs", "eval_episodes"}
MEANING_OF_WEIGHTS = ("activation_fn", "normalize_images", "squash_output")  # of `policy_kwargs`


def warm_start(context: RunContext, trust: bool) -> str:
    """Load the agent that the spec starts from into the model. Returns lines that tell the user what was loaded."""
    spec, model = context.spec, context.model
    path = spec.trained_agent or spec.init_from
    assert path is not None
    source = open_to_start_from(Path(path), spec.algo, spec.env, spec.gym_packages, trust)
    if spec.trained_agent:
        _check_same_inputs(spec, source)
    else:
        _check_same_network(model, spec, context.eval_envs[0], source)
    if spec.replace_layers:
        replacement = load_what_fits(model, spec, context.spaces, source)
    else:
        replacement = load_all(model, spec, source)
        if spec.trained_agent:
            _check_same_meaning(model, spec, source)
    parts = _load_training_state(context, source, replacement) if spec.trained_agent else _parts_handed_over(source)
    notes = [f"Starting from the {', '.join(parts)} of {path}", *replacement.notes]
    if spec.init_from and find_algo(source.spec.algo).offline and not spec.dataset:
        notes += _widen_gaussian(model, spec.hand_over_std)
    if isinstance(model, OffPolicyAlgorithm) and "replay buffer" not in parts and not spec.replace_layers:
        notes.append("Without its replay buffer, an agent often gets much worse before it improves.")
    return "\n  ".join(notes)


def inherit_settings(request: Request, source: Checkpoint) -> None:
    """For `-i`: the agent's settings override the preset's, and those of the user's own config override both."""
    algo, inherited = find_algo(request.algo), _network_settings(source)
    if algo.own_class:  # any of its own arguments may size a network, and no preset has them
        added = [name for name in algo.parameters if not stock_parameter(algo.own_class, name)]
        inherited |= {name: data for name, data in source.spec.hyperparams.items() if name in added}
        takes = {*algo.parameters, *Settings.model_fields}
        inherited = {name: data for name, data in inherited.items() if name in takes}
    if without_module(request.env) == source.spec.env_id:
        inherited |= source.spec.model_dump(include=ENV_SETTINGS)
    own = {name: request.settings[name] for name in request.user_settings & inherited.keys()}
    if "." not in str(own.get("policy")):
        own.pop("policy", None)  # Canter may have put one of its own in the place of SB3's
    for name, value in own.items():
        if isinstance(inherited[name], dict) and (value is True or isinstance(value, dict)):
            own[name] = inherited[name] | ({} if value is True else value)
    request.override(str(source.path), {name: inherited[name] for name in inherited.keys() - own}, is_users=False)
    request.override(request.entry_origin, own)


def _network_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """What the weights depend on: the network, and all that stands between it and the env."""
    spec = checkpoint.spec
    settings = spec.model_dump(include={"policy", "env_wrapper", "vec_env_wrapper", "frame_stack", "normalize"})
    settings |= {name: getattr(spec, name) for name in ("layer_norm", "scale_features", "asymmetric_critic")}
    if spec.chooses_skills:
        settings |= {"skillset": spec.skillset, "commit_for": spec.commit_for}
    settings["policy_kwargs"] = spec.hyperparams.get("policy_kwargs")
    settings |= {"vae_path": str(checkpoint.path) if spec.encoder else None, "random_features": False}
    if spec.normalize and spec.normalize.gamma == spec.hyperparams.get("gamma", 0.99):
        settings["normalize"]["gamma"] = None  # so that it follows the new run's
    if "use_sde" in find_algo(spec.algo).defaults:
        settings["use_sde"] = spec.hyperparams.get("use_sde", False)
    return settings


def _check_same_inputs(spec: RunSpec, checkpoint: Checkpoint) -> None:
    """For `-i`."""
    normalizes = [bool(each.normalize and each.normalize.norm_obs) for each in (checkpoint.spec, spec)]
    if normalizes[0] != normalizes[1]:
        raise CanterError(
            f"{checkpoint.path} was trained with normalize: {normalizes[0]}, and its weights need the same."
        )
    if len({each.encoder and each.encoder.sha256 for each in (checkpoint.spec, spec)}) > 1:
        had = "another encoder" if checkpoint.spec.encoder else "no encoder"
        raise CanterError(f"{checkpoint.path} was trained with {had}. Leave out -vae and --random-features.")


def _check_same_meaning(model: BaseAlgorithm, spec: RunSpec, checkpoint: Checkpoint) -> None:
    """For `-i`: refuse the settings that leave the weights' shapes as they are, but change what they compute."""
    changed = ["scale_features"] if spec.scale_features != checkpoint.spec.scale_features else []
    before: Any = checkpoint.spec.hyperparams.get("policy_kwargs") or {}
    now: Any = spec.hyperparams.get("policy_kwargs") or {}
    if suspects := [name for name in MEANING_OF_WEIGHTS if before.get(name) != now.get(name)]:
        with borrowing_torch(model), isolated_seed(0):  # one of the two may only spell out the default
            theirs, ours = policy_of(checkpoint), model.policy
        changed += [name for name in suspects if getattr(theirs, name, None) != getattr(ours, name, None)]
    if changed:
        raise CanterError(
            f"{checkpoint.path} was trained with another {changed[0]}, and its weights need the same. "
            "Leave the setting out, and it is taken from there."
        )


def _load_training_state(context: RunContext, checkpoint: Checkpoint, replacement: Replacement) -> list[str]:
    """For `-i`: load the optimisers' state and the replay buffer. Returns the names of all that was loaded."""
    model, spec = context.model, context.spec
    carried = ["weights", "optimiser state"] if load_optimizers(model, checkpoint, replacement) else ["weights"]
    if checkpoint.statistics and model.get_vec_normalize_env():
        carried.append("statistics")
    saved_buffer = RunFolder(checkpoint.path.parent, "").replay_buffer
    if isinstance(model, OffPolicyAlgorithm) and model.replay_buffer and saved_buffer.is_file():
        change = _change_of_env(checkpoint.spec, spec)
        if has_own_state(model.replay_buffer, (*COLUMNS, *HER_COLUMNS)):
            return [*carried[:-1], f"{carried[-1]} (not the replay buffer, since its class keeps more than SB3's)"]
        if change := change or ("a space" if replacement.has_other_spaces else None):
            return [*carried[:-1], f"{carried[-1]} (not the replay buffer, since {change} differs)"]
        rows = model.replay_buffer.buffer_size
        restore_replay_buffer(saved_buffer, model.replay_buffer)
        if model.replay_buffer.buffer_size != rows:
            _settle_buffer_size(context, model, rows, saved_buffer)
        getattr(model.replay_buffer, "forget_priorities", lambda: None)()
        if spec.truncate_last_trajectory:
            truncate_unfinished_episodes(model.replay_buffer)
        carried.append("replay buffer")
    return carried


def _settle_buffer_size(context: RunContext, model: OffPolicyAlgorithm, rows: int, saved_buffer: Path) -> None:
    """The user's own size holds. Otherwise the saved one does, as in RL Zoo, and the run records it for a resume."""
    spec, buffer = context.spec, model.replay_buffer
    assert buffer is not None
    size = buffer.buffer_size * model.n_envs
    if "buffer_size" not in spec.user_settings:
        model.buffer_size = size
        context.spec = spec.model_copy(update={"hyperparams": spec.hyperparams | {"buffer_size": size}})
        context.notes.append(f"buffer_size is {size:,}, as in the saved replay buffer.")
    elif not resize_replay_buffer(buffer, rows):
        problem = f"{saved_buffer} has a buffer_size of {size:,}, and this kind of buffer cannot be resized."
        raise SettingError("buffer_size", f"{problem} Set that size, or move the file away.")


def _change_of_env(before: RunSpec, now: RunSpec) -> str | None:
    """The name of a setting that differs, if it makes the stored transitions those of another task."""

    def task(spec: RunSpec) -> dict[str, Any]:
        calls = {name: getattr(spec, name) for name in ("env_wrapper", "vec_env_wrapper")}
        wrappers = {name: [(resolve_alias(call.path), call.kwargs) for call in each] for name, each in calls.items()}
        others = {"frame_stack": spec.frame_stack or 1, "commit_for": spec.chooses_skills and spec.commit_for}
        others["asymmetric_critic"] = spec.privileged_size
        return {"the env": spec.env_id, "env_kwargs": spec.env_kwargs, **wrappers, **others, "the robot": spec.robots}

    return next((name for name, value in task(now).items() if value != task(before)[name]), None)


def inherit_network(request: Request, source: Checkpoint, is_from_preset: bool, has_dataset: bool) -> None:
    """For `--init-from`: the agent's network replaces a preset's. A user's config must describe the same one."""
    for name in (source.spec.algo, request.algo):
        if not find_algo(name).has_plain_actor_critic:
            family = algos_where(lambda each: each.has_plain_actor_critic)
            advice = f"To go on with {name}, use -i." if source.spec.algo == request.algo else f"{name} has another."
            raise CanterError(f"--init-from works between {family}, which share one network. {advice}")
    inherited = _network_settings(source)
    network = {
        name: value for name, value in (inherited.pop("policy_kwargs") or {}).items() if not _is_optimizer_option(name)
    }
    if "use_sde" in find_algo(request.algo).defaults:
        inherited.setdefault("use_sde", False)
    else:
        inherited.pop("use_sde", None)
    if without_module(request.env) == source.spec.env_id:
        inherited |= source.spec.model_dump(include=SCORING_SETTINGS)
    given = request.settings.get("policy_kwargs") or {}
    if is_from_preset:
        gentler = PRESETS / "hand_over" / f"{request.algo}.yml"
        if gentler.is_file() and not has_dataset:
            origin = f"hyperparams/hand_over/{gentler.name}"
            request.override(origin, read_yaml(gentler), is_users=False)
            request.entry_origin += f", changed by {origin}"
        inherited["policy_kwargs"] = (
            network | {name: value for name, value in given.items() if _is_optimizer_option(name)} or None
        )
    else:
        if own := request.settings.get("env_kwargs"):
            request.override(request.entry_origin, {"env_kwargs": inherited.get("env_kwargs", {}) | own})
        inherited = {name: value for name, value in inherited.items() if name not in request.settings}
        inherited |= {f"policy_kwargs.{name}": value for name, value in network.items() if name not in given}
    request.override(str(source.path), inherited, is_users=False)


def _check_same_network(model: BaseAlgorithm, spec: RunSpec, env: Env, source: Checkpoint) -> None:
    """For `--init-from`. With `--replace-layers`, the spaces and the layers' number and sizes may differ."""
    if not spec.replace_layers and (misfit := space_mismatch(spaces_of(source), env)):
        raise CanterError(f"{source.path} does not fit {spec.env_id} as it is here: {misfit}. {ADVICE}")
    with borrowing_torch(model), isolated_seed(0):
        theirs, ours = _network_description(source.spec, policy_of(source)), _network_description(spec, model.policy)
    for name in theirs | ours:
        is_resizing = _only_resizes(name, theirs.get(name), ours.get(name))
        if theirs.get(name) != ours.get(name) and not (is_resizing and spec.replace_layers):
            raise CanterError(
                f"the network does not match that of {source.path}. Its {name} is {theirs.get(name, 'absent')}, "
                f"and this run's {ours.get(name, 'is absent')}. Leave the setting out, and it is taken from there."
                + (f" {ADVICE}" if is_resizing else "")
            )


def _only_resizes(name: str, theirs: Any, ours: Any) -> bool:
    """Tell whether this part of a network's description changes some layers' sizes, and not what the others mean."""
    if name.startswith("layer "):  # such as `Linear(in_features=4, ...)`
        return not (theirs and ours) or theirs.partition("(")[0] == ours.partition("(")[0]
    return name in ("frame_stack", "use_sde", "squash_output")


def _widen_gaussian(model: BaseAlgorithm, least: float) -> list[str]:
    """An imitator of a deterministic teacher has almost no variance, so it could not explore. Returns notes."""
    space = model.action_space
    with borrowing_torch(model), torch.no_grad():
        log_std = getattr(model.policy, "log_std", getattr(model.policy.action_dist, "log_std", None))
        if not (least and isinstance(space, Box) and log_std is not None and log_std.ndim == 1):
            return []
        half_ranges = (space.high / 2 - space.low / 2).ravel()[~getattr(space, "is_choice", np.False_)].ravel()
        floor = torch.as_tensor(least * half_ranges.clip(max=1)).log().to(log_std)
        if (log_std >= floor).all():
            return []
        before = log_std.exp().mean().item()
        after = log_std.clamp_(min=floor).exp().mean().item()
    return [f"To explore, the actions' standard deviation is raised from {before:.2g} to {after:.2g} (hand_over_std)."]


def _parts_handed_over(source: Checkpoint) -> list[str]:
    carried = ["actor"]
    if "gamma" in find_algo(source.spec.algo).defaults:  # behaviour cloning never trains its critic
        carried.append("critic")
    if source.statistics:
        carried.append("statistics")
    return carried


def _network_description(spec: RunSpec, policy: BasePolicy) -> dict[str, Any]:
    """All that gives weights their meaning. Their shapes alone would let ReLU pass for Tanh."""
    scaling = spec.normalize and spec.normalize.model_dump(exclude={"gamma", "clip_reward"})
    return {
        "frame_stack": spec.frame_stack or 1,
        "normalize": scaling,
        "env_wrapper": [call.model_dump() for call in spec.env_wrapper],
        "vec_env_wrapper": [call.model_dump() for call in spec.vec_env_wrapper],
        "encoder": spec.encoder and spec.encoder.sha256[:12],
        **{name: getattr(policy, name, False) for name in ("use_sde", "squash_output", "normalize_images")},
        **{f"layer {name}": repr(part) for name, part in policy.named_modules() if not any(part.children())},
    }


def _is_optimizer_option(name: str) -> bool:
    return name.startswith("optimizer_")

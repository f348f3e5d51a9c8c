"""`-i`: a new run from a trained agent's weights, statistics and, if it saved one, replay buffer."""

from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from canter.agent.agent import load_weights
from canter.algos.registry import find_algo
from canter.algos.weights import borrowing_torch, optimizers_of, variables_of
from canter.common.errors import CanterError
from canter.common.reading import Archive, reading
from canter.config.names import current_name
from canter.config.request import Request
from canter.config.spec import RunSpec, without_module
from canter.runs.checkpoint import Checkpoint, read_tensors
from canter.runs.folder import RunFolder
from canter.runs.replay_buffer import end_open_episodes, restore_replay_buffer
from canter.vec_env.statistics import restore_statistics

ABOUT_THE_ENV = {"env_kwargs", "eval_env", "eval_env_kwargs", "training_only_kwargs"}


def inherit(request: Request, source: Checkpoint) -> None:
    """The agent's settings replace a preset's. What the user's own config gives stays, laid over them."""
    inherited = inherited_settings(source)
    if without_module(request.env) == source.spec.env_id:
        inherited |= source.spec.model_dump(include=ABOUT_THE_ENV)
    own = {name: request.settings[name] for name in request.user_settings & inherited.keys()}
    if "." not in str(own.get("policy")):
        own.pop("policy", None)  # Canter may have put one of its own in the place of SB3's
    for name, value in own.items():
        if isinstance(inherited[name], dict) and (value is True or isinstance(value, dict)):
            own[name] = inherited[name] | ({} if value is True else value)
    request.override(str(source.path), {name: inherited[name] for name in inherited.keys() - own}, is_users=False)
    request.override(request.entry_origin, own)


def inherited_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """What the weights depend on: the network, and all that stands between it and the env."""
    spec = checkpoint.spec
    settings = spec.model_dump(include={"policy", "env_wrapper", "vec_env_wrapper", "frame_stack", "normalize"})
    settings["layer_norm"] = spec.layer_norm
    if spec.chooses_skills:
        settings |= {"skillset": spec.skillset, "commit_for": spec.commit_for}
    settings["policy_kwargs"] = spec.hyperparams.get("policy_kwargs")
    settings |= {"vae_path": str(checkpoint.path) if spec.encoder else None, "random_features": False}
    if settings["normalize"]:
        settings["normalize"]["gamma"] = None
    if "use_sde" in find_algo(spec.algo).defaults:
        settings["use_sde"] = spec.hyperparams.get("use_sde", False)
    return settings


def warm_start(model: BaseAlgorithm, spec: RunSpec, checkpoint: Checkpoint) -> list[str]:
    """Returns the names of what was carried over."""
    normalizes = [bool(each.normalize and each.normalize.norm_obs) for each in (checkpoint.spec, spec)]
    if normalizes[0] != normalizes[1]:
        raise CanterError(
            f"{checkpoint.path} was trained with normalize: {normalizes[0]}, and its weights need the same."
        )
    if len({each.encoder and each.encoder.sha256 for each in (checkpoint.spec, spec)}) > 1:
        had = "another encoder" if checkpoint.spec.encoder else "no encoder"
        raise CanterError(f"{checkpoint.path} was trained with {had}. Leave out -vae and --random-features.")
    load_learned(model, spec, checkpoint)
    with borrowing_torch(model), reading(checkpoint.path), Archive(checkpoint.path) as archive:
        carried = ["weights", *["optimiser state"] * _load_optimizers(model, archive)]
    if checkpoint.statistics and model.get_vec_normalize_env():
        carried.append("statistics")
    saved_buffer = RunFolder(checkpoint.path.parent, "").replay_buffer
    if isinstance(model, OffPolicyAlgorithm) and model.replay_buffer and saved_buffer.is_file():
        if change := _change_of_env(checkpoint.spec, spec):
            return [*carried[:-1], f"{carried[-1]} (not the replay buffer, since {change} differs)"]
        restore_replay_buffer(saved_buffer, model.replay_buffer)
        getattr(model.replay_buffer, "forget_priorities", lambda: None)()
        if spec.truncate_last_trajectory:
            end_open_episodes(model.replay_buffer)
        carried.append("replay buffer")
    return carried


def _change_of_env(before: RunSpec, now: RunSpec) -> str | None:
    """A setting that makes the earlier transitions those of another world."""

    def world(spec: RunSpec) -> dict[str, Any]:
        calls = {name: getattr(spec, name) for name in ("env_wrapper", "vec_env_wrapper")}
        wrappers = {name: [(current_name(call.path), call.kwargs) for call in each] for name, each in calls.items()}
        return {"the env": spec.env_id, "env_kwargs": spec.env_kwargs, **wrappers, "commit_for": spec.commit_for}

    return next((name for name, value in world(now).items() if value != world(before)[name]), None)


def load_learned(model: BaseAlgorithm, spec: RunSpec, checkpoint: Checkpoint) -> None:
    """The weights, SAC's entropy coefficient and the statistics."""
    assert model.env is not None
    with borrowing_torch(model), reading(checkpoint.path), Archive(checkpoint.path) as archive:
        load_weights(model.policy, checkpoint, spec)
        saved = read_tensors(archive, "pytorch_variables") if "pytorch_variables.pth" in archive.namelist() else {}
        for name, variable in variables_of(model).items():
            if saved.get(name) is not None:
                variable.data.copy_(saved[name])
        if find_algo(spec.algo).searches_weights:
            model.weights = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()  # type: ignore[attr-defined]
        if checkpoint.spec.normalize or checkpoint.statistics:  # VecNormalize may be a vec_env_wrapper
            restore_statistics(model.env, checkpoint.statistics, frozen=False)


def _load_optimizers(model: BaseAlgorithm, archive: Archive) -> bool:
    """Their moments, where they fit. Rates stay the new run's."""
    loaded = False
    for name, optimizer in optimizers_of(model).items():
        if f"{name}.pth" in archive.namelist() and _fits(saved := read_tensors(archive, name), optimizer):
            # Before torch 1.12 a step count was a plain number.
            state = {
                index: {key: torch.as_tensor(value).float() for key, value in moments.items()}
                for index, moments in saved["state"].items()
            }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            loaded = True
    return loaded


def _fits(saved: dict[str, Any], optimizer: torch.optim.Optimizer) -> bool:
    group, saved_group = optimizer.param_groups[0], saved["param_groups"][0]
    is_same_kind = saved_group.keys() <= group.keys() and saved_group["params"] == list(range(len(group["params"])))
    return is_same_kind and all(
        value is not None and torch.as_tensor(value).shape in ((), group["params"][index].shape)
        for index, moments in saved["state"].items()
        for value in moments.values()
    )

"""`-i`: a new run from a trained agent's weights, statistics and, if it saved one, replay buffer."""

import inspect
import zipfile
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from canter.agent.agent import load_weights
from canter.algos.registry import find_algo
from canter.config.spec import RunSpec
from canter.errors import CanterError
from canter.pipeline.statistics import restore_statistics
from canter.runs.checkpoint import Checkpoint, read_tensors, reading
from canter.runs.folder import RunFolder
from canter.runs.replay_buffer import restore_replay_buffer


def inherited_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """What the weights depend on: the network, and all that stands between it and the env."""
    spec = checkpoint.spec
    settings = spec.model_dump(include={"policy", "env_wrapper", "vec_env_wrapper", "frame_stack", "normalize"})
    settings["policy_kwargs"] = spec.hyperparams.get("policy_kwargs")
    if settings["normalize"]:
        settings["normalize"]["gamma"] = None
    if "use_sde" in inspect.signature(find_algo(spec.algo).stock_class).parameters:
        settings["use_sde"] = spec.hyperparams.get("use_sde", False)
    return settings


def warm_start(model: BaseAlgorithm, spec: RunSpec, checkpoint: Checkpoint) -> list[str]:
    """Returns the names of what was carried over."""
    assert model.env is not None
    normalizes = [bool(each.normalize and each.normalize.norm_obs) for each in (checkpoint.spec, spec)]
    if normalizes[0] != normalizes[1]:
        raise CanterError(
            f"{checkpoint.path} was trained with normalize: {normalizes[0]}, and its weights need the same."
        )
    # On the engine, taking the policy itself would slow the whole run down.
    with getattr(model, "borrowing_torch", torch.no_grad)():
        load_weights(model.policy, checkpoint, spec)
        with reading(checkpoint.path), zipfile.ZipFile(checkpoint.path) as archive:
            carried = ["weights", *["optimiser state"] * _load_optimizers(model, archive)]
            _load_variables(model, archive)
        if find_algo(spec.algo).searches_weights:
            model.weights = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()  # type: ignore[attr-defined]
    if checkpoint.statistics:
        with reading(checkpoint.path):
            restore_statistics(model.env, checkpoint.statistics, frozen=False)
        carried.append("statistics")
    saved_buffer = RunFolder(checkpoint.path.parent, "").replay_buffer
    if isinstance(model, OffPolicyAlgorithm) and model.replay_buffer and saved_buffer.is_file():
        restore_replay_buffer(saved_buffer, model.replay_buffer, spec.truncate_last_trajectory)
        carried.append("replay buffer")
    return carried


def _load_optimizers(model: BaseAlgorithm, archive: zipfile.ZipFile) -> bool:
    """Their moments, where they fit. Rates stay the new run's."""
    loaded = False
    for name in model._get_torch_save_params()[0]:
        optimizer = recursive_getattr(model, name)
        if isinstance(optimizer, torch.optim.Optimizer) and f"{name}.pth" in archive.namelist():
            saved = read_tensors(archive, name)
            if _fits(saved, optimizer):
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


def _load_variables(model: BaseAlgorithm, archive: zipfile.ZipFile) -> None:
    """SAC's learned entropy coefficient. A fixed one is the new run's to set."""
    saved = read_tensors(archive, "pytorch_variables") if "pytorch_variables.pth" in archive.namelist() else {}
    for name in model._get_torch_save_params()[1]:
        variable = recursive_getattr(model, name)
        if saved.get(name) is not None and variable.requires_grad:
            variable.data.copy_(saved[name])

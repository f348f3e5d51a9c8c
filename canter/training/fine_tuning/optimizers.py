"""Carries an agent's optimiser state, such as Adam's moments, into a new run."""

from operator import attrgetter
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor, nn

from canter.agent.agent import policy_of
from canter.agent.evaluation import isolated_seed
from canter.algos.weights import borrowing_torch, optimizers_of, torch_policy, variables_of
from canter.common.errors import CanterError
from canter.common.reading import Archive, reading
from canter.runs.checkpoint import Checkpoint, read_tensors
from canter.training.fine_tuning.replacing import Replacement

State = dict[int, dict[str, Any]]  # each parameter's moments, by its place in the optimiser


def load_optimizers(model: BaseAlgorithm, source: Checkpoint, replacement: Replacement) -> bool:
    """Load the optimisers' moments where they fit, but not their learning rates. Returns whether any did."""
    if not source.weights:  # an algorithm that saves itself has loaded its optimisers too
        return False
    loaded, fresh = False, replacement.names
    with borrowing_torch(model), reading(source.path), Archive(source.path) as archive:
        policy = torch_policy(model)
        names = _names_in(policy) | {each: name for name, each in variables_of(model).items()}
        is_reordered = list(source.weights) != list(policy.state_dict())
        their_policy = _policy_if_it_builds(source) if is_reordered else None
        for name, optimizer in optimizers_of(model).items():
            parameters = _parameters_of(optimizer)
            is_left_behind = replacement.has_other_layers and not all(each in names for each in parameters)
            if f"{name}.pth" not in archive.namelist() or is_left_behind:
                continue
            saved = read_tensors(archive, name)
            ours = theirs = [names.get(each, str(place)) for place, each in enumerate(parameters)]
            if is_reordered and parameters[0] in _names_in(policy):
                theirs = _order_in(their_policy, name)
            places = [place for group in saved["param_groups"] for place in group["params"]]
            is_same_kind = saved["param_groups"][0].keys() <= optimizer.param_groups[0].keys()
            if is_same_kind and places == list(range(len(theirs))):
                kept = {theirs[place]: each for place, each in saved["state"].items() if theirs[place] not in fresh}
                loaded |= _load(optimizer, {place: kept[each] for place, each in enumerate(ours) if each in kept})
    return loaded


def _load(optimizer: torch.optim.Optimizer, state: State) -> bool:
    parameters = _parameters_of(optimizer)
    if not all(
        value is not None and torch.as_tensor(value).shape in ((), parameters[place].shape)
        for place, moments in state.items()
        for value in moments.values()
    ):
        return False
    # Before torch 1.12 a step count was a plain number.
    tensors = {
        place: {key: torch.as_tensor(value).float() for key, value in moments.items()}
        for place, moments in state.items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": tensors})
    return bool(state)


def _parameters_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def _names_in(policy: nn.Module) -> dict[Tensor, str]:
    return {each: name for name, each in policy.named_parameters()}


def _policy_if_it_builds(source: Checkpoint) -> nn.Module | None:
    """One of RL Zoo's needs its env, which may not be installed."""
    try:
        with isolated_seed(0):
            return policy_of(source)
    except CanterError:
        return None


def _order_in(policy: nn.Module | None, optimizer_name: str) -> list[str]:
    """Name the parameters of one of the agent's optimisers. Its zip only numbers them."""
    try:
        optimizer = attrgetter(optimizer_name.removeprefix("policy."))(policy)
    except AttributeError:  # as for an optimiser that an algorithm of the user's keeps outside its policy
        return []
    assert policy is not None
    names = _names_in(policy)
    return [names[each] for each in _parameters_of(optimizer)]

"""`--replace-layers`: an agent's layers are kept where they fit the new run's policy, and start anew elsewhere."""

import dataclasses
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import flatdim
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor, nn

from canter.agent.agent import spaces_of
from canter.algos.weights import borrowing_torch, torch_policy, variables_of
from canter.common.errors import CanterError, SettingError
from canter.common.spaces import RawSpaces
from canter.config.spec import RunSpec
from canter.runs.checkpoint import Checkpoint
from canter.training.fine_tuning.freezing import frozen_names
from canter.training.fine_tuning.layers import (
    layers_of,
    shortest_names,
    source_of,
    tensors_of,
    trained_layers_of,
)
from canter.training.fine_tuning.misfits import (
    EXPLORES_ANEW,
    changes_the_actor,
    layout_of,
    reasons_to_replace,
    shapes_of,
)
from canter.training.learned_state import load_learned_state
from canter.vec_env.statistics import Statistics, copy_statistics

ADVICE = "To keep the layers that fit and start the others anew, add --replace-layers."


class Replacement(NamedTuple):
    names: Set[str] = frozenset()  # of the tensors that start anew
    has_other_layers: bool = False
    has_other_spaces: bool = False
    notes: Sequence[str] = ()  # for the user


def load_all(model: BaseAlgorithm, spec: RunSpec, source: Checkpoint) -> Replacement:
    """Without `--replace-layers`, every layer must fit."""
    try:
        load_learned_state(model, spec, source)
    except ValueError as error:  # a CanterError, or SB3's refusal of other spaces in a class's own `load`
        with borrowing_torch(model):
            ours, theirs = shapes_of(torch_policy(model).state_dict()), shapes_of(source.weights)
        name = next((each for each in ours | theirs if ours.get(each) != theirs.get(each)), None)
        if name and ours and theirs:
            raise CanterError(
                f"the weights in {source.path} do not fit {spec.algo_name}'s {spec.policy} on {spec.env_id}: "
                f"{name} is {theirs.get(name, 'absent')} there, and {ours.get(name, 'absent')} here. {ADVICE}"
            ) from None
        if isinstance(error, CanterError):
            raise
        raise CanterError(f"{spec.algo_name} cannot load {source.path} on {spec.env_id}: {error}") from error
    return Replacement()


def load_what_fits(model: BaseAlgorithm, spec: RunSpec, now: RawSpaces, source: Checkpoint) -> Replacement:
    """Load the layers and the statistics that fit. The rest keep the values that the new model was built with.

    :param now: The new env's spaces, before they are adapted for SB3.
    """
    assert model.env is not None
    try:
        before = spaces_of(source)
    except CanterError:  # RL Zoo's zips get them from an env, which may not be installed. Sizes alone then decide.
        before = now
    new_inputs, new_actions = (layout_of(old) != layout_of(new) for old, new in zip(before, now, strict=True))
    with borrowing_torch(model):
        policy = torch_policy(model)
        if not (source.weights and tensors_of(policy)):
            raise CanterError(f"--replace-layers needs torch weights, and {spec.algo_name} stores none. Leave it out.")
        reasons = reasons_to_replace(policy, shapes_of(source.weights), before, now)
        tensors, layers = tensors_of(policy), trained_layers_of(policy)
        if len(reasons) == len(layers):
            raise CanterError(f"no layer of {source.path} fits this run's {spec.policy}. Train a new agent.")
        fresh = {id(tensors[name]) for layer in reasons for name in layers[layer]}
        replaced = {name for name, each in tensors.items() if id(each) in fresh}
        _refuse_frozen(spec, policy, replaced)
        weights, unused = _merged_weights(policy, source, replaced), _unused_layers(policy, source)
        variables = variables_of(model) if changes_the_actor(reasons) else {}  # SAC's entropy coefficient
        initial = {name: (each, each.detach().clone()) for name, each in variables.items()}

    saved = source.statistics
    if spec.privileged_size != source.spec.privileged_size and not new_inputs:
        saved = _with_other_privileged_size(
            saved, flatdim(now.observation), source.spec.privileged_size, spec.privileged_size
        )
    statistics, misfits = _merged_statistics(copy_statistics(model.env), saved, new_inputs)
    has_other_layers = bool(replaced or unused)
    members = {} if has_other_layers else source.members  # what a class of the user's keeps beside its policy
    load_learned_state(
        model, spec, dataclasses.replace(source, weights=weights, statistics=statistics, members=members)
    )
    for name, (variable, value) in initial.items():
        variable.data.copy_(value)
        reasons[name] = EXPLORES_ANEW
    notes = [f"Kept {len(layers) - len(reasons.keys() & layers)} of {len(layers)} layers."]
    notes += [f"Replaced {layer}: {reason}" for layer, reason in reasons.items()]
    notes += [f"Replaced the normalisation statistics of {name}" for name in misfits]
    if unused:
        notes.append(f"Left out, since this run's policy lacks them: {', '.join(unused)}")
    if source.members and not members:
        notes.append(f"Whatever else {source.spec.algo_name} keeps beside its policy starts anew.")
    return Replacement(replaced | initial.keys(), has_other_layers, new_inputs or new_actions, notes)


def _merged_weights(policy: nn.Module, source: Checkpoint, replaced: set[str]) -> dict[str, Tensor]:
    """A target network whose source has a new layer becomes a copy of that source, as at the start of any run."""
    tensors, theirs = tensors_of(policy), shapes_of(source.weights)
    changed = {name.partition(".")[0] for name in replaced}
    values: dict[int, Tensor] = {}  # by the tensor, so that a shared one gets one value
    for name, tensor in sorted(tensors.items(), key=lambda item: bool(source_of(item[0], policy))):
        origin = source_of(name, policy)
        if origin in tensors and (origin.partition(".")[0] in changed or theirs.get(name) != tensor.shape):
            value = values[id(tensors[origin])]
        elif name in replaced or theirs.get(name) != tensor.shape:
            value = tensor.detach().clone()
        else:
            value = source.weights[name]
        values.setdefault(id(tensor), value)
    return policy.state_dict() | {name: values[id(tensor)] for name, tensor in tensors.items()}


def _unused_layers(policy: nn.Module, source: Checkpoint) -> list[str]:
    """Return the agent's layers that have no counterpart, each under its first name."""
    known, unused = tensors_of(policy).keys() | layers_of(policy).keys(), dict[int, str]()
    for name in shapes_of(source.weights):
        layer = name.rpartition(".")[0] or name
        if not (name in known or layer in known or source_of(name, policy)):
            unused.setdefault(source.weights[name].data_ptr(), layer)
    return list(dict.fromkeys(unused.values()))


def _merged_statistics(fresh: Statistics, saved: Statistics, new_inputs: bool) -> tuple[Statistics, list[str]]:
    """Return the statistics to start with, and the names of those that start anew, such as `observation/KEY`."""

    def fits(group: str) -> bool:
        ours, theirs = fresh[f"{group}/mean"], saved.get(f"{group}/mean")
        is_same_size = theirs is not None and (theirs.shape or (1,)) == (ours.shape or (1,))
        return is_same_size and not (group == "observation" and new_inputs)

    misfits = [group for group in dict.fromkeys(name.rpartition("/")[0] for name in fresh) if not fits(group)]
    return dict(saved) | {name: value for name, value in fresh.items() if name.rpartition("/")[0] in misfits}, misfits


def _with_other_privileged_size(saved: Statistics, seen: int, before: int, now: int) -> Statistics:
    """The actor's statistics stay, though what the critics see after each frame's `seen` entries changes."""
    changed = dict(saved)
    for name, initial in (("observation/mean", 0), ("observation/var", 1)):
        if name in saved:
            frames = saved[name].reshape(-1, seen + before)[:, :seen]
            changed[name] = np.pad(frames, [(0, 0), (0, now)], constant_values=initial).ravel()
    return changed


def _refuse_frozen(spec: RunSpec, policy: nn.Module, replaced: set[str]) -> None:
    frozen = frozen_names(spec, policy)
    if random := [name for name in frozen if name in replaced]:
        kept = shortest_names([name for name in frozen if name not in replaced], policy)
        raise SettingError(
            "freeze",
            f"freeze: {', '.join(shortest_names(random, policy))} must be replaced, and would then stay untrained. "
            + (f"Freeze only what is kept: {','.join(kept)}" if kept else "Leave freeze out, or name layers that fit."),
        )

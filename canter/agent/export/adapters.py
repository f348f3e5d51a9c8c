"""Torch versions of the adapters between an env's spaces and those that SB3 sees."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor

from canter.agent.export.step import Act, Step
from canter.agent.export.tensors import clip, flatten
from canter.agent.preprocessor import Preprocessor
from canter.algos.spaces.actions import STRETCH, ActionAdapter, BoxActions, ChoiceActions
from canter.algos.spaces.observations import ObservationAdapter
from canter.common.spaces import DISCRETE_SPACES, Leaf, nest


def adapt(preprocessor: Preprocessor, observation: Any, step: Step, act: Act) -> Any:
    """The stage between the run's last wrapper and the vector layers."""
    by_path = {part.leaf.path: part.leaf.of(observation) for part in preprocessor.observations.parts}
    action = act(observation_to_policy(preprocessor.observations, by_path))
    return nest(preprocessor.actions.raw, action_to_env(preprocessor.actions, action))


def observation_to_policy(adapter: ObservationAdapter, by_path: dict[Any, Tensor]) -> Tensor | dict[Any, Tensor]:
    """Adapt an observation, given as one batch per leaf, keyed by the leaf's path."""
    batches, columns = {}, []
    for part in adapter.parts:
        batch, is_choice = by_path[part.leaf.path], isinstance(part.space, DISCRETE_SPACES)
        if part.is_changed:
            batch = batch.long() % torch.tensor(part.leaf.counts) if is_choice else batch.float()
        batches[part.key] = batch = batch.reshape(-1, *part.space.shape)
        if adapter.joins:
            rows = flatten(part.space, batch)
            columns.append(rows / 255 if is_image_space(part.space) else rows)
    if adapter.joins:
        joined = torch.cat(columns, 1)
        return torch.nn.functional.pad(joined, (0, adapter.privileged_size)) if adapter.privileged_size else joined
    return batches if adapter.parts[0].leaf.path else batches[adapter.parts[0].key]


def masks_to_policy(adapter: ActionAdapter, masks: Tensor) -> Tensor:
    assert isinstance(adapter, ChoiceActions)
    return masks[:, torch.tensor(adapter.mask_order)]


def action_to_env(adapter: ActionAdapter, actions: Tensor) -> list[Tensor]:
    """Convert a batch of the policy's actions to one batch per leaf, as float32 or int64."""
    rows = actions.reshape(-1, int(np.prod(adapter.space.shape)))
    if isinstance(adapter, ChoiceActions):
        starts = torch.tensor(adapter.starts)
        rows = starts + (rows.long() - starts) % torch.tensor(adapter.counts)
    elif not isinstance(adapter, BoxActions):
        rows = adapter.rows_to_env(rows)
    elif adapter.is_stretched.any():
        unit = rows.clamp(-1, 1)
        stretched = torch.tensor(adapter.origin).float() + unit / (1 - STRETCH * unit.abs())
        rows = torch.where(torch.tensor(adapter.is_stretched), stretched, rows)
    pieces = rows.split([leaf.size for leaf in adapter.leaves], 1)
    return [nearest(leaf, piece) for leaf, piece in zip(adapter.leaves, pieces, strict=True)]


def nearest(leaf: Leaf, rows: Tensor) -> Tensor:
    if rows.is_floating_point():
        rows = clip(rows, *(bound.ravel() for bound in leaf.bounds))
        rows = rows.round().long() if leaf.is_integer_valued else rows
    return rows.reshape(rows.shape[0], *leaf.space.shape)

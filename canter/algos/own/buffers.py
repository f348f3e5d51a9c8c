"""The state that the user's own replay buffer keeps besides its arrays and numbers, such as a list or a sum tree."""

import io
import weakref
from collections.abc import Collection
from typing import Any, TypeGuard

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer

from canter.algos.alterations import is_from_a_library
from canter.algos.own import attributes

MEMBER = "canter/buffer_attributes.pth"  # of a resume checkpoint
# What SB3's buffers have, besides their columns and numbers.
STOCK_PARTS = {"observation_space", "action_space", "obs_shape", "device", "env", "infos", "goal_selection_strategy"}

# By class, since a model that loads itself gets a new buffer.
_AS_BUILT: "weakref.WeakKeyDictionary[type, attributes.Layout]" = weakref.WeakKeyDictionary()


def is_own_buffer(buffer: object) -> TypeGuard[ReplayBuffer]:
    return isinstance(buffer, ReplayBuffer) and not is_from_a_library(type(buffer))


def note_buffer_layout(buffer: ReplayBuffer) -> None:
    """Call this while the buffer is empty."""
    _AS_BUILT[type(buffer)] = attributes.layout_of(buffer, _stored_elsewhere(buffer))


def buffer_attributes(buffer: ReplayBuffer) -> bytes:
    as_built = _AS_BUILT.get(type(buffer), attributes.Layout({}, {}))  # a callback may have put in another
    state, needs_pickle = attributes.capture(buffer, as_built, _stored_elsewhere(buffer))
    torch.save({} if needs_pickle else {"state": state}, file := io.BytesIO())
    return file.getvalue()


def restore_buffer_attributes(buffer: ReplayBuffer, saved: dict[str, Any]) -> bool:
    """Put back what `buffer_attributes` stored. Returns False, and changes nothing, if that could not be all of it."""
    if "state" in saved:
        attributes.restore(buffer, saved["state"], _stored_elsewhere(buffer))
    return "state" in saved


def has_own_state(buffer: ReplayBuffer, columns: Collection[str]) -> bool:
    """Whether the user's own buffer has containers, objects or arrays besides these columns."""
    added = (value for name, value in vars(buffer).items() if name not in {*STOCK_PARTS, *columns})
    return is_own_buffer(buffer) and not all(value is None or np.isscalar(value) for value in added)


def _stored_elsewhere(buffer: ReplayBuffer) -> set[str]:
    def is_column(value: object) -> bool:
        parts = list(value.values()) if isinstance(value, dict) else [value]
        return bool(parts) and all(isinstance(part, np.ndarray) and part.dtype != object for part in parts)

    return STOCK_PARTS | {name for name, value in vars(buffer).items() if is_column(value)}

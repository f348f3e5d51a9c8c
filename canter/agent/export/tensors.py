"""Helpers for observations and actions as batches of tensors, nested as their spaces are. Floats are float32."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from canter.common.errors import CanterError
from canter.common.spaces import describe


def graph_dtype(dtype: Any) -> Any:
    return np.float32 if np.issubdtype(dtype, np.floating) else dtype


def cast(value: Tensor, dtype: Any) -> Tensor:
    return value.to(torch.from_numpy(np.zeros(0, graph_dtype(dtype))).dtype)


def constant(value: Any) -> Tensor:
    return torch.tensor(np.array(value, np.float64)).float()


def rows(value: Tensor) -> Tensor:
    return value.reshape(value.shape[0], -1)


def clip(value: Tensor, low: Any, high: Any) -> Tensor:
    return value.float().maximum(constant(low)).minimum(constant(high))


def choose(condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """Select as `torch.where` does, with one condition for each row of the batch."""
    condition = condition.reshape(-1, *[1] * (if_false.dim() - 1))
    wide = torch.float32 if if_false.is_floating_point() else torch.int64  # onnxruntime's Where lacks small types
    return torch.where(condition, if_true.to(wide), if_false.to(wide)).to(if_false.dtype)


def map_leaves(function: Callable[..., Tensor], value: Any, *others: Any, name: str) -> Any:
    """Call `function(name, leaf, *other_leaves)` on each leaf of `value`, with the leaf's keys added to `name`."""
    if isinstance(value, dict | tuple):
        mapped = {
            key: map_leaves(function, value[key], *(other[key] for other in others), name=f"{name}_{key}")
            for key in (value if isinstance(value, dict) else range(len(value)))
        }
        return mapped if isinstance(value, dict) else tuple(mapped.values())
    return None if value is None else function(name, value, *others)


def flatten(space: spaces.Space[Any], value: Any) -> Tensor:
    """Flatten as `gymnasium.spaces.flatten` does, but always to float32."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return torch.cat([flatten(part, value[key]) for key, part in parts], 1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        choices = np.concatenate([start + np.arange(n) for start, n in zip(np.ravel(space.start), counts, strict=True)])
        entries = torch.tensor(np.repeat(np.arange(len(counts)), counts))
        return (rows(value).long().index_select(1, entries) == torch.tensor(choices.astype(np.int64))).float()
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return rows(value).float()
    raise CanterError(f"an ONNX graph cannot flatten {describe(space)}.")

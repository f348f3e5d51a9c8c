"""Helpers for observations, which are an array or a dict of arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from canter.engine.layers import Array


def each_array(function: Callable[..., Any], observation: Any, *others: Any) -> Any:
    """Do as `jax.tree.map` does, in less time."""
    if isinstance(observation, dict):
        return {key: function(part, *(other[key] for other in others)) for key, part in observation.items()}
    return function(observation, *others)


def narrowed(array: Array) -> Array:
    """Keep an array's dtype, unless it has 64 bits. JAX lacks those, and would wrap large integers around."""
    return array.astype(np.float32) if array.dtype.itemsize == 8 else array

"""Tells whether actions of unstated units can only be in the env's own.

RLlib stores a Gaussian's samples around [-1, 1] without clipping them, so a value beyond 1 proves nothing.
"""

import numpy as np
from gymnasium import spaces

from canter.common.spaces import Leaf
from canter.datasets.columns import Columns

FAR_FROM_NORMALIZED = 5.0


def is_scaled(leaf: Leaf) -> bool:
    """Whether its normalised values differ from its own."""
    if not (isinstance(leaf.space, spaces.Box) and leaf.space.is_bounded()):
        return False
    low, high = leaf.bounds
    return bool(np.any(low != 0) if leaf.is_whole else np.any((low != -1) | (high != 1)))


def prove_env_units(leaves: list[Leaf], columns: Columns) -> bool:
    return any(_proves(leaf, column) for leaf, column in zip(leaves, columns, strict=True) if is_scaled(leaf))


def _proves(leaf: Leaf, column: np.ndarray) -> bool:
    low, high = leaf.bounds
    if leaf.is_whole:  # normalised ones count from 0
        return bool(((column < 0) | (column > high - low)).any())
    was_clipped = ((column == low) | (column == high)) & ~np.isin(column, (-1, 0, 1))
    return bool(was_clipped.any() or np.median(np.abs(column)) > FAR_FROM_NORMALIZED)

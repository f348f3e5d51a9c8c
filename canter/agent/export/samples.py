"""Draws random observations to check an ONNX file on."""

import numpy as np
from gymnasium import spaces

from canter.agent.agent import spaces_of
from canter.agent.export.tensors import graph_dtype
from canter.common.spaces import Leaf, is_nested, leaves_of
from canter.runs.checkpoint import Checkpoint

WIDEST = 1e6  # an env may write "unbounded" as the largest number of its type


class Sampler:
    """Draws values for one leaf of the bare env's observation space."""

    def __init__(self, leaf: Leaf, checkpoint: Checkpoint) -> None:
        self._leaf, self._bounds = leaf, leaf.bounds
        low, high = self._bounds
        is_bounded = (low > -WIDEST) & (high < WIDEST)
        low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
        # Means and deviations. Far from the statistics, clipping would hide every mistake.
        self._normals = [((low + high) / 2, (high - low) / 2), *_statistics(leaf, checkpoint)]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        space, (low, high) = self._leaf.space, self._bounds
        if not isinstance(space, spaces.Box):
            return np.asarray(rng.integers(low, high, space.shape, endpoint=True), space.dtype)
        mean, deviation = self._normals[rng.integers(len(self._normals))]
        # All entries share an offset, or every image would average to the same gray.
        scores = 0.5 * rng.normal() + rng.choice([0.1, 0.5, 1, 3]) * rng.standard_normal(space.shape, np.float32)
        value = np.clip(mean + deviation * scores, low, high)
        value = np.asarray(np.round(value) if self._leaf.is_whole else value, space.dtype)
        return value.astype(graph_dtype(space.dtype))


def _statistics(leaf: Leaf, checkpoint: Checkpoint) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return VecNormalize's mean and deviation for the leaf, if any. Wrappers append, and the newest frame is last."""
    space = spaces_of(checkpoint).observation
    key = f"observation/{leaf.name}" if is_nested(space) else "observation"
    frames = [each.space.shape for each in leaves_of(space) if each.path == leaf.path]
    if f"{key}/mean" not in checkpoint.statistics or not (frames and frames[0] and leaf.space.shape):
        return []
    mean, variance = (
        checkpoint.statistics[f"{key}/{field}"][..., -frames[0][-1] :][..., : leaf.space.shape[-1]]
        for field in ("mean", "var")
    )
    return [(mean, np.sqrt(variance))] if mean.shape == leaf.space.shape else []

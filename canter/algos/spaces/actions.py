"""Converts the actions that SB3's policies give into members of the env's action space, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

from canter.algos.build.fit import squashes_actions
from canter.algos.policies import joint
from canter.algos.registry import find_algo
from canter.common.errors import CanterError
from canter.common.finite import check_finite
from canter.common.spaces import (
    cast_to_space,
    describe,
    flat_kind,
    is_nested,
    join_columns,
    leaves_of,
    nest,
    split_columns,
)
from canter.config.spec import RunSpec

# Where a bound is missing, a squashed action a stands for a / (1 - STRETCH * |a|), which is at most REACH.
REACH = 1000
STRETCH = 1 - 1 / REACH
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class ActionAdapter:
    """Converts between the policy's action space, `space`, and the env's, `raw`."""

    space: Any
    takes_batches = False  # whether `to_env` also converts the actions of many envs at once

    def __init__(self, raw: spaces.Space[Any]) -> None:
        self.raw, self.leaves = raw, leaves_of(raw)

    def to_env(self, action: Any) -> Any:
        raise NotImplementedError

    def batch_to_policy(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Turn a batch for each leaf of the env's space into the policy's flat rows."""
        raise NotImplementedError

    def rows_to_env(self, rows: Tensor) -> Tensor:
        """Return the leaves side by side, in the env's units. ONNX export calls this for adapters that it lacks."""
        raise NotImplementedError

    def to_policy(self, action: Any) -> np.ndarray:
        """Return the policy's action that stands for one of the env's."""
        row = self.batch_to_policy([np.asarray(leaf.of(action))[None] for leaf in self.leaves])
        return row.astype(self.space.dtype).reshape(self.space.shape)


class BoxActions(ActionAdapter):
    """A Box of real numbers with finite bounds. The env gets them rounded where they must be whole, and clipped."""

    def __init__(self, raw: spaces.Space[Any], squashes: bool, keeps_shape: bool) -> None:
        super().__init__(raw)
        low, high = (join_columns(leaf.bounds[side][None] for leaf in self.leaves)[0] for side in (0, 1))
        lacks_low, lacks_high = (join_columns(leaf.is_open[side][None] for leaf in self.leaves)[0] for side in (0, 1))
        self.is_stretched = (lacks_low | lacks_high) & squashes
        self.origin = np.where(lacks_low, np.where(lacks_high, 0, high), low) * self.is_stretched
        # SB3 divides by the width to squash, so a fixed entry needs one too.
        is_fixed = (low == high) & squashes
        low = np.where(self.is_stretched, -1.0 * lacks_low, np.where(is_fixed, -1, low))
        high = np.where(self.is_stretched, 1.0 * lacks_high, np.where(is_fixed, 1, high))
        shape = raw.shape if keeps_shape and raw.shape else (len(low),)
        bounds = np.clip([low, high], -LARGEST_FLOAT32, LARGEST_FLOAT32).reshape(2, *shape)
        is_wide = any(leaf.space.dtype == np.float64 for leaf in self.leaves)
        dtype = np.float64 if is_wide or (bounds.astype(np.float32) != bounds).any() else np.float32
        self.space = spaces.Box(bounds[0].astype(dtype), bounds[1].astype(dtype), dtype=dtype)
        # The usual case, which is met at every step of training.
        self._plain = raw if raw.shape == shape and raw.dtype == dtype and not self.is_stretched.any() else None
        self.takes_batches = isinstance(self._plain, spaces.Box)

    def to_env(self, action: Any) -> Any:
        if isinstance(plain := self._plain, spaces.Box):
            return np.minimum(np.maximum(action, plain.low), plain.high).astype(plain.dtype, copy=False)
        check_finite("action", action)  # rounding would hide it
        row = np.asarray(action, float).ravel()
        unit = row.clip(-1, 1)
        row = np.where(self.is_stretched, self.origin + unit / (1 - STRETCH * np.abs(unit)), row)
        columns = split_columns(self.leaves, row[None])
        return nest(self.raw, (leaf.nearest(column[0]) for leaf, column in zip(self.leaves, columns, strict=True)))

    def batch_to_policy(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        rows = join_columns(columns).astype(float)
        away = rows - self.origin
        rows = np.where(self.is_stretched, away / (1 + STRETCH * np.abs(away)), rows)
        return np.asarray(rows.clip(self.space.low.ravel(), self.space.high.ravel()))


class JointActions(BoxActions):
    """JointPolicy's actions: a Box that holds discrete choices too."""

    def __init__(self, raw: spaces.Space[Any]) -> None:
        super().__init__(raw, squashes=False, keeps_shape=False)
        self.space = joint.FlatActions(raw)


class ChoiceActions(ActionAdapter):
    """Flat choices that count from 0."""

    def __init__(self, raw: spaces.Space[Any]) -> None:
        super().__init__(raw)
        self.counts = join_columns(leaf.counts[None] for leaf in self.leaves)[0]
        self.starts = join_columns(leaf.starts[None] for leaf in self.leaves)[0]
        if (kind := flat_kind(raw)) is spaces.Discrete:
            self.space = spaces.Discrete(int(self.counts[0]))
        elif kind is spaces.MultiBinary:
            self.space = spaces.MultiBinary(len(self.counts))
        else:
            self.space = spaces.MultiDiscrete(self.counts)
        # SB3 gives bits as real numbers.
        self.changes_nothing = kind is not spaces.MultiBinary and not is_nested(raw) and raw == self.space
        self.takes_batches = self.changes_nothing
        # For each of the policy's logits, its place in the env's masks, which go from the lowest value up.
        firsts = np.cumsum(self.counts) - self.counts
        entries = zip(firsts, self.counts, self.starts, strict=True)
        self.mask_order = np.concatenate([first + (np.arange(n) - start) % n for first, n, start in entries])

    def to_env(self, action: Any) -> Any:
        if self.changes_nothing:
            return action
        pairs = zip(self.leaves, split_columns(self.leaves, np.reshape(action, (1, -1))), strict=True)
        return nest(self.raw, (cast_to_space(leaf, leaf.choice_at(column[0])) for leaf, column in pairs))

    def batch_to_policy(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return join_columns(leaf.index_of(column) for leaf, column in zip(self.leaves, columns, strict=True))

    def masks_to_policy(self, masks: Any) -> np.ndarray:
        if type(masks) is np.ndarray and masks.shape == self.mask_order.shape:  # the usual case, at every step
            return masks[self.mask_order].astype(bool, copy=False)
        return flat_masks(masks, self.raw, len(self.mask_order))[self.mask_order]


def action_adapter(spec: RunSpec, raw: spaces.Space[Any]) -> ActionAdapter:
    algo = find_algo(spec.algo)
    if algo.action_adapter:
        return algo.action_adapter(raw)
    if spec.policy == joint.NAME:
        return JointActions(raw)
    if flat_kind(raw) is spaces.Box:
        # SB3's recurrent policies give flat actions, whatever their space.
        return BoxActions(raw, squashes_actions(spec), keeps_shape=not algo.recurrent)
    choices = ChoiceActions(raw)
    if algo.recurrent and algo.masked and isinstance(choices.space, spaces.MultiBinary):
        choices.space = spaces.MultiDiscrete(choices.counts)  # a mask needs a logit for each value of a bit
    elif algo.recurrent and isinstance(choices.space, spaces.MultiBinary):
        # Their buffer keeps the dtype, and torch's Bernoulli needs floats.
        choices.space.dtype = np.dtype(np.float32)  # type: ignore[assignment]
    return choices


def flat_masks(masks: Any, space: spaces.Space[Any], count: int) -> np.ndarray:
    """Flatten masks, given as one array or as the tuples and dicts of them that Gymnasium's `sample` takes."""
    flat = np.array(_entries(masks), bool) if isinstance(masks, dict | tuple | list) else np.ravel(masks).astype(bool)
    if len(flat) != count:
        raise CanterError(f"the action masks have {len(flat)} entries, and {describe(space)} has {count} to allow.")
    return flat


def _entries(masks: Any) -> list[Any]:
    if isinstance(masks, dict):
        masks = [masks[key] for key in sorted(masks, key=lambda key: (isinstance(key, str), key))]
    if isinstance(masks, tuple | list):
        return [entry for part in masks for entry in _entries(part)]
    return list(np.ravel(masks))

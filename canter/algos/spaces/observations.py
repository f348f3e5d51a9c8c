"""Converts the env's observations into ones that SB3 can read. Most need no change."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from canter.algos.build.fit import has_stock_extractor
from canter.algos.registry import find_algo
from canter.common.errors import CanterError
from canter.common.module_names import module_name
from canter.common.spaces import DISCRETE_SPACES, Leaf, describe, is_nested, leaves_of
from canter.config.spec import RunSpec


class Part(NamedTuple):
    """One leaf of the observation, as the policy gets it."""

    key: Any  # in the policy's Dict
    leaf: Leaf
    space: Any

    @property
    def is_changed(self) -> bool:
        return self.space is not self.leaf.space

    def to_policy(self, values: Any) -> Any:
        """Convert one value, or a batch."""
        if not self.is_changed:
            return values
        array = np.asarray(values)
        batch = array.shape[: array.ndim - len(self.leaf.space.shape)]
        array = self.leaf.index_of(array) if isinstance(self.space, DISCRETE_SPACES) else array
        return array.astype(self.space.dtype).reshape((*batch, *self.space.shape))

    def to_env(self, batch: np.ndarray) -> np.ndarray:
        if not self.is_changed:
            return batch
        batch = np.reshape(batch, (-1, *self.leaf.space.shape))
        batch = self.leaf.choice_at(batch) if isinstance(self.space, DISCRETE_SPACES) else batch
        return batch.astype(self.leaf.space.dtype)


class ObservationAdapter:
    """The policy gets one array, or a Dict of one level with a key for each leaf.

    For an asymmetric critic, the array ends in zeros, which only training fills in.
    """

    def __init__(self, spec: RunSpec, raw: spaces.Space[Any]) -> None:
        leaves, is_stock = leaves_of(raw), has_stock_extractor(spec)
        # The order of the keys is the order of the policy's inputs.
        if isinstance(raw, spaces.Dict) and not any(map(is_nested, raw.values())):
            named = [(key, Leaf((key,), space)) for key, space in raw.items()]
        else:
            named = sorted(((leaf.name, leaf) for leaf in leaves), key=lambda pair: pair[0])
        # A user's own network finds the keys as the env has them.
        self.parts = [
            Part(module_name(key) if is_stock else key, leaf, _readable(leaf))
            for key, leaf in named
            if leaf.size or not is_stock
        ]
        by_key = [(part.key, part.space) for part in self.parts]
        if len(dict(by_key)) < len(by_key):
            raise CanterError(f"two parts of {describe(raw)} have the same path. Rename one of their keys.")
        self.privileged_size = spec.privileged_size
        self.joins = bool(self.privileged_size) or (is_stock and _needs_one_vector(spec, raw))
        self._is_dict = is_nested(raw) and not self.joins
        space = spaces.Dict(by_key) if is_nested(raw) else self.parts[0].space
        if self.joins:
            space = spaces.Box(-np.inf, np.inf, (spaces.flatdim(space) + self.privileged_size,), np.float32)
        self.space: spaces.Space[Any] = copy.deepcopy(space)  # VecNormalize edits a Dict in place
        self.changes_values = self.joins or any(part.is_changed for part in self.parts)
        paths = [(part.key,) if self._is_dict else () for part in self.parts]
        is_same_layout = type(raw) is type(space) and paths == [leaf.path for _, leaf in named]
        self.changes_nothing = is_same_layout and not self.changes_values

    def to_policy(self, observation: Any) -> Any:
        if self.changes_nothing:
            return observation
        values = [part.to_policy(part.leaf.of(observation)) for part in self.parts]
        return self._join([np.asarray(value)[None] for value in values])[0] if self.joins else self._collect(values)

    def batch_to_policy(self, columns: dict[Any, np.ndarray]) -> Any:
        """`columns` holds a batch for each leaf, by the leaf's path."""
        batches = [part.to_policy(columns[part.leaf.path]) for part in self.parts]
        return self._join(batches) if self.joins else self._collect(batches)

    def _collect(self, values: Sequence[Any]) -> Any:
        return {part.key: value for part, value in zip(self.parts, values, strict=True)} if self._is_dict else values[0]

    def _join(self, batches: Sequence[np.ndarray]) -> np.ndarray:
        """Join the leaves as SB3 prepares them: choices as one-hot vectors, and images from 0 to 1."""
        columns = []
        for part, batch in zip(self.parts, batches, strict=True):
            rows = batch.reshape(len(batch), part.leaf.size)
            if isinstance(part.space, DISCRETE_SPACES):
                columns += [rows[:, [index]] == np.arange(n) for index, n in enumerate(part.leaf.counts.ravel())]
            else:
                columns.append(rows / 255 if is_image_space(part.space) else rows)
        if self.privileged_size:
            columns.append(np.zeros((len(batches[0]), self.privileged_size)))
        return np.concatenate(columns, axis=1, dtype=np.float32)


def _needs_one_vector(spec: RunSpec, raw: spaces.Space[Any]) -> bool:
    algo = find_algo(spec.algo)
    if is_nested(raw):
        return not algo.policy_for("MultiInput")
    if algo.recurrent and isinstance(raw, spaces.MultiDiscrete):
        return True  # SB3 would give the LSTM its size as a NumPy number, which torch refuses
    # SB3 stacks and normalises only a Box. Off-policy, it cannot even scale the rewards beside a Discrete.
    is_scaled = spec.normalize and (spec.normalize.norm_obs or (algo.off_policy and isinstance(raw, spaces.Discrete)))
    return not isinstance(raw, spaces.Box) and bool(spec.frame_stack or is_scaled)


def _readable(leaf: Leaf) -> spaces.Space[Any]:
    """Return the leaf's own space if SB3 reads that correctly, and else one that it does."""
    space = leaf.space
    if isinstance(space, DISCRETE_SPACES):
        is_flat = isinstance(space, spaces.Discrete) or len(space.shape or ()) == 1
        if is_flat and space.dtype == np.int64 and not np.any(space.start):
            return space
        return (
            spaces.Discrete(int(space.n))
            if isinstance(space, spaces.Discrete)
            else spaces.MultiDiscrete(leaf.counts.ravel())
        )
    if isinstance(space, spaces.Box) and (not space.shape or space.dtype == np.float16):
        # Variances overflow in float16.
        dtype = np.result_type(space.dtype, np.float32)
        low, high = (np.atleast_1d(bound).astype(dtype) for bound in (space.low, space.high))
        return spaces.Box(low, high, dtype=dtype.type)
    return spaces.MultiBinary(1) if not space.shape else space

"""Works on Dict and Tuple spaces of any depth through their leaves, the spaces inside them that do not nest."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeGuard

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Key = Any  # a key of a Dict, or an index into a Tuple
LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
DISCRETE_SPACES = (spaces.Discrete, spaces.MultiDiscrete)
UNBOUNDED = 1e30  # an env may write "unbounded" as the largest float32
LARGEST_INTEGER = 2.0**62  # floats up to this can be rounded and cast to int64


class Leaf(NamedTuple):
    path: tuple[Key, ...]  # the keys that lead to the leaf, or () if the whole space is one leaf
    space: Any

    @property
    def name(self) -> str:
        """The path joined with slashes, since torch refuses dots in the name of a module."""
        return "/".join(map(str, self.path))

    @property
    def size(self) -> int:
        return math.prod(self.space.shape)

    @property
    def is_integer_valued(self) -> bool:
        return not np.issubdtype(self.space.dtype, np.floating)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest value of each entry."""
        space = self.space
        if isinstance(space, spaces.Box):
            return space.low.astype(float), space.high.astype(float)
        if isinstance(space, spaces.MultiBinary):
            return np.zeros(space.shape), np.ones(space.shape)
        return self.starts.astype(float), np.asarray(self.starts + self.counts - 1, float)

    @property
    def is_open(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether each entry lacks a lower bound, and an upper one. For integers, that is the dtype's own limit."""
        dtype, (low, high) = self.space.dtype, self.bounds
        edge = np.iinfo(dtype).max if dtype.kind in "iu" and dtype.itemsize >= 4 else UNBOUNDED
        return np.asarray(low <= -edge), np.asarray(high >= edge)

    @property
    def counts(self) -> np.ndarray:
        """The number of values that each entry of a Discrete, MultiDiscrete or MultiBinary space can take."""
        if isinstance(self.space, spaces.MultiBinary):
            return np.full(self.space.shape, 2)
        return np.asarray(self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec, np.int64)

    @property
    def starts(self) -> np.ndarray:
        return np.broadcast_to(getattr(self.space, "start", 0), self.space.shape).astype(np.int64)

    def index_of(self, choices: Any) -> np.ndarray:
        """Map discrete values to SB3's indices from 0 by their remainder, so a valid index maps to itself.

        Subtracting `start` would shift the meaning of a model that SB3 trained on the bare space.
        """
        return np.asarray(np.asarray(choices).astype(np.int64) % self.counts)

    def choice_at(self, indices: Any) -> np.ndarray:
        return np.asarray(self.starts + (np.asarray(indices).astype(np.int64) - self.starts) % self.counts)

    def nearest(self, value: Any) -> Any:
        """Return the member of the space that is closest to `value`."""
        space = self.space
        if not self.is_integer_valued:
            largest = np.finfo(space.dtype).max
            return np.asarray(np.clip(value, -largest, largest).clip(space.low, space.high), space.dtype)
        member = cast_to_space(self, np.clip(np.round(value), *self.bounds).clip(-LARGEST_INTEGER, LARGEST_INTEGER))
        # Clip again in the space's dtype, since a float cannot hold every large integer.
        return np.asarray(member.clip(space.low, space.high)) if isinstance(space, spaces.Box) else member

    def of(self, value: Any) -> Any:
        """Pick this leaf's part out of a nested observation or action."""
        for key in self.path:
            value = value[key]
        return value


def is_nested(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def flat_kind(space: spaces.Space[Any]) -> type[spaces.Space[Any]] | None:
    """Return the class of space that can hold all the leaves side by side, or None if they are too mixed."""
    parts = [leaf.space for leaf in leaves_of(space)]
    if len(parts) == 1 and isinstance(parts[0], spaces.Discrete):
        return spaces.Discrete
    for kind in (spaces.Box, spaces.MultiBinary):
        if all(isinstance(part, kind) for part in parts):
            return kind
    are_discrete = all(isinstance(part, (*DISCRETE_SPACES, spaces.MultiBinary)) for part in parts)
    return spaces.MultiDiscrete if are_discrete else None


def parts_of(space: Any) -> list[tuple[Key, Any]]:
    """Return the keys and subspaces of a Tuple or a Dict. A Dict's are sorted, as in RLlib's flat rows."""
    if isinstance(space, spaces.Tuple):
        return list(enumerate(space))
    return sorted(space.items(), key=lambda item: (isinstance(item[0], str), item[0]))


def leaves_of(space: spaces.Space[Any], path: tuple[Key, ...] = ()) -> list[Leaf]:
    if not is_nested(space):
        return [Leaf(path, space)]
    return [leaf for key, part in parts_of(space) for leaf in leaves_of(part, (*path, key))]


def nest(space: spaces.Space[Any], values: Iterable[Any]) -> Any:
    """Arrange one value per leaf, in the order of `leaves_of`, into the space's own structure."""

    def build(part: spaces.Space[Any], remaining: Iterator[Any]) -> Any:
        if not is_nested(part):
            return next(remaining)
        built = {key: build(inner, remaining) for key, inner in parts_of(part)}
        return {key: built[key] for key in part} if isinstance(part, spaces.Dict) else tuple(built.values())

    return build(space, iter(values))


def join_columns(batches: Iterable[np.ndarray]) -> np.ndarray:
    """Join one batch per leaf into a batch of flat rows. Discrete values are not one-hot encoded."""
    return np.concatenate([batch.reshape(len(batch), math.prod(batch.shape[1:])) for batch in batches], axis=1)


def split_columns(leaves: list[Leaf], rows: np.ndarray) -> list[np.ndarray]:
    pieces = np.split(rows, np.cumsum([leaf.size for leaf in leaves[:-1]], dtype=int), axis=1)
    return [piece.reshape((len(rows), *leaf.space.shape)) for leaf, piece in zip(leaves, pieces, strict=True)]


def cast_to_space(leaf: Leaf, value: Any) -> Any:
    """Cast `value` to the type and shape that samples of the leaf's space have."""
    array = np.asarray(value).astype(leaf.space.dtype).reshape(leaf.space.shape)
    return int(array) if isinstance(leaf.space, spaces.Discrete) else array


def describe(space: spaces.Space[Any]) -> str:
    return " ".join(str(space).split())


class RawSpaces(NamedTuple):
    """An env's spaces after its `env_wrapper`s, before they are adapted for SB3, stacked or normalised."""

    observation: spaces.Space[Any]
    action: spaces.Space[Any]

    @classmethod
    def of(cls, env: gym.Env[Any, Any]) -> "RawSpaces":
        return cls(env.observation_space, env.action_space)


def space_mismatch(trained: RawSpaces, env: gym.Env[Any, Any]) -> str | None:
    """Describe how the env's spaces differ in shape from those of training, or return None if they do not."""
    for before, now in zip(trained, RawSpaces.of(env), strict=True):
        if _shape(before) != _shape(now):
            return f"training had {_shape(before)} where the env has {_shape(now)}"
    return None


def _shape(space: gym.Space[Any]) -> object:
    if isinstance(space, gym.spaces.Dict):
        return {key: _shape(part) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return [_shape(part) for part in space]
    if isinstance(space, DISCRETE_SPACES):  # whatever its dtype
        leaf = Leaf((), space)
        return f"{type(space).__name__}({leaf.counts.tolist()}, start={leaf.starts.tolist()})"
    return space.shape if isinstance(space, gym.spaces.Box) else space


def is_goal_env(env: gym.Env[Any, Any]) -> bool:
    keys = env.observation_space.keys() if isinstance(env.observation_space, spaces.Dict) else ()
    return "achieved_goal" in keys and "desired_goal" in keys and env.has_wrapper_attr("compute_reward")


def is_float_vector(space: object) -> TypeGuard[spaces.Box]:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f"

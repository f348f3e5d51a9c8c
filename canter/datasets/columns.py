"""Turns a column of observations or actions into one checked array for each leaf of its space."""

import contextlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.common.spaces import DISCRETE_SPACES, Leaf, describe, is_nested, leaves_of, parts_of, split_columns

# nested: the space's structure, with a batch at each leaf. flat: rows of numbers. by_step: a list of whole values.
Layout = Literal["nested", "flat", "by_step"]
Columns = list[np.ndarray]
FAR_FROM_NORMALIZED = 5.0
ACTION_SLACK = 1e-5  # for rounding, as a share of a Box's width
OBSERVATION_SLACK = 0.1  # many envs step a little over their own bounds


class MisfitError(CanterError):
    """The data is valid, but does not fit the env's spaces."""


def numeric_array(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`value` as a finite array of `shape`, whose first axis is the steps. `name` is for error messages."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise CanterError(f"the rows of {name} differ in length") from None
    if array.dtype.kind not in "biuf":
        missing = [step for step, row in enumerate(array) if None in np.ravel(row).tolist()] if array.ndim else []
        problem = f"lacks a value at step {missing[0]}" if missing else "holds something other than numbers"
        raise CanterError(f"{name} {problem}")
    if array.shape[:1] != shape[:1]:
        raise CanterError(f"{name} has {len(array) if array.ndim else 'no'} rows, and there are {shape[0]} steps")
    # A single number is written both with and without brackets.
    if array.shape != shape and {array.shape[1:], shape[1:]} != {(), (1,)}:
        raise MisfitError(f"each row of {name} has the shape {array.shape[1:]}, and the env's has {shape[1:]}")
    if array.dtype.kind == "f" and not (is_finite := np.abs(array) <= np.finfo(np.float32).max).all():
        raise CanterError(f"{name} holds {array[~is_finite][0]} at step {np.argwhere(~is_finite)[0][0]}")
    return array.reshape(shape)


def in_each_layout(name: str, value: Any, space: spaces.Space[Any], steps: int) -> dict[Layout, Columns]:
    """Read a column in each layout that its shape allows. JSON has no tuples, so there may be several."""
    leaves = leaves_of(space)

    def checked(batches: list[Any]) -> Columns:
        pairs = zip(leaves, batches, strict=True)
        return [numeric_array(_title(name, leaf), batch, (steps, *leaf.space.shape)) for leaf, batch in pairs]

    readings: dict[Layout, Callable[[], Columns]] = {"nested": lambda: checked(_at_leaves(name, value, space))}
    if is_nested(space) and not isinstance(value, dict):
        width = sum(leaf.size for leaf in leaves)
        readings["flat"] = lambda: split_columns(leaves, numeric_array(name, value, (steps, width)))
        readings["by_step"] = lambda: checked(_by_step(name, value, space))
    found, errors = {}, {}
    for layout, read in readings.items():
        try:
            found[layout] = read()
        except CanterError as error:
            errors[layout] = error
    if not found:
        looks_flat = isinstance(value, list | np.ndarray) and len(value) == steps and not isinstance(value[0], dict)
        raise errors["flat" if looks_flat and "flat" in errors else "nested"]
    return found


def preprocessed(name: str, value: Any, space: spaces.Space[Any], steps: int) -> Columns | None:
    """Undo RLlib's preprocessing, which flattens observations and one-hot encodes choices. None if it fails."""
    leaves = leaves_of(space)
    counts = [np.ravel(leaf.counts) if isinstance(leaf.space, DISCRETE_SPACES) else None for leaf in leaves]
    widths = [leaf.size if count is None else count.sum() for leaf, count in zip(leaves, counts, strict=True)]
    with contextlib.suppress(CanterError):
        rows = numeric_array(name, value, (steps, sum(widths)))
        pieces, columns = np.split(rows, np.cumsum(widths[:-1], dtype=int), 1), []
        for leaf, count, piece in zip(leaves, counts, pieces, strict=True):
            if count is not None:
                one_hots = np.split(piece, np.cumsum(count[:-1]), axis=1)
                if not all((np.count_nonzero(each, 1) == 1).all() and (each.max(1) == 1).all() for each in one_hots):
                    return None
                piece = np.stack([each.argmax(axis=1) for each in one_hots], axis=1) + leaf.bounds[0].ravel()
            columns.append(piece.reshape(steps, *leaf.space.shape))
        return columns
    return None


def check_observations(name: str, columns: Columns, space: spaces.Space[Any], is_from_this_env: bool) -> Columns:
    """Refuse observations that are far out of bounds, unless this very env returned them."""
    slack = np.inf if is_from_this_env else OBSERVATION_SLACK
    return [_within(name, leaf, column, slack) for leaf, column in zip(leaves_of(space), columns, strict=True)]


def check_actions(columns: Columns, space: spaces.Space[Any], are_normalized: bool) -> Columns:
    """Return the actions in the env's units, and refuse any that are out of bounds."""
    checked = []
    for leaf, column in zip(leaves_of(space), columns, strict=True):
        low, high = leaf.bounds
        if are_normalized and isinstance(leaf.space, spaces.Box) and leaf.space.is_bounded():
            # As RLlib does: it stores a Gaussian's samples unclipped, and counts whole numbers from 0.
            column = low + (column if leaf.is_integer_valued else (column.clip(-1, 1) + 1) / 2 * (high - low))
        hint = (
            ""
            if are_normalized or leaf.is_integer_valued
            else ". If they are scaled to [-1, 1], add --actions-normalized"
        )
        checked.append(_within("actions", leaf, column, ACTION_SLACK, hint))
    return checked


def count_clipped(leaves: list[Leaf], columns: Columns) -> tuple[int, int]:
    """Of normalised actions' numbers, return how many lie outside [-1, 1], and how many there are."""
    pairs = zip(leaves, columns, strict=True)
    scaled = [column for leaf, column in pairs if is_scaled(leaf) and not leaf.is_integer_valued]
    return sum(int((abs(column) > 1).sum()) for column in scaled), sum(column.size for column in scaled)


def is_scaled(leaf: Leaf) -> bool:
    """Whether normalising would change this leaf's actions."""
    if not (isinstance(leaf.space, spaces.Box) and leaf.space.is_bounded()):
        return False
    low, high = leaf.bounds
    return bool(np.any(low != 0) if leaf.is_integer_valued else np.any((low != -1) | (high != 1)))


def prove_env_units(leaves: list[Leaf], columns: Columns) -> bool:
    """Whether these actions cannot be normalised ones. RLlib does not clip those, so exceeding 1 proves nothing."""
    return any(_proves(leaf, column) for leaf, column in zip(leaves, columns, strict=True) if is_scaled(leaf))


def _proves(leaf: Leaf, column: np.ndarray) -> bool:
    low, high = leaf.bounds
    if leaf.is_integer_valued:  # normalised integers count from 0
        return bool(((column < 0) | (column > high - low)).any())
    was_clipped = ((column == low) | (column == high)) & ~np.isin(column, (-1, 0, 1))
    return bool(was_clipped.any() or np.median(np.abs(column)) > FAR_FROM_NORMALIZED)


def _within(name: str, leaf: Leaf, column: np.ndarray, slack: float, hint: str = "") -> np.ndarray:
    low, high = leaf.bounds
    if leaf.is_integer_valued and (np.isfinite(slack) or not isinstance(leaf.space, spaces.Box)):
        fits = (low <= column) & (column <= high) & (column % 1 == 0 if column.dtype.kind == "f" else True)
    else:
        margin = slack * np.where(np.isfinite(high - low) & (high > low), high - low, 1)
        fits = (low - margin <= column) & (column <= high + margin)
    if not fits.all():
        found = f"{column[~fits][0]:g} at step {np.argwhere(~fits)[0][0]}"
        space = describe(leaf.space)
        raise MisfitError(f"{_title(name, leaf)} holds {found}, which is outside the env's {space}{hint}")
    return column.astype(leaf.space.dtype, copy=False)


def _at_leaves(name: str, value: Any, space: spaces.Space[Any]) -> list[Any]:
    if not is_nested(space):
        if isinstance(value, dict):
            raise MisfitError(f"{name} has the keys {list(value)}, and the env's space is {describe(space)}")
        return [value]
    parts = parts_of(space)
    if isinstance(space, spaces.Dict):
        by_text = {str(key): part for key, part in value.items()} if isinstance(value, dict) else {}
        if by_text.keys() != {str(key) for key in space}:
            raise MisfitError(f"{name} has the keys {list(by_text)}, and the env's space has {list(space)}")
        value = [by_text[str(key)] for key, _ in parts]
    if not isinstance(value, list | tuple) or len(value) != len(parts):
        raise MisfitError(f"{name} lacks the {len(parts)} parts of the env's Tuple")
    pairs = zip(parts, value, strict=True)
    return [leaf for (key, part), inner in pairs for leaf in _at_leaves(f"{name}/{key}", inner, part)]


def _by_step(name: str, value: Any, space: spaces.Space[Any]) -> list[Any]:
    if not (isinstance(value, list) and value):
        raise CanterError(f"{name} is not a list of steps")
    return list(zip(*(_at_leaves(name, step, space) for step in value), strict=True))


def _title(name: str, leaf: Leaf) -> str:
    return f"{name}/{leaf.name}" if leaf.path else name

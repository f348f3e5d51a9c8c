"""Checks the observations that an agent is given, splits a batch of them, and joins the actions."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from canter.common.errors import CanterError
from canter.common.spaces import is_nested, leaves_of, nest
from canter.vec_env.outermost import observation_mismatch


def split_batch(observation: Any, space: gym.Space[Any]) -> list[Any] | None:
    """Return each env's observation, or None if this is a single one. In a batch, each leaf has a first axis more."""
    leaves = leaves_of(space)
    try:
        columns = [np.asarray(leaf.of(observation)) for leaf in leaves]
    except (IndexError, KeyError, TypeError, ValueError):
        return None  # `act` will say what is wrong with it
    pairs = list(zip(leaves, columns, strict=True))
    if not all(column.ndim == len(leaf.space.shape) + 1 for leaf, column in pairs):
        return None
    for leaf, column in pairs:
        if column.shape != (len(columns[0]), *leaf.space.shape) or not len(column):
            raise CanterError(
                f"predict() takes one raw observation of shape {leaf.space.shape}, or a batch of them, "
                f"not {column.shape}. The agent stacks frames and normalises by itself."
            )
    return [nest(space, (column[row] for column in columns)) for row in range(len(columns[0]))]


def join_actions(actions: Sequence[Any], space: gym.Space[Any]) -> np.ndarray:
    """Return an array with a row for each env. A row of a Dict or Tuple space is that env's dict or tuple."""
    if not is_nested(space):
        return np.stack(actions).astype(space.dtype)
    return np.fromiter(actions, object)


def stack_inputs(rows: Sequence[Any]) -> Any:
    """Join the policy's inputs, each of which is a batch of one."""
    if isinstance(rows[0], dict):
        return {key: np.concatenate([row[key] for row in rows]) for key in rows[0]}
    return np.concatenate(rows)


def check_observation(observation: Any, space: gym.Space[Any], method: str = "act") -> None:
    """Refuse what is not one observation of the space. `method` names the caller in the message."""
    is_with_info = isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict)
    if is_with_info and not (isinstance(space, gym.spaces.Tuple) and isinstance(space[-1], gym.spaces.Dict)):
        raise CanterError(f"{method}() takes the observation alone: write `observation, info = env.reset()`.")
    if isinstance(space, gym.spaces.Dict):
        if not isinstance(observation, dict) or not observation.keys() >= space.keys():
            raise CanterError(f"{method}() takes a dict with the keys {list(space)}.")
        for key, part in space.items():
            check_observation(observation[key], part, method)
    elif isinstance(space, gym.spaces.Tuple):
        if not isinstance(observation, tuple | list | np.ndarray) or len(observation) != len(space):
            raise CanterError(f"{method}() takes a tuple of {len(space)} parts.")
        for value, part in zip(observation, space, strict=True):
            check_observation(value, part, method)
    elif np.shape(observation) != space.shape:
        raise CanterError(f"{method}() takes one raw observation of shape {space.shape}, not {np.shape(observation)}.")
    elif problem := observation_mismatch(observation, space):
        raise CanterError(f"the observation that {method}() was given {problem}.")

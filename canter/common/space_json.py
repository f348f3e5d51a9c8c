"""Converts Gymnasium spaces to and from JSON, since SB3 stores them only as pickles."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError

MAX_VALUES = 50_000_000


def space_to_json(space: spaces.Space[Any]) -> dict[str, Any]:
    match space:
        case spaces.Box():
            bounds = {"low": _bound(space.low), "high": _bound(space.high)}
            return {"type": "Box", **bounds, "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)} | _unusual_dtype(space)
        case spaces.MultiDiscrete():
            values = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", **values} | _unusual_dtype(space)
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Dict():
            # Pairs, since the order of the keys is the order of the policy's inputs.
            return {"type": "Dict", "spaces": [[key, space_to_json(part)] for key, part in space.items()]}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [space_to_json(part) for part in space]}
    raise CanterError(f"Stable-Baselines3 cannot learn with a {type(space).__name__} space: {space}.")


def space_from_json(data: dict[str, Any]) -> spaces.Space[Any]:
    dtype = {"dtype": data["dtype"]} if "dtype" in data else {}
    match data["type"]:
        case "Box":
            if math.prod(data["shape"]) > MAX_VALUES:
                raise ValueError(f"a space of shape {data['shape']} is over the limit of {MAX_VALUES:,} values")
            low, high = (np.full(data["shape"], data[bound], data["dtype"]) for bound in ("low", "high"))
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], **dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"], **dtype)
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Dict":
            return spaces.Dict([(_key(key), space_from_json(part)) for key, part in data["spaces"]])
        case "Tuple":
            return spaces.Tuple(map(space_from_json, data["spaces"]))
    raise ValueError(f"unknown space type {data['type']!r}")


def _key(stored: Any) -> Any:
    """Restore a Dict's key, which JSON turned into a list if it was a tuple."""
    return tuple(map(_key, stored)) if isinstance(stored, list) else stored


def _unusual_dtype(space: spaces.Space[Any]) -> dict[str, str]:
    return {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}


def _bound(values: np.ndarray) -> Any:
    """Return one number if all entries are equal, as they are in an image, and otherwise nested lists."""
    if not values.size:
        return 0
    distinct = np.unique(values)
    return distinct.item() if len(distinct) == 1 else values.tolist()

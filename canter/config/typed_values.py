"""Converts arguments to JSON data and back. A type that JSON lacks gets a tag, as in {"$tuple": [2, 0]}."""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.common.space_json import space_from_json, space_to_json
from canter.common.text import Name
from canter.config.credentials import SECRET, reveal
from canter.config.names import find_named, name_of, stored_name
from canter.config.objects import is_local
from canter.config.sb3_objects import Sb3Call, as_sb3_call
from canter.config.yaml_tags import PythonObject

MAX_DEPTH = 32  # levels of lists and mappings
TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
MAX_ARRAY_BYTES = 2**23  # since every checkpoint holds it as text
EXACT = "$exact"  # tags an argument that `classes.fit_to_parameter` must not convert
NAME = "$name"  # tags the name of a class, a function, an enum member, a torch dtype or a local object
SB3 = "$sb3"  # tags one of SB3's schedule or noise objects, as {class: arguments}
SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Dict, spaces.Tuple)


class Scientific(float):
    """A whole number written like 1e5, which may be meant as an integer."""


def tag_of(data: object) -> str | None:
    """Return the tag of tagged data, such as "$tuple", or None."""
    key = next(iter(data)) if type(data) is dict and len(data) == 1 else None
    return key if key in _READERS else None


def to_data(value: Any, keeps_tags: bool = True, depth: int = 0, holds_objects: bool = False) -> Any:
    """Convert a value to JSON data. A function becomes its name, which for a lambda only this process knows.

    :param keeps_tags: Whether a dict that looks like tagged data is taken as converted.
    :param holds_objects: Whether any other object gets such a name too, or is refused.
    """

    def each(items: Any) -> list[Any]:
        return [to_data(item, keeps_tags, depth + 1, holds_objects) for item in items]

    kind = type(value)
    if depth > MAX_DEPTH:
        raise CanterError(TOO_DEEP)
    if value is None or kind in (bool, int, str) or (keeps_tags and tag_of(value)):
        return value
    if kind in (float, Scientific):
        return {"$float": "nan"} if math.isnan(value) else float(value)  # a bare NaN would make specs unequal
    if kind is list:
        return each(value)
    if kind is tuple:
        return {"$tuple": each(value)}
    if kind in (set, frozenset):
        return {f"${kind.__name__}": sorted(each(value), key=repr)}
    if kind is dict and all(type(key) is str for key in value) and not tag_of(value):
        return dict(zip(value, each(value.values()), strict=True))
    if kind in (dict, OrderedDict):
        pairs = zip(each(value), each(value.values()), strict=True)
        return {"$dict" if kind is dict else "$ordered_dict": list(map(list, pairs))}
    if (kind is np.ndarray or isinstance(value, np.generic)) and _is_plain_dtype(value.dtype):
        if value.nbytes > MAX_ARRAY_BYTES:
            raise CanterError(f"an array may have {MAX_ARRAY_BYTES:,} bytes, not {value.nbytes:,}. Pass a file's path")
        shape = {"shape": list(value.shape)} if kind is np.ndarray else {}
        return {"$numpy": {"dtype": str(value.dtype), **shape, "values": each(np.ravel(value).tolist())}}
    if kind is type(Path()):
        return {"$path": value.as_posix()}
    if isinstance(value, np.dtype) and _is_plain_dtype(value):
        return {"$dtype": str(value)}
    if kind is bytes:
        return {"$bytes": value.hex()}
    if kind is complex:
        return {"$complex": [value.real, value.imag]}
    if kind is range:
        return {"$range": [value.start, value.stop, value.step]}
    if kind is Name:
        return {NAME: str(value)}
    if call := as_sb3_call(value):
        return {SB3: {call.name: dict(zip(call.arguments, each(call.arguments.values()), strict=True))}}
    if kind in SPACES and _is_stored_whole(value):
        return {"$space": space_to_json(value)}
    if callable(value) or name_of(value) or (holds_objects and kind is not PythonObject):
        return {NAME: stored_name(value)}
    raise CanterError(
        f"a run cannot store {' '.join(repr(value).split())[:200]}. Use numbers, text, paths, NumPy arrays, spaces, "
        "functions, classes and enums, and lists, tuples, sets and dicts of those."
    )


def from_data(data: Any, secrets: Mapping[str, Any] | None = None, keep: Collection[str] = ()) -> Any:
    """Convert JSON data back into new objects. Anything that is not JSON data is returned unchanged.

    :param secrets: The spec's secrets, which replace their markers.
    :param keep: Tags to leave unconverted, for data that is to be written. Functions and objects are then left too.
    """

    def read(part: Any) -> Any:
        if type(part) is list:
            return list(map(read, part))
        if type(part) is not dict or (tag := tag_of(part)) in keep:
            return part
        if tag is None:
            return {key: read(value) for key, value in part.items()}
        if keep and tag == "$dict" and tag_of({str(key): None for key, _ in part[tag]}):
            return part  # or it would be taken for a tag
        if keep and (tag in (SB3, "$space") or (tag == NAME and not _names_a_class(part[tag]))):
            return part
        try:
            return read(reveal(part[tag], secrets or {})) if tag == SECRET else _READERS[tag](read(part[tag]))
        except CanterError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise CanterError(f"cannot read the {tag} {str(part[tag])[:200]}: {error}.") from None

    return read(data)


def _is_plain_dtype(dtype: np.dtype[Any]) -> bool:
    """Whether `tolist()` gives every value of this dtype exactly, as a number or a string."""
    return dtype.kind in "biufcUS" and dtype.char not in "gG"


def _names_a_class(name: str) -> bool:
    return not is_local(name) and name_of(find_named(name)) is not None


def _is_stored_whole(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space.spaces
        return all(type(part) in SPACES and _is_stored_whole(part) for part in parts)
    return True


def _sb3_object(call: dict[str, Any]) -> Any:
    ((name, arguments),) = call.items()
    return Sb3Call.of(name, **arguments).make()


def _array(fields: dict[str, Any]) -> Any:
    dtype, values = np.dtype(str(fields["dtype"])), fields["values"]
    if not _is_plain_dtype(dtype) or dtype.itemsize * len(values) > MAX_ARRAY_BYTES:
        raise ValueError("it is too large, or holds neither numbers nor text")
    array = np.array(values, dtype)
    return array.reshape(fields["shape"]) if "shape" in fields else array[0]


_READERS: dict[str, Callable[[Any], Any]] = {
    "$tuple": tuple,
    "$set": set,
    "$frozenset": frozenset,
    "$dict": dict,
    "$ordered_dict": OrderedDict,
    "$float": float,
    "$complex": lambda parts: complex(*parts),
    "$range": lambda numbers: range(*numbers),
    "$bytes": bytes.fromhex,
    "$path": Path,
    "$numpy": _array,
    "$dtype": lambda name: np.dtype(str(name)),
    "$space": space_from_json,
    NAME: find_named,
    SB3: _sb3_object,
    EXACT: lambda value: value,
    SECRET: lambda marker: marker,
}

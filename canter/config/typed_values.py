"""Converts arguments to JSON data and back. A type that JSON lacks gets a tag, as in {"$tuple": [2, 0]}."""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from canter.common.errors import CanterError
from canter.common.text import Name
from canter.config.credentials import SECRET, reveal
from canter.config.names import find_named, name_of

MAX_DEPTH = 32  # levels of lists and mappings
TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
MAX_ARRAY_BYTES = 2**23  # since every checkpoint holds it as text
EXACT = "$exact"  # tags an argument that `classes.fit_to_parameter` must not convert
NAME = "$name"  # tags the name of a class, an enum member or a torch dtype


class Scientific(float):
    """A whole number written like 1e5, which may be meant as an integer."""


def tag_of(data: object) -> str | None:
    """Return the tag of tagged data, such as "$tuple", or None."""
    key = next(iter(data)) if type(data) is dict and len(data) == 1 else None
    return key if key in _READERS else None


def to_data(value: Any, keeps_tags: bool = True, depth: int = 0) -> Any:
    """Convert a value to JSON data. With `keeps_tags`, a dict that looks like tagged data is taken as converted."""

    def each(items: Any) -> list[Any]:
        return [to_data(item, keeps_tags, depth + 1) for item in items]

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
    if (name := name_of(value)) and "<" not in name and find_named(name) is value:
        return {NAME: name}
    raise CanterError(
        f"a run cannot store {' '.join(repr(value).split())[:200]}. Use numbers, text, paths, NumPy arrays, "
        "top-level classes and enums, and lists, tuples, sets and dicts of those."
    )


def from_data(data: Any, secrets: Mapping[str, Any] | None = None, keep: Collection[str] = ()) -> Any:
    """Convert JSON data back into new objects. Anything that is not JSON data is returned unchanged.

    :param secrets: The spec's secrets, which replace their markers.
    :param keep: Tags to leave unconverted.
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
    NAME: find_named,
    EXACT: lambda value: value,
    SECRET: lambda marker: marker,
}

"""Reads the data in a pickle without running it. Nothing that it names is imported or called, not even NumPy."""

import io
import itertools
import pickle
from typing import Any, ClassVar

import numpy as np

from canter.common.text import Name

# An array is one value. Like YAML aliases, a pickle's references can make a few bytes stand for billions.
MAX_VALUES = 500_000


class Inert(dict[Any, Any]):
    """A placeholder for an object in a pickle. It holds the name of the class or function, its arguments and state."""

    name: ClassVar[str]
    args: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *args: Any, **kwargs: Any) -> "Inert":
        record = super().__new__(cls)
        record.args = args
        return record

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> "Inert":
        return type(self)(*args)

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def append(self, item: Any) -> None:
        self[len(self)] = item


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        return type("Inert", (Inert,), {"name": f"{module}.{name}"})


def read_inert(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


def values_of(whole: Any) -> Any:
    """Convert `read_inert`'s result to arrays, numbers, dicts, and names of classes. Other objects stay `Inert`."""
    count = itertools.count()

    def value(item: Any) -> Any:
        if next(count) > MAX_VALUES:
            raise ValueError(f"it holds more than the limit of {MAX_VALUES:,} values")
        if isinstance(item, type) and issubclass(item, Inert):
            return Name(item.name)
        if isinstance(item, Inert) and item.name.startswith("numpy."):
            return _numpy_value(item)
        if type(item) is dict or (isinstance(item, Inert) and item.name == "collections.OrderedDict"):
            return {key: value(part) for key, part in item.items()}
        return type(item)(map(value, item)) if isinstance(item, list | tuple) else item

    return value(whole)


def is_inert_anywhere(value: object) -> bool:
    """Whether `values_of` left something that only running the pickle could build."""
    if isinstance(value, dict):
        return isinstance(value, Inert) or any(map(is_inert_anywhere, value.values()))
    return isinstance(value, list | tuple) and any(map(is_inert_anywhere, value))


def _numpy_value(record: Inert) -> Any:
    """Rebuild an array or a scalar from any of the three forms in which NumPy pickles them."""
    match record.name.rpartition(".")[2], record.args, record.state:
        case "_reconstruct", _, (_, shape, dtype, is_fortran, bytes() as data):
            order = "F" if is_fortran else "C"
        case "_frombuffer", (data, dtype, shape, order, *_), _:
            pass
        case "scalar", (dtype, bytes() as data), _:
            shape, order = (), "C"
        case _:
            return record
    # frombuffer refuses a dtype that holds objects.
    array = np.frombuffer(data, np.dtype(str(dtype.args[0])).newbyteorder(dtype.state[1]))
    return array.reshape(shape, order=order).copy()[()]  # type: ignore[call-overload]

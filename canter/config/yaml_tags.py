"""Reads the Python tags in RL Zoo's saved config.yml and args.yml. Nothing that they name is imported or called."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from canter.common.text import Name


@dataclass(frozen=True, repr=False)
class PythonObject:
    """A placeholder for an object that RL Zoo dumped, and that only running its code could rebuild."""

    name: str

    def __repr__(self) -> str:
        return f"a dumped {self.name}"


def python_value(loader: yaml.SafeLoader, tag: str, node: Any) -> Any:
    kind, _, name = tag.partition(":")
    if kind == "tuple":
        return tuple(loader.construct_sequence(node, deep=True))
    if kind == "name":
        return Name(name)
    if kind == "complex":
        return complex(node.value)
    if kind != "object/apply":
        return PythonObject(name or kind)
    is_short = isinstance(node, yaml.SequenceNode)
    call = {"args": loader.construct_sequence(node, deep=True)} if is_short else loader.construct_mapping(node, True)
    match name.partition(".")[0], name.rpartition(".")[2], call.get("args"), call.get("state"):
        case "collections", "OrderedDict", list() as args, _:
            return OrderedDict(*args)
        case "pathlib", "PosixPath" | "WindowsPath", list() as parts, _:
            return Path(*parts)
        case "builtins", "range" | "frozenset" as maker, list() as args, _ if range not in map(type, args):
            return range(*args) if maker == "range" else frozenset(*args)
        case "numpy", "dtype", [str() as code, *_], (_, str() as order, *_):
            return np.dtype(code).newbyteorder(order)  # type: ignore[arg-type]
        # frombuffer refuses a dtype that holds objects.
        case "numpy", "scalar", [np.dtype() as dtype, bytes() as data], _:
            return np.frombuffer(data, dtype)[0]
        case "numpy", "_reconstruct", _, (_, shape, np.dtype() as dtype, is_fortran, bytes() as data):
            return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C").copy()
    return PythonObject(name)

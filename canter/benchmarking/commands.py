"""Writes down a suite's file or a call in Python, without its secrets, so that a reader can repeat it."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml

from canter.config.credentials import SECRET, hide_secrets
from canter.config.typed_values import tag_of, to_data

TUPLE = "$python_tuple"


class _Bare(str):
    __repr__ = str.__str__


def as_yaml(content: Any) -> str:
    data = without_markers(hide_secrets(to_data(content, True), "", {}))
    return yaml.safe_dump(data, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)


def as_call(function: str, arguments: Mapping[str, Any]) -> str:
    """A class or a function shows by its name, and any other object as its class, since its repr may hold a secret."""
    shown = without_markers(hide_secrets(_as_data(arguments), "", {}))
    return f"{function}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def _as_data(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | range):
        return np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else _name_of(key): _as_data(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        items = list(map(_as_data, value))
        return {TUPLE: items} if isinstance(value, tuple) else items
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, bool | int | float | str | None) else _name_of(value)


def _name_of(value: Any) -> str:
    return _Bare(repr(value) if isinstance(value, int) else getattr(value, "__name__", f"<{type(value).__name__}>"))


def without_markers(data: Any) -> Any:
    """Put the text that stands for each secret in place of its marker."""
    if tag_of(data) == SECRET:
        return data[SECRET]["shown"]
    if isinstance(data, dict):
        parts = {key: without_markers(part) for key, part in data.items()}
        return tuple(parts[TUPLE]) if list(parts) == [TUPLE] else parts
    return list(map(without_markers, data)) if isinstance(data, list) else data

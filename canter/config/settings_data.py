"""Converts settings to the data that a spec stores. Arguments that go on to other code keep their types."""

import inspect
import os
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from canter.common.errors import CanterError
from canter.common.text import Name
from canter.config.names import resolve_alias
from canter.config.typed_values import EXACT, NAME, Scientific, tag_of, to_data
from canter.config.values import as_list, as_number

ENV_ARGUMENTS = ("env_kwargs", "eval_env_kwargs")
CLASS_CALL_SETTINGS = ("env_wrapper", "vec_env_wrapper", "callback")  # the settings that hold a list of ClassCall
# SB3's arguments that are stored without tags, so that a benchmark or a study finds its runs however they are spelt.
KNOWN_TYPES = ("net_arch", "activation_fn", "features_extractor_class", "optimizer_class", "optimizer_kwargs.betas")
KEYWORD_MAPPINGS = ("", "optimizer_kwargs", "features_extractor_kwargs")


class Exact(dict[str, Any]):
    """Settings from Python or a flag, where every type can be written. Values of `kinds` are tagged `$exact`."""

    kinds: ClassVar[tuple[type, ...]] = (list, str, float)


class FromYaml(Exact):
    """Settings from YAML, where a list may mean a tuple and text a number, but 2.0 is still not an integer."""

    kinds = (float,)


def setting_to_data(name: str, value: Any, exact: tuple[type, ...] = ()) -> Any:
    """Convert the value of the setting `name`, which may be dotted.

    :param exact: The types to tag `$exact`: `Exact.kinds` or `FromYaml.kinds`, by where the value came from.
    """
    head, _, rest = name.partition(".")
    if head in ENV_ARGUMENTS and rest:
        return _argument(value, exact, is_nested="." in rest)
    if head in ENV_ARGUMENTS and isinstance(value, Mapping):
        return _arguments(value, exact)
    if head in CLASS_CALL_SETTINGS and not rest and value is not None:
        return [_call(item, exact) for item in as_list(value)]
    if head.endswith("_kwargs") and head != "monitor_kwargs":
        return _model_argument(rest, value)
    return plain_data(value)


def plain_data(value: Any) -> Any:
    """Convert a value without tags, for Canter's own settings, which pydantic checks. A class becomes its path."""
    if value is None or type(value) in (bool, int, float, str) or tag_of(value):
        return value
    if isinstance(value, Name | Scientific):
        return str(value) if isinstance(value, str) else float(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if isinstance(value, Mapping):
        return {_key(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, type) and value.__qualname__ == value.__name__:
        return f"{value.__module__}.{value.__name__}"
    raise CanterError(f"a run cannot store {value!r}. Use numbers, text, lists, mappings and top-level classes.")


def _key(key: Any) -> str:
    if not isinstance(name := plain_data(key), str):
        raise CanterError(f"the key {key!r} should be a name")
    return name


def _argument(value: Any, exact: tuple[type, ...], is_nested: bool = False) -> Any:
    data = to_data(value, keeps_tags=exact != Exact.kinds)  # in Python, a dict is only ever a dict
    is_whole_float = type(data) is float and data.is_integer()
    might_be_fitted = isinstance(data, list) or as_number(data) is not data or is_whole_float
    return {EXACT: data} if type(value) in exact and might_be_fitted and not is_nested else data


def _arguments(values: Mapping[Any, Any], exact: tuple[type, ...]) -> dict[str, Any]:
    return {_key(name): _argument(value, exact) for name, value in values.items()}


def _call(item: Any, exact: tuple[type, ...]) -> Any:
    """Convert a wrapper or a callback: a path, {path: arguments}, or a stored ClassCall."""
    if not isinstance(item, Mapping):
        return _path(item)
    return {
        _path(key): _arguments(part, exact) if isinstance(part, Mapping) else plain_data(part)
        for key, part in item.items()
    }


def _path(value: Any) -> Any:
    is_top_level_function = inspect.isfunction(value) and value.__qualname__.isidentifier()
    return f"{value.__module__}.{value.__name__}" if is_top_level_function else plain_data(value)


def _model_argument(name: str, value: Any) -> Any:
    """Convert a part of `policy_kwargs` or `replay_buffer_kwargs`. `name` is its dotted name within them."""
    if name in KNOWN_TYPES:
        return plain_data(value)
    if isinstance(value, Mapping) and not tag_of(value) and name in KEYWORD_MAPPINGS:
        return {_key(key): _model_argument(f"{name}.{key}".lstrip("."), part) for key, part in value.items()}
    return _with_layers_as_text(to_data(value))


def _with_layers_as_text(data: Any) -> Any:
    """Store torch's layer classes as plain dotted paths, which building the model resolves."""
    if tag_of(data) == NAME and resolve_alias(path := data[NAME].replace(":", ".")).startswith("torch.nn."):
        return path
    if isinstance(data, dict) and not tag_of(data):
        return {key: _with_layers_as_text(part) for key, part in data.items()}
    return list(map(_with_layers_as_text, data)) if isinstance(data, list) else data

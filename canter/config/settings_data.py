"""Settings as the data that a spec stores. The arguments that Canter hands on to other code keep their types."""

import inspect
import os
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from canter.common.errors import CanterError
from canter.common.text import Name
from canter.config.names import current_name
from canter.config.typed_values import EXACT, NAME, Scientific, tag_of, to_data
from canter.config.values import as_number

ENV_ARGUMENTS = ("env_kwargs", "eval_env_kwargs")
CALLS = ("env_wrapper", "vec_env_wrapper", "callback")
# SB3's own, whose one type Canter knows. However they are spelt, a benchmark or a study then finds its runs.
KNOWN_TYPES = ("net_arch", "activation_fn", "features_extractor_class", "optimizer_class", "optimizer_kwargs.betas")
KEYWORD_MAPPINGS = ("", "optimizer_kwargs", "features_extractor_kwargs")


class Exact(dict[str, Any]):
    """Settings from Python or a flag, which can spell every type. So none is fitted to its parameter."""

    kinds: ClassVar[tuple[type, ...]] = (list, str, float)


class FromYaml(Exact):
    """There a list may stand for a tuple and text for a number, but 2.0 is still no integer."""

    kinds = (float,)


def setting_to_data(name: str, value: Any, exact: tuple[type, ...] = ()) -> Any:
    """`name` may be dotted. `exact` is the `kinds` of the mapping that it came in."""
    head, _, rest = name.partition(".")
    if head in ENV_ARGUMENTS and rest:
        return _argument(value, () if "." in rest else exact, list not in exact)
    if head in ENV_ARGUMENTS and isinstance(value, Mapping):
        return _arguments(value, exact)
    if head in CALLS and not rest and value is not None:
        return [_call(item, exact) for item in (value if isinstance(value, list | tuple) else [value])]
    if head.endswith("_kwargs") and head != "monitor_kwargs":
        return _model_argument(rest, value)
    return plain_data(value)


def plain_data(value: Any) -> Any:
    """For Canter's own settings, which have a type of their own to be checked against. A class becomes its path."""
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


def _argument(value: Any, exact: tuple[type, ...], keeps_tags: bool) -> Any:
    data = to_data(value, keeps_tags)
    is_whole_float = type(data) is float and data.is_integer()
    might_be_fitted = isinstance(data, list) or as_number(data) is not data or is_whole_float
    return {EXACT: data} if type(value) in exact and might_be_fitted else data


def _arguments(values: Mapping[Any, Any], exact: tuple[type, ...]) -> dict[str, Any]:
    return {_key(name): _argument(value, exact, list not in exact) for name, value in values.items()}


def _call(item: Any, exact: tuple[type, ...]) -> Any:
    """A path, {path: arguments}, or a stored ClassCall."""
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
    """Of `policy_kwargs` or a buffer's, by its dotted name within those."""
    if name in KNOWN_TYPES:
        return plain_data(value)
    if isinstance(value, Mapping) and not tag_of(value) and name in KEYWORD_MAPPINGS:
        return {_key(key): _model_argument(f"{name}.{key}".lstrip("."), part) for key, part in value.items()}
    return _with_layers_as_text(to_data(value))


def _with_layers_as_text(data: Any) -> Any:
    """In a network's arguments, torch's layers are found by their dotted paths."""
    if tag_of(data) == NAME and current_name(path := data[NAME].replace(":", ".")).startswith("torch.nn."):
        return path
    if isinstance(data, dict) and not tag_of(data):
        return {key: _with_layers_as_text(part) for key, part in data.items()}
    return list(map(_with_layers_as_text, data)) if isinstance(data, list) else data

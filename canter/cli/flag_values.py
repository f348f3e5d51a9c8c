"""Writes a spec's env arguments and wrappers as command-line words that give the same values, with the same types."""

import inspect
import math
from typing import Any

import numpy as np
from gymnasium.envs.registration import load_env_creator

from canter.common.errors import HIDDEN, is_secret_name
from canter.config.classes import find_factory, fit_to_parameter
from canter.config.credentials import SECRET
from canter.config.env_lookup import find_env
from canter.config.expressions import CLASS_NAME
from canter.config.spec import RunSpec
from canter.config.typed_values import EXACT, NAME, from_data, tag_of


class NoFlagError(Exception):
    """No flag can express this value. Only a config or Python can."""


def env_kwargs_as_words(spec: RunSpec) -> list[str]:
    """The words for `--env-kwargs`, with `HIDDEN` in place of each secret."""
    registration = find_env(spec.env, spec.gym_packages)
    entry_point = registration.entry_point or registration.vector_entry_point
    creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    return [f"{name}:{_literal(data)}" for name, data in _as_received(spec.env_kwargs, creator).items()]


def env_wrapper_as_word(spec: RunSpec) -> str:
    calls = [
        {call.path: _as_received(call.kwargs, find_factory("env_wrapper", call.path, object))}
        if call.kwargs
        else call.path
        for call in spec.env_wrapper
    ]
    return f"env_wrapper:{_literal(calls)}"


def _as_received(kwargs: dict[str, Any], creator: Any) -> dict[str, Any]:
    """The arguments as `creator` receives them: a config's list may become a tuple, but a flag's list never does."""
    parameters = inspect.signature(creator).parameters
    return {name: fit_to_parameter(data, parameters.get(name)) for name, data in kwargs.items()}


def _literal(data: Any) -> str:
    if tag := tag_of(data):
        return _tagged(tag, data)
    if isinstance(data, dict):
        return _tagged("$dict", {"$dict": data.items()})
    if isinstance(data, list):
        return f"[{', '.join(map(_literal, data))}]"
    if isinstance(data, float) and not math.isfinite(data):
        return f"float('{data}')"
    return f"{data:.1f}" if isinstance(data, float) and data.is_integer() else repr(data)  # 1e+16 may mean an Integer


def _tagged(tag: str, data: dict[str, Any]) -> str:
    inner = data[tag]
    if tag == EXACT:
        return _literal(inner)
    if tag == "$tuple":
        return f"({_literal(inner)[1:-1]}{',' if len(inner) == 1 else ''})"
    if tag == "$dict":
        return "{" + ", ".join(f"{_literal(key)}: {_literal(value)}" for key, value in inner) + "}"
    if tag in ("$set", "$path", "$float"):
        return f"{'Path' if tag == '$path' else tag[1:]}({_literal(inner)})"
    if tag == "$numpy" and np.dtype(inner["dtype"]).kind in "biuf" and inner["values"]:
        values = _literal(from_data(data).tolist())
        return f"np.array({values}, dtype='{inner['dtype']}')" if "shape" in inner else f"np.{inner['dtype']}({values})"
    if tag == NAME and CLASS_NAME.fullmatch(dotted := inner.replace(":", ".")):
        return str(dotted)
    # A secret whose name does not look like one would be stored in plain text if it were typed, so it gets no flag.
    if tag == SECRET and (inner["shown"] != HIDDEN or is_secret_name(inner["name"].rpartition(".")[2])):
        return repr(inner["shown"])
    raise NoFlagError

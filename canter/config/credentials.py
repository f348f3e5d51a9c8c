"""Keeps passwords, tokens and keys out of a spec's data, so that nothing that stores or prints a spec has them.

A marker, {"$secret": {"name": ..., "shown": ...}}, replaces each one. `RunSpec.secrets` holds the values by name.
"""

import ast
import contextlib
import os
import re
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canter.common.errors import HIDDEN, SettingError, is_secret_name, remember_secret, split_credentials

SECRET = "$secret"  # the tag of a marker
MIN_SECRET_NUMBER = 1000  # `secret: 7` is more likely a number in a game


def hide_secrets(data: Any, name: str, secrets: dict[str, Any]) -> Any:
    """Return the data of the setting `name` with markers in place of its secrets, and add those to `secrets`."""
    if isinstance(data, dict) and list(data) == [SECRET]:
        marker = data[SECRET]
        return _marker_for(marker["value"], name, HIDDEN, secrets) if "value" in marker else data
    if is_secret_name(name.rpartition(".")[2]) and _may_be_secret(data):
        return _marker_for(data, name, HIDDEN, secrets)
    if isinstance(data, str) and (shown := split_credentials(data)[0]) != data:
        return _marker_for(data, name, shown, secrets)
    if isinstance(data, list):
        return [
            hide_secrets(part, f"{name}.{_name_of_item(data, index, name)}", secrets) for index, part in enumerate(data)
        ]
    if isinstance(data, dict):
        return {
            key: hide_secrets(part, name if key[:1] == "$" else f"{name}.{key}", secrets) for key, part in data.items()
        }
    return data


def hide_replaced_secrets(data: Any, before: Any, name: str, secrets: dict[str, Any]) -> Any:
    """Like `hide_secrets`, but also hide any value that replaces a marker in `before`, even if it looks harmless."""
    if all(isinstance(each, dict) and not any(key[:1] == "$" for key in each) for each in (data, before)):
        return {
            key: hide_replaced_secrets(part, before.get(key), f"{name}.{key}", secrets) for key, part in data.items()
        }
    if isinstance(before, dict) and before.get(SECRET, {}).get("shown") == HIDDEN and data != before:
        _marker_for(data, before[SECRET]["name"], HIDDEN, secrets)
        return before
    return hide_secrets(data, name, secrets)


def to_hide(value: str) -> dict[str, Any]:
    """Wrap a value so that `hide_secrets` treats it as a secret, whatever its name."""
    return {SECRET: {"value": value}}


def reveal(marker: Mapping[str, str], secrets: Mapping[str, Any]) -> Any:
    """Return a marker's value, from `secrets` or, since a stored run has none, from its environment variable."""
    name = marker["name"]
    data = secrets.get(name, os.environ.get(variable_for(name)))
    if data is None:
        setting, _, key = name.partition(".")
        flag = f", or pass --env-kwargs {key}:VALUE" if setting == "env_kwargs" else ""
        raise SettingError(
            name, f"{name} is a secret, which a run does not store. Set the variable {variable_for(name)} to it{flag}."
        )
    if name not in secrets and "type" in marker:
        data = _from_variable(data, marker["type"], name)
    _remember(data, marker["shown"] == HIDDEN)
    return data


def _from_variable(text: str, kind: str, name: str) -> Any:
    """Parse a secret that was not text back into the type that it had."""
    if kind == "path":
        return Path(text)
    with contextlib.suppress(SyntaxError, TypeError, ValueError):
        if type(value := ast.literal_eval(text)).__name__ == kind:
            return value
    raise SettingError(name, f"{name} was a {kind}, so {variable_for(name)} should hold one, written as in Python.")


def _type_of(data: Any) -> str:
    if isinstance(data, dict) and len(data) == 1 and (tag := next(iter(data))).startswith("$"):
        return _type_of(data[tag]) if tag == "$exact" else str(tag[1:])
    return type(data).__name__


def variable_for(name: str) -> str:
    """Name the environment variable of a secret. The prefix keeps a stored run from reading any other variable."""
    return "CANTER_SECRET_" + re.sub(r"\W+", "_", name.removeprefix("env_kwargs.")).upper()


def without_secret_settings(word: str) -> str:
    """Hide the secrets in a word of a command line, such as `password:x` or `options:dict(token='x')`."""
    whole = re.fullmatch(r"((?:--[\w-]+=)?\s*([\w.]+)\s*[:=]).+", word, re.DOTALL)
    if whole and is_secret_name(whole[2]) and _may_be_secret(word[len(whole[1]) :]):
        return whole[1] + HIDDEN
    value = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?:dict)?[(\[{].*|[^,)\]}\s]+"""
    for match in reversed(list(re.finditer(rf"""[(,[{{]\s*['"]?([\w-]+)['"]?\s*[:=,]\s*(?=({value}))""", word))):
        if is_secret_name(match[1]) and _may_be_secret(match[2]):
            word = word[: match.start(2)] + HIDDEN + word[match.end(2) :]
    return split_credentials(word)[0]


def _name_of_item(items: list[Any], index: int, name: str) -> str:
    """Name a list's item by its index, or by the item before it if that is a secret's flag or header name."""
    before = items[index - 1] if index else None
    is_in_a_pair = len(items) == 2 and name.rpartition(".")[2].isdigit()
    is_named = isinstance(before, str) and is_secret_name(before) and (before.startswith("-") or is_in_a_pair)
    return str(before).strip("-") if is_named else str(index)


def _may_be_secret(data: Any) -> bool:
    if isinstance(data, dict) and list(data) == ["$exact"]:
        return _may_be_secret(data["$exact"])
    return bool(data) and (not isinstance(data, int | float) or abs(data) >= MIN_SECRET_NUMBER)


def _marker_for(data: Any, name: str, shown: str, secrets: dict[str, Any]) -> dict[str, Any]:
    secrets[name] = data
    _remember(data, shown == HIDDEN)
    marker = {"name": name, "shown": shown}
    return {SECRET: marker if _type_of(data) == "str" else marker | {"type": _type_of(data)}}


def _remember(data: Any, is_secret_as_a_whole: bool) -> None:
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            _remember(part, is_secret_as_a_whole)
        return
    for secret in [str(data)] if is_secret_as_a_whole else split_credentials(str(data))[1]:
        remember_secret(secret)
        remember_secret(urllib.parse.unquote(secret))

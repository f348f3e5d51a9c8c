"""Holds a new run's arguments against the parameters that they are for."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from gymnasium.envs.registration import load_env_creator

from canter.common.errors import SettingError
from canter.config.classes import find_factory, fitted, is_own
from canter.config.settings_data import CALLS
from canter.config.spec import ClassCall, RunSpec
from canter.config.typed_values import EXACT, tag_of
from canter.envs.lookup import find_env


def without_needless_marks(spec: RunSpec) -> RunSpec:
    """An argument stays marked as exact only where fitting would change it, so that equal settings look equal."""

    def simplified(setting: str, call: ClassCall) -> ClassCall:
        def factory() -> Any:
            """A library's wrapper is better served by the type that it declares."""
            found = find_factory(setting, call.path, object)
            return found if is_own(found) else lambda: None

        return call.model_copy(update={"kwargs": _simplified(call.kwargs, factory)})

    update: dict[str, Any] = {
        "env_kwargs": _simplified(spec.env_kwargs, lambda: _creator(spec.env, spec)),
        "eval_env_kwargs": _simplified(spec.eval_env_kwargs, lambda: _creator(spec.eval_env or spec.env, spec)),
    }
    for setting in ("env_wrapper", "vec_env_wrapper", "callback"):
        update[setting] = [simplified(setting, call) for call in getattr(spec, setting)]
    return spec.model_copy(update=update)


def refuse_numbers_for_text(spec: RunSpec) -> None:
    """Unquoted, 1.10, 007 and NO have become 1.1, 7 and False, which a parameter of type `str` cannot have meant."""
    calls: list[tuple[str, dict[str, Any], Callable[[], Any]]] = [
        ("env_kwargs", spec.env_kwargs, lambda: _creator(spec.env, spec)),
        ("eval_env_kwargs", spec.eval_env_kwargs, lambda: _creator(spec.eval_env or spec.env, spec)),
    ]
    for setting in CALLS:
        for call in getattr(spec, setting):
            calls.append((setting, call.kwargs, functools.partial(find_factory, setting, call.path, object)))
    for setting, kwargs, find in calls:
        plain = {name: data[EXACT] if tag_of(data) == EXACT else data for name, data in kwargs.items()}
        numbers = [name for name, data in plain.items() if isinstance(data, int | float)]
        if not (numbers and setting in spec.user_settings and (parameters := _parameters_of(find))):
            continue
        for name in numbers:
            if name in parameters and parameters[name].annotation in (str, str | None, "str", "str | None"):
                raise SettingError(
                    f"{setting}.{name}",
                    f"{name} is declared as str, and was read as {plain[name]!r}. Put it in quotes, "
                    f"as in \"{name}:'text'\" on the command line.",
                )


def _creator(env: str, spec: RunSpec) -> Any:
    entry_point = find_env(env, spec.gym_packages).entry_point
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _parameters_of(find: Callable[[], Any]) -> Mapping[str, inspect.Parameter] | None:
    with contextlib.suppress(Exception):  # then building it will say so
        return inspect.signature(find()).parameters
    return None


def _simplified(kwargs: dict[str, Any], find: Callable[[], Any]) -> dict[str, Any]:
    marked = {name: data[EXACT] for name, data in kwargs.items() if tag_of(data) == EXACT}
    parameters = _parameters_of(find) if marked else None
    if parameters is None:
        return kwargs
    return kwargs | {name: data for name, data in marked.items() if fitted(data, parameters.get(name)) is data}

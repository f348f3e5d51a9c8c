"""Checks a new run's arguments against the parameters of the env, wrapper or callback that receives them."""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import load_env_creator

from canter.common.errors import SettingError
from canter.config.classes import find_factory, fit_to_parameter
from canter.config.env_lookup import find_env
from canter.config.functions import is_own
from canter.config.settings_data import CLASS_CALL_SETTINGS, ENV_ARGUMENTS
from canter.config.spec import RunSpec
from canter.config.typed_values import EXACT, tag_of
from canter.config.types import Arguments


def without_needless_exact_tags(spec: RunSpec) -> RunSpec:
    """Drop the `$exact` tag wherever it changes no argument, so that equal settings compare equal."""

    def untagged(kwargs: Arguments, setting: str, path: str | None = None) -> Arguments:
        tagged = {name: _without_tag(data) for name, data in kwargs.items() if tag_of(data) == EXACT}
        # A library's wrapper or callback always gets the type that it declares.
        parameters = _parameters(spec, setting, path, only_own=True) if tagged else None
        if parameters is None:
            return kwargs
        return kwargs | {
            name: data for name, data in tagged.items() if fit_to_parameter(data, parameters.get(name)) is data
        }

    update: dict[str, Any] = {setting: untagged(getattr(spec, setting), setting) for setting in ENV_ARGUMENTS}
    for setting in CLASS_CALL_SETTINGS:
        update[setting] = [
            call.model_copy(update={"kwargs": untagged(call.kwargs, setting, call.path)})
            for call in getattr(spec, setting)
        ]
    return spec.model_copy(update=update)


def refuse_numbers_for_text(spec: RunSpec) -> None:
    """Refuse a number or a boolean for a `str` parameter: unquoted, 1.10, 007 and NO were read as 1.1, 7 and False."""
    receivers = [(setting, None, getattr(spec, setting)) for setting in ENV_ARGUMENTS]
    receivers += [
        (setting, call.path, call.kwargs) for setting in CLASS_CALL_SETTINGS for call in getattr(spec, setting)
    ]
    for setting, path, kwargs in receivers:
        plain = {name: _without_tag(data) for name, data in kwargs.items()}
        numbers = [name for name, data in plain.items() if isinstance(data, int | float)]
        if not (numbers and setting in spec.user_settings and (parameters := _parameters(spec, setting, path))):
            continue
        for name in numbers:
            if name in parameters and parameters[name].annotation in (str, str | None, "str", "str | None"):
                raise SettingError(
                    f"{setting}.{name}",
                    f"{name} is declared as str, and was read as {plain[name]!r}. Put it in quotes, "
                    f"as in \"{name}:'text'\" on the command line.",
                )


def _without_tag(data: Any) -> Any:
    return data[EXACT] if tag_of(data) == EXACT else data


def _parameters(
    spec: RunSpec, setting: str, path: str | None, only_own: bool = False
) -> Mapping[str, inspect.Parameter] | None:
    """Return the parameters of the class at `path`, or else of the setting's env. None if it cannot be inspected."""
    with contextlib.suppress(Exception):  # building it will report the error
        if path is not None:
            factory = find_factory(setting, path, object)
            return {} if only_own and not is_own(factory) else inspect.signature(factory).parameters
        env = spec.for_evaluation().env if setting == "eval_env_kwargs" else spec.env
        registration = find_env(env, spec.gym_packages)
        creator: Any = registration.entry_point or registration.vector_entry_point
        return inspect.signature(load_env_creator(creator) if isinstance(creator, str) else creator).parameters
    return None

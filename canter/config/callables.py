"""Makes a function of a dotted path, but only where the parameter that receives it takes one."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from canter.common.errors import CanterError, SettingError
from canter.config.functions import RULE, may_be_called
from canter.config.names import find_callable, find_named, is_path
from canter.config.parameters import takes_callable, takes_callables, takes_class, takes_text
from canter.config.schedules import make_schedule, parse_schedule


def with_callables(value: Any, parameter: inspect.Parameter | None, n_timesteps: int | None = None) -> Any:
    """Return the value to pass for a parameter, with its dotted paths imported and its schedules made.

    :param n_timesteps: The length of the run, which a warm-up in steps needs.
    """

    def function(part: Any) -> Any:
        if isinstance(part, type) and not may_be_called(part):
            raise CanterError(f"a run cannot call {part.__module__}.{part.__name__}. {RULE}.")
        if schedule := parse_schedule(part):
            return make_schedule(schedule, n_timesteps)
        return find_callable(part) if is_path(part) else part

    if parameter is None or (isinstance(value, str) and takes_text(parameter)):
        return value
    if takes_callables(parameter) and type(value) is dict:
        return {key: function(part) for key, part in value.items()}
    if takes_callables(parameter) and type(value) in (list, tuple):
        return type(value)(map(function, value))
    if takes_callable(parameter):
        return function(value)
    return find_named(value) if takes_class(parameter) and is_path(value) else value


@contextlib.contextmanager
def naming_the_setting(setting: str, prefix: str = "") -> Iterator[None]:
    """Start an error's message with the setting whose value it is about."""
    try:
        yield
    except CanterError as error:
        if type(error) is not CanterError:  # the other kinds name their setting or their object
            raise
        raise SettingError(prefix.partition(":")[0] or setting, f"{prefix}{setting}: {error}") from None

"""The constructor arguments that the user's own algorithm adds. Nothing is known of them but their declarations."""

import inspect
from typing import Any, NoReturn

from canter.config.callables import with_callables
from canter.config.classes import fit_to_parameter
from canter.config.names import find_callable, is_path
from canter.config.objects import MissingObjectError, has_object, is_local
from canter.config.own_algos import STOCK_PACKAGES
from canter.config.parameters import takes_callable, takes_text
from canter.config.schedules import STOCK_SCHEDULES, make_schedule, parse_schedule
from canter.config.typed_values import NAME, SB3, from_data, tag_of


def stock_parameter(model_class: type, name: str) -> inspect.Parameter | None:
    """Return the parameter of this name as the nearest stock class among the bases declares it, if any does."""
    stock = (base for base in model_class.__mro__ if base.__module__.partition(".")[0] in STOCK_PACKAGES)
    return next(filter(None, (inspect.signature(base.__init__).parameters.get(name) for base in stock)), None)  # type: ignore[misc]


def own_argument(data: Any, parameter: inspect.Parameter, n_timesteps: int) -> Any:
    """Convert an argument as an env's would be. Only what YAML cannot write is inferred from the declaration."""
    if isinstance(data, str) and parameter.annotation is parameter.empty and not takes_text(parameter):
        if schedule := parse_schedule(data):
            return make_schedule(schedule, n_timesteps)
        if is_path(data) and (isinstance(parameter.default, float) or is_local(data)):  # in place of a number
            return find_callable(data)
    return with_callables(from_data(fit_to_parameter(data, parameter)), parameter, n_timesteps)


def stand_in_for(name: str, data: Any, parameter: inspect.Parameter | None) -> Any:
    """Return what a model that only acts gets for an argument: the argument itself, unless it is a schedule."""
    if name in STOCK_SCHEDULES and isinstance(data, str | dict):
        return {SB3: {"ConstantSchedule": {"val": 0.0}}}
    path = data[NAME] if tag_of(data) == NAME else data
    is_missing = isinstance(path, str) and is_local(path) and not has_object(path)
    may_be_schedule = parameter and (takes_callable(parameter) or isinstance(parameter.default, float))
    if not (is_missing and (may_be_schedule or name.endswith("schedule"))):
        return data

    def missing(*args: Any, **kwargs: Any) -> NoReturn:
        raise MissingObjectError(path)

    return missing

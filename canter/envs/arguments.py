"""Checks the arguments of Canter's own envs."""

from typing import Any, TypeVar

import pydantic

from canter.common.errors import CanterError, did_you_mean, first_problem

T = TypeVar("T", bound=pydantic.BaseModel)


def checked_arguments(env_id: str, model: type[T], render_mode: str | None, arguments: dict[str, Any]) -> T:
    if render_mode not in (None, "human", "rgb_array"):
        raise CanterError(f"{env_id} renders as 'human' or 'rgb_array', not {render_mode!r}.")
    for name in arguments.keys() - model.model_fields:
        raise CanterError(f"{env_id} has no argument '{name}'.{did_you_mean(name, model.model_fields)}")
    try:
        return model(**arguments)
    except pydantic.ValidationError as error:
        raise CanterError(f"{env_id}, {first_problem(error)}") from None

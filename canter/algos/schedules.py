"""Turns a setting into a schedule for SB3, and keeps a user's own schedule within the run."""

import contextlib
import functools
import inspect
import math
from collections.abc import Mapping
from typing import Any

import pydantic
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule

from canter.algos.alterations import is_foreign
from canter.common.errors import CanterError
from canter.config.names import find_callable, is_path
from canter.config.schedules import HOW_TO_WRITE, make_schedule, parse_schedule
from canter.config.typed_values import NAME, from_data, tag_of
from canter.config.types import NotNegative
from canter.config.values import as_computed_number


def number_or_schedule(data: Any, n_timesteps: int) -> Any:
    """Convert one of SB3's arguments that take a schedule, such as `learning_rate`. None of them may be negative."""
    data = data[NAME] if tag_of(data) == NAME else data
    if schedule := parse_schedule(data):
        return make_schedule(schedule, n_timesteps)
    value = find_callable(data) if is_path(data) else as_computed_number(from_data(data))
    if isinstance(value, str):
        raise CanterError(f"'{value}' is not a schedule. {HOW_TO_WRITE}.")
    if not callable(value):
        return pydantic.TypeAdapter(NotNegative).validate_python(value)
    _check_schedule(value)
    return value


def _check_schedule(schedule: Any) -> None:
    name = getattr(schedule, "__name__", type(schedule).__name__)
    if isinstance(schedule, type):
        raise CanterError(f"{name} is a class. Give an object of it, or the dotted path of one.")
    try:
        with contextlib.suppress(ValueError):  # a compiled function has no signature
            inspect.signature(schedule).bind(1.0)
    except TypeError:
        raise CanterError(f"{name} should take one argument, progress_remaining, which falls from 1 to 0.") from None
    inner = schedule.value_schedule if type(schedule) is FloatSchedule else schedule
    if inspect.isfunction(inner) or type(inner) in (ConstantSchedule, LinearSchedule):  # an object may count its calls
        _check_ends(name, inner)


@functools.lru_cache(32)
def _check_ends(name: str, schedule: Any) -> None:
    for progress_remaining in (1.0, 0.0):
        try:
            value = schedule(progress_remaining)
        except Exception:  # it may depend on something that exists only while the model learns
            return
        with contextlib.suppress(TypeError, ValueError):
            if 0 <= float(value) < math.inf:
                continue
        shown = "a function. Name that function, and not the one that makes it" if callable(value) else repr(value)
        raise CanterError(f"{name}({progress_remaining:g}) should be a number from 0 upwards, and is {shown}.")


def check_starting_rate(model_class: type, arguments: Mapping[str, Any]) -> None:
    """Refuse a warm-up for SBX's off-policy algorithms, which give some or all optimisers the first rate for good."""
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in model_class.__mro__}
    if "sbx.OffPolicyAlgorithmJax" in bases and callable(rate := arguments.get("learning_rate")) and not rate(1.0):
        raise CanterError("it starts at 0, and SBX keeps the first rate for some networks, which would never learn.")


class ClampedProgress(BaseAlgorithm):
    """It goes before an algorithm's class. Past the run's end, `3e-4 * progress_remaining` would be negative."""

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        super()._update_current_progress_remaining(min(num_timesteps, total_timesteps), total_timesteps)


def with_clamped_progress(model_class: type[BaseAlgorithm], arguments: Mapping[str, Any]) -> type[BaseAlgorithm]:
    """Return a class whose `progress_remaining` stops at 0, if an argument may be a schedule of the user's own."""
    values = (value for name, value in arguments.items() if name != "action_noise")
    if not any(is_foreign(value.value_schedule if type(value) is FloatSchedule else value) for value in values):
        return model_class
    return type(model_class.__name__, (ClampedProgress, model_class), {})

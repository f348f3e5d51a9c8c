"""Gives callback objects a name in the spec, so that each run of a study or a benchmark gets a copy of its own."""

import copy
import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from canter.config.objects import name_for
from canter.config.values import as_list


class Copier:
    """Stands where a callback's class would, and returns a copy of one object."""

    def __init__(self, original: object) -> None:
        self.original, self.__name__ = original, type(original).__name__

    def __call__(self) -> Any:
        return as_callback(copy.deepcopy(self.original))


def with_callbacks_named(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    items = as_list(settings.get("callback"))
    if not (isinstance(settings, dict) and any(map(is_callback_object, items))):
        return settings
    named = [name_for(Copier(item)) if is_callback_object(item) else item for item in items]
    return type(settings)(settings | {"callback": named})


def is_callback_object(item: object) -> bool:
    """Whether it is an SB3 callback, or a function of `locals` and `globals`, which SB3 takes for one."""
    if inspect.isroutine(item):
        parameters = inspect.signature(item).parameters.values()
        return [each.default for each in parameters] == [inspect.Parameter.empty] * 2
    return hasattr(item, "on_step") and not isinstance(item, type)


def as_callback(item: Any) -> Any:
    convert = pkgutil.resolve_name("stable_baselines3.common.callbacks:ConvertCallback")  # late, since it needs torch
    return convert(item) if inspect.isroutine(item) else item

"""Gives callback objects a name in the spec, so that each run of a study or a benchmark gets a copy of its own."""

import copy
from collections.abc import Mapping
from typing import Any

from canter.config.objects import name_for
from canter.config.values import as_list


class Copier:
    """Stands where a callback's class would, and returns a copy of one object."""

    def __init__(self, original: object) -> None:
        self.original, self.__name__ = original, type(original).__name__

    def __call__(self) -> Any:
        return copy.deepcopy(self.original)


def with_callbacks_named(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    items = as_list(settings.get("callback"))
    if not (isinstance(settings, dict) and any(map(_is_callback_object, items))):
        return settings
    named = [name_for(Copier(item)) if _is_callback_object(item) else item for item in items]
    return type(settings)(settings | {"callback": named})


def _is_callback_object(item: object) -> bool:
    return hasattr(item, "on_step") and not isinstance(item, type)

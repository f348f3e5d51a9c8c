"""Finds a class that a setting names, and makes sure of its kind before anything calls it."""

import importlib
import inspect
from typing import TypeVar

from canter.config.spec import ClassCall
from canter.errors import SettingError, did_you_mean

T = TypeVar("T")

# The short names that RL Zoo's files use.
MODULE_ALIASES = {"nn": "torch.nn", "th": "torch", "gym": "gymnasium"}


def find_class(setting: str, path: str, kind: type[T]) -> type[T]:
    module_path, _, name = path.rpartition(".")
    if not all(part.isidentifier() for part in (*module_path.split("."), name)):
        raise SettingError(setting, f"{setting}: '{path}' should be a class's dotted path, as in package.module.Class.")
    first, *rest = module_path.split(".")
    module_path = ".".join([MODULE_ALIASES.get(first, first), *rest])
    try:
        module = importlib.import_module(module_path)
    except ModuleNotFoundError as error:
        if not f"{module_path}.".startswith(f"{error.name}."):
            raise  # the module exists, and its own traceback says what it lacks
        raise SettingError(setting, f"{setting}: cannot import '{path}': there is no module '{error.name}'.") from None
    found = getattr(module, name, None)
    if found is None:
        raise SettingError(setting, f"{setting}: {module_path} has no '{name}'.{did_you_mean(name, dir(module))}")
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise SettingError(setting, f"{setting}: '{path}' is not a subclass of {kind.__module__}.{kind.__name__}.")
    return found


def instantiate(setting: str, call: ClassCall, kind: type[T], *args: object) -> T:
    found = find_class(setting, call.path, kind)
    try:
        inspect.signature(found).bind(*args, **call.kwargs)
    except TypeError as error:
        raise SettingError(setting, f"{setting}: {call.path} {error}.") from None
    return found(*args, **call.kwargs)

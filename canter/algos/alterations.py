"""Finds hooks and replaced methods on stock objects. The engine and the other short cuts would skip them.

Nothing here imports JAX.
"""

import functools
import inspect
import itertools
import sys
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any

from torch import nn

FORWARD_HOOKS = "_forward_pre_hooks", "_forward_hooks"
MODULE_HOOKS = *FORWARD_HOOKS, "_backward_pre_hooks", "_backward_hooks"
# Whose code counts as stock. A mock from unittest does not.
LIBRARIES = {"canter", "gymnasium", "numpy", "sb3_contrib", "stable_baselines3", "torch", "typing_extensions"}
LIBRARIES |= sys.stdlib_module_names - {"unittest"}


def is_foreign(value: Any) -> bool:
    """Tell whether a value is code from outside the libraries. `functools.wraps` does not disguise that."""
    if isinstance(value, staticmethod | classmethod | MethodType):
        value = value.__func__
    elif isinstance(value, property):
        value = value.fget
    if isinstance(value, functools.partial | functools.partialmethod):
        return is_foreign(value.func)
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__", "").partition(".")[0] not in LIBRARIES
    return callable(value) and not isinstance(value, type) and not is_from_a_library(type(value))


def is_from_a_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in LIBRARIES


def classes_of(things: Iterable[Any]) -> list[type]:
    """Return the things' classes and all their bases, each once."""
    return list(dict.fromkeys(base for kind in dict.fromkeys(map(type, things)) for base in kind.__mro__[:-1]))


def patched_code(owners: Iterable[Any]) -> list[str]:
    """Name the replaced functions of these classes or Python modules, as in `Linear.forward`."""
    return [f"{owner.__name__}.{name}" for owner in owners for name, value in vars(owner).items() if is_foreign(value)]


def patched_methods(thing: Any) -> list[str]:
    """Name the methods that were replaced on this one object. A run with callbacks asks at every step."""
    own, kind = vars(thing), type(thing)
    names = itertools.compress(own, map(callable, own.values()))
    return [name for name in names if hasattr(kind, name) and inspect.isroutine(getattr(kind, name))]


def has_global_hooks(kinds: Iterable[str] = MODULE_HOOKS) -> bool:
    return any(getattr(nn.modules.module, f"_global{kind}") for kind in kinds)


def alteration_of(module: nn.Module) -> str | None:
    """Name a hook or a replaced method on this one module, if it has any."""
    if any(vars(module)[kind] for kind in MODULE_HOOKS):
        return f"a hook on a {type(module).__name__}"
    return next((f"a replaced {type(module).__name__}.{name}" for name in patched_methods(module)), None)


def is_unaltered(modules: Iterable[nn.Module]) -> bool:
    """Tell whether the modules, their distributions and the libraries' classes among them lack hooks and patches."""
    modules = list(modules)
    distributions = [module.action_dist for module in modules if hasattr(module, "action_dist")]
    classes = filter(is_from_a_library, classes_of([*modules, *distributions]))
    is_patched = any(map(alteration_of, modules)) or any(map(patched_methods, distributions)) or patched_code(classes)
    return not (is_patched or has_global_hooks(FORWARD_HOOKS))

"""What the user's code has done to stock objects that a short cut would skip: hooks, and methods put in their place.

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
    """Whether it is code from outside the libraries. `functools.wraps` does not disguise that."""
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
    """With their bases, each once."""
    return list(dict.fromkeys(base for kind in dict.fromkeys(map(type, things)) for base in kind.__mro__[:-1]))


def patched_code(owners: Iterable[Any]) -> list[str]:
    """The functions of these classes or Python modules that were replaced, as `Linear.forward`."""
    return [f"{owner.__name__}.{name}" for owner in owners for name, value in vars(owner).items() if is_foreign(value)]


def patched_methods(thing: Any) -> list[str]:
    """Those that were replaced on this one object. A run with callbacks asks at every step."""
    own, kind = vars(thing), type(thing)
    names = itertools.compress(own, map(callable, own.values()))
    return [name for name in names if hasattr(kind, name) and inspect.isroutine(getattr(kind, name))]


def has_global_hooks(kinds: Iterable[str] = MODULE_HOOKS) -> bool:
    return any(getattr(nn.modules.module, f"_global{kind}") for kind in kinds)


def acts_as_its_class(module: nn.Module) -> bool:
    """Whether calling it runs its class's `forward`, and nothing else."""
    return not (any(vars(module)[kind] for kind in FORWARD_HOOKS) or patched_methods(module))


def acts_as_stock(policy: nn.Module, apart_from: nn.Module | None = None) -> bool:
    """Whether only the libraries' own code runs when it acts."""
    excused = set() if apart_from is None else set(apart_from.modules())
    modules = [module for module in policy.modules() if module not in excused]
    distributions = [module.action_dist for module in modules if hasattr(module, "action_dist")]
    classes = classes_of([*modules, *distributions])
    return (
        all(map(acts_as_its_class, modules))
        and all(map(is_from_a_library, classes))
        and not (has_global_hooks(FORWARD_HOOKS) or any(map(patched_methods, distributions)) or patched_code(classes))
    )

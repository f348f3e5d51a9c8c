"""Which code a traced `forward` may call unwatched, since it has no state and no effects."""

import functools
import types
from typing import Any

from canter.algos.alterations import LIBRARIES

# Their functions give equal results for equal arguments, and change nothing, except those that are named below.
PURE = {"torch", "numpy", "einops", "stable_baselines3", "sb3_contrib", "gymnasium", "canter", "builtins", "abc"}
PURE |= {"math", "operator", "_operator", "functools", "_functools", "itertools", "collections", "typing", "contextlib"}
IMPURE = {"print", "open", "input", "exec", "eval", "setattr", "delattr", "globals", "id", "breakpoint", "__import__"}
IMPURE |= {"random", "seed", "manual_seed", "initial_seed", "load", "save", "loadtxt", "savetxt", "fromfile", "savez"}
IMPURE |= {"is_grad_enabled", "is_inference_mode_enabled", "checkpoint", "attrgetter", "methodcaller"}
# Methods and attributes, of whatever object, that change a module or differ between acting and learning.
REFUSED_ATTRIBUTES = {
    "requires_grad",
    "grad",
    "grad_fn",
    "sample",
    "np_random",
    "train",
    "eval",
    "__dict__",
    "__setattr__",
}
REFUSED_ATTRIBUTES |= {"register_buffer", "register_parameter", "add_module", "zero_grad", "load_state_dict"}


def parts_of(code: Any) -> list[Any] | None:
    """Return what a function of any kind carries along, or None if it is no function."""
    if isinstance(code, types.FunctionType):
        if is_library(code.__globals__.get("__name__", "")):
            return [getattr(code, "__wrapped__", None)]
        return [code.__defaults__, *(code.__kwdefaults__ or {}).values()]
    if isinstance(code, types.BuiltinFunctionType):
        return [] if isinstance(code.__self__, types.ModuleType) else [code.__self__]
    if isinstance(code, types.MethodType | staticmethod | classmethod):
        return [code.__func__, getattr(code, "__self__", None)]
    if isinstance(code, functools.partial):
        return [code.func, code.args, *code.keywords.values()]
    return [code.fget] if isinstance(code, property) else None


def is_pure(module: str) -> bool:
    return module.partition(".")[0] in PURE and not module.startswith("numpy.random")


def is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARIES or is_pure(str(module))

"""Which functions a run may name. A stranger's run picks their arguments, so none may run code or open files."""

import functools
import inspect
import sys

import numpy as np

from canter.config.sb3_objects import as_sb3_call
from canter.config.sources import own_files

RULE = "A run can name your own functions, and those for maths, activations and optimisers"
# Modules whose public functions only compute.
MATHS_MODULES: tuple[str, ...] = ("math", "torch.nn.functional", "torch._C._nn", "torch.nn.init")
MATHS_MODULES += ("jax.nn", "jax._src.nn", "flax.linen.activation", "optax._src.alias", "optax.contrib")
# Modules that also have functions such as `load`, and those of their functions that only compute.
MIXED_MODULES = ("builtins", "numpy", "torch", "jax.numpy")
MATHS_NAMES = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
MATHS_NAMES |= {"min", "max", "sum", "mean", "median", "std", "round", "clip", "clamp", "nan_to_num", "len"}
MATHS_NAMES |= {"array", "asarray", "ravel", "flatten", "squeeze", "transpose", "concatenate"}
MATHS_NAMES |= {"relu", "selu", "celu", "sigmoid", "softmax", "log_softmax"}
# A function of any package may be named if it has one argument, with one of these names.
RL_ARGUMENTS = ("progress_remaining", "reward", "obs", "observation")
# The classes of other packages that may stand in for a function.
CALLABLE_BASES: tuple[str, ...] = ("torch.nn.modules.module.Module", "flax.linen.module.Module")
CALLABLE_BASES += ("torch.optim.optimizer.Optimizer", "numpy.number", "numpy.bool", "builtins.int", "builtins.float")
CALLABLE_BASES += ("gymnasium.core.Env", "gymnasium.spaces.space.Space", "torch.optim.lr_scheduler.LRScheduler")
CALLABLE_BASES += ("torch.distributions.distribution.Distribution", "stable_baselines3.common.noise.ActionNoise")


def is_own(value: object) -> bool:
    """Whether a class or function is defined in the user's code, and not in Canter or a published package."""
    module = str(getattr(value, "__module__", ""))
    return module in ("__main__", "__mp_main__") or module in dict(own_files(module))


def is_in_standard_library(value: object) -> bool:
    return str(getattr(value, "__module__", None) or "builtins").partition(".")[0] in sys.stdlib_module_names


def may_be_called(value: object) -> bool:
    """Whether a run may hand this to code that calls it. What counts is where it is defined, not the path to it."""
    if isinstance(value, functools.partial):
        return may_be_called(value.func)
    if not callable(value):
        return False
    if is_own(value) or as_sb3_call(value):
        return True
    if isinstance(value, type):
        bases = {f"{base.__module__}.{base.__name__}" for base in value.__mro__}
        return value in (list, tuple) or not bases.isdisjoint(CALLABLE_BASES)
    return isinstance(value, np.ufunc) or _only_computes(value) or _takes_an_rl_argument(value)


def _only_computes(function: object) -> bool:
    module, name = str(getattr(function, "__module__", "")), str(getattr(function, "__name__", "_"))
    if module in MIXED_MODULES:
        return name in MATHS_NAMES
    return not name.startswith("_") and any(f"{module}.".startswith(f"{each}.") for each in MATHS_MODULES)


def _takes_an_rl_argument(function: object) -> bool:
    if not inspect.isfunction(function) or is_in_standard_library(function):
        return False
    names = list(inspect.signature(function).parameters)
    return len(names) == 1 and names[0] in RL_ARGUMENTS

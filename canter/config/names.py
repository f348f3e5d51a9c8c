"""Imports what a dotted name in a setting stands for, if a run may name it."""

import contextlib
import enum
import pkgutil
import re
from typing import Any

from canter.common.errors import CanterError, did_you_mean
from canter.config.aliases import is_in_rl_zoo, resolve_alias
from canter.config.fingerprints import fingerprint, import_path
from canter.config.functions import RULE, is_in_standard_library, may_be_called
from canter.config.objects import find_object, hold, is_local, name_for
from canter.config.zoo_imports import zoo_stand_ins

PATH = re.compile(r"[^\W\d]\w*([.:][^\W\d]\w*)+")
# The only standard classes that a run may name. An untrusted run could pass Popen to a wrapper that calls it.
BUILT_IN_CLASSES = (bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict)
AS_TEXT = " If it is meant as text, put it in quotes."
# The objects that --trust loaded from a run's pickles, by the names that they have in its spec.
UNPICKLED: dict[str, Any] = {}


def find_named(name: str) -> Any:
    """Import a class, a function, an enum member or a torch dtype, from `module:Name` or a dotted path."""
    found = _resolve(name, AS_TEXT)
    if _is_given(name):
        return found
    if name_of(found) is None and not may_be_called(found):
        raise _refusal(name, found, f"is not a class or a function.{AS_TEXT}")
    if isinstance(found, type) and is_in_standard_library(found) and found not in BUILT_IN_CLASSES:
        raise CanterError(f"{_dotted(name)} is in Python's standard library, whose classes a run cannot name.")
    return found


def find_callable(name: str) -> Any:
    """Import what a parameter that takes a function is given. Few classes pass, since it is sure to be called."""
    found = _resolve(name)
    if not (callable(found) if _is_given(name) else may_be_called(found)):
        raise _refusal(name, found, "is not a function.")
    return found


def stored_name(value: object) -> str:
    """Return a name by which `find_named` finds this object: its path if a run may name it, or else a local name."""
    own_name = getattr(value, "__name__", "")
    for path in (name_of(value), import_path(value), f"{getattr(value, '__module__', None) or 'numpy'}:{own_name}"):
        with contextlib.suppress(CanterError):
            if path and is_path(path) and find_named(path) is value:
                return path
    if not import_path(value):
        return name_for(value)
    hold(name := f"object:{own_name}#{fingerprint(value).digest}", value)
    return name


def is_path(text: object) -> bool:
    """Whether a text has the form of `module.name`, `module:name` or a local name."""
    return isinstance(text, str) and (is_local(text) or bool(PATH.fullmatch(text)))


def _is_given(name: str) -> bool:
    """Whether the user gave this very object, or trusted the run that holds it."""
    return _dotted(name) in UNPICKLED or name.startswith("object:")


def _dotted(name: str) -> str:
    return name.replace(":", ".")


def _resolve(name: str, hint: str = "") -> Any:
    if (dotted := _dotted(name)) in UNPICKLED:
        return UNPICKLED[dotted]
    if is_in_rl_zoo(current := resolve_alias(dotted)):
        raise CanterError(f"Canter has no stand-in for RL Zoo's {dotted}.")
    if is_local(name) or name.startswith("object:"):
        return find_object(name)
    try:
        with zoo_stand_ins():
            return pkgutil.resolve_name(name if current == dotted else current)
    except AttributeError as error:
        nearest = did_you_mean(error.name or "", dir(error.obj))
        raise CanterError(f"cannot import {dotted}: {error}.{nearest or hint}") from None
    except (ImportError, ValueError) as error:
        raise CanterError(f"cannot import {dotted}: {error}.{hint}") from None


def _refusal(name: str, found: object, problem: str) -> CanterError:
    if callable(found):
        return CanterError(f"a run cannot call {_dotted(name)}. {RULE}. Call it from a function in your own module.")
    return CanterError(f"{_dotted(name)} {problem}")


def name_of(value: object) -> str | None:
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, enum.Enum):
        return f"{name_of(type(value))}.{value.name}"
    return str(value).replace(".", ":") if name_of(type(value)) == "torch:dtype" else None

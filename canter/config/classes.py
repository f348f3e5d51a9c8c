"""Finds the class or function that a setting names, and checks its kind before anything calls it."""

import inspect
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from canter.common.errors import CanterError, SettingError, did_you_mean
from canter.common.extras import import_if_present
from canter.config.aliases import ZOO, is_in_rl_zoo, resolve_alias
from canter.config.callables import naming_the_setting, with_callables
from canter.config.functions import is_in_standard_library, is_own
from canter.config.names import UNPICKLED
from canter.config.objects import find_object, has_object, is_local
from canter.config.settings import ClassCall
from canter.config.signatures import constructor_parameters
from canter.config.typed_values import Scientific, from_data
from canter.config.values import as_fitted_number
from canter.config.zoo_imports import zoo_stand_ins

T = TypeVar("T")

ADVICE_FOR_ZOO_CLASSES = {
    "ParallelTrainCallback": "Remove it: `overlap: true` trains while the envs run.",
    "SaveVecNormalizeCallback": "Remove it: every checkpoint holds its own statistics.",
    "MaskVelocityWrapper": "Use the env's NoVel id, such as CartPoleNoVel-v1.",
}


def find_class(setting: str, path: str, kind: type[T]) -> type[T]:
    """Import the subclass of `kind` at a dotted `path`. Errors name the `setting` that gave the path."""
    if path in UNPICKLED and setting.startswith("policy"):
        return UNPICKLED[path]
    found = _find(setting, path)
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise _error(setting, path, f"'{path}' is not a subclass of {kind.__module__}.{kind.__name__}.")
    return found


def find_maker(setting: str, path: str, kind: type[T]) -> Callable[..., T]:
    """Like `find_class`, but also accept a function of the user's own, or a partial of such a class."""
    found = None if path in UNPICKLED else _find(setting, path)
    function = getattr(found, "func", found)  # of a partial
    if isinstance(found, type) or not callable(found) or isinstance(found, kind):
        return find_class(setting, path, kind)
    is_known = issubclass(function, kind) if isinstance(function, type) else is_own(function)
    return found if is_known else find_class(setting, path, kind)


def find_factory(setting: str, path: str, kind: type[T]) -> Callable[..., T]:
    """Like `find_class`, but also accept a factory function. Not just any, since a stored run may be untrusted."""
    found = _find(setting, path)
    if isinstance(found, type) and issubclass(found, kind):
        return found
    if path.startswith("object:") and callable(found) and not isinstance(found, type):  # the user gave this very one
        return found
    function = getattr(found, "func", found)  # of a partial
    is_function = callable(found) and (not isinstance(function, type) or issubclass(function, kind))
    if is_function and not is_in_standard_library(function) and (is_own(function) or _takes_an_env_first(found)):
        return found
    functions = "nor a function of your own, nor one whose first argument is named env"
    raise _error(setting, path, f"'{path}' is not a subclass of {kind.__module__}.{kind.__name__}, {functions}.")


def class_of(setting: str, path: str, kind: type[T]) -> type[T]:
    """Return the class that `path` names, or `kind` if it names a function, whose result is unknown."""
    found = find_factory(setting, path, kind)
    return found if isinstance(found, type) and issubclass(found, kind) else kind


def _takes_an_env_first(function: Callable[..., Any]) -> bool:
    try:
        return next(iter(inspect.signature(function).parameters), None) in ("env", "venv")
    except ValueError:  # a compiled function has no signature
        return False


def _find(setting: str, path: str) -> Any:
    if is_local(path) and (has_object(path) or not (setting.startswith("policy") and path.startswith("__main__."))):
        return find_object(path)
    module_path, _, name = resolve_alias(path).rpartition(":" if ":" in path else ".")
    if not all(part.isidentifier() for part in f"{module_path}.{name}".split(".")):
        raise _error(setting, path, f"'{path}' should be a class's dotted path, as in package.module.Class.")
    with zoo_stand_ins():
        module = None if is_in_rl_zoo(module_path) else import_if_present(module_path)
    if module is None and re.match(ZOO + "(wrappers|callbacks)", path):
        instead = ADVICE_FOR_ZOO_CLASSES.get(name, "Name a class of your own.")
        raise _error(setting, path, f"Canter has no stand-in for RL Zoo's {path}. {instead}")
    if module is None:
        reason = f"cannot import '{path}': there is no module '{module_path}'. Install it, or run from its folder."
        raise _error(setting, path, reason)
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        raise _error(setting, path, f"{module_path} has no '{name}'.{did_you_mean(name, dir(module))}") from None


def _error(setting: str, path: str, reason: str) -> SettingError:
    may_be_pickled = setting.startswith("policy") and path.startswith(("__main__.", "pickled."))
    hint = " If this is a saved run, --trust loads it from the run's pickles." if may_be_pickled else ""
    return SettingError(setting, f"{setting}: {reason}{hint}")


def find_function(name: str) -> Callable[..., Any]:
    """Import the function that `module:function` names."""
    module_name, _, function_name = name.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), function_name)) or module_name.endswith(".py"):
        raise CanterError(f"'{name}' should be module:function, with the module named as in an import statement.")
    if (module := import_if_present(module_name)) is None:
        raise CanterError(f"cannot import '{module_name}', for {name}. Install it, or run from its folder.")
    function = getattr(module, function_name, None)
    if not callable(function):
        raise CanterError(f"{module_name} has no function '{function_name}'.{did_you_mean(function_name, dir(module))}")
    return function


def instantiate(
    setting: str, call: ClassCall, kind: type[T], *args: Any, secrets: Mapping[str, Any] | None = None
) -> T:
    """Make the wrapper or callback that `call` describes, which must be of the class `kind`.

    :param args: The env or VecEnv to wrap, if any.
    :param secrets: The spec's secrets, which replace their markers in the arguments.
    """
    found = find_factory(setting, call.path, kind)
    signature = inspect.signature(found)
    try:
        signature.bind(*args, **call.kwargs)
    except TypeError as error:
        raise SettingError(setting, f"{setting}: {call.path} {error}.") from None
    parameters = constructor_parameters(found) if isinstance(found, type) else signature.parameters
    made = found(*args, **_fitted(call.kwargs, parameters, secrets, f"{setting}: {call.path}: "))
    # A function may change the env and hand it back.
    expected = next((base for base in kind.__mro__ if base.__name__ in ("Env", "VecEnv")), kind)
    if not isinstance(made, expected):
        raise SettingError(
            setting, f"{setting}: {call.path} returned {made!r}, which is not an instance of {expected.__name__}."
        )
    return made


def fit_to_signature(
    kwargs: Mapping[str, Any], signature: inspect.Signature, secrets: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Turn a spec's stored `kwargs` into the arguments to call with, revealing any `secrets`."""
    return _fitted(kwargs, signature.parameters, secrets)


def _fitted(
    kwargs: Mapping[str, Any],
    parameters: Mapping[str, inspect.Parameter],
    secrets: Mapping[str, Any] | None,
    prefix: str = "",
) -> dict[str, Any]:
    arguments = {}
    for name, data in kwargs.items():
        with naming_the_setting(name, prefix):
            parameter = parameters.get(name)
            arguments[name] = with_callables(from_data(fit_to_parameter(data, parameter), secrets), parameter)
    return arguments


def fit_to_parameter(data: Any, parameter: inspect.Parameter | None) -> Any:
    """Convert a list to a tuple, or text or 1e5 to a number, if the parameter's annotation or default asks so."""
    if parameter is None:
        return data
    expected = parameter.annotation if parameter.annotation is not parameter.empty else type(parameter.default)
    words = set(re.findall(r"\w+", str(expected).lower()))
    if isinstance(data, list) and "tuple" in words and "list" not in words:
        return {"$tuple": data}
    if words & {"int", "float"} and not words & {"str", "any"}:
        data = as_fitted_number(data)
        data = float(data) if isinstance(data, Scientific) else data
        return int(data) if "float" not in words and isinstance(data, float) and data.is_integer() else data
    return data

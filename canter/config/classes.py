"""Finds a class or a function that a setting names, and makes sure of its kind before anything calls it."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from canter.config.spec import ClassCall
from canter.config.values import as_number
from canter.errors import CanterError, SettingError, did_you_mean
from canter.extras import import_if_present

T = TypeVar("T")

_ZOO = r"(?:rl_zoo3|utils)\."
_OUR_WRAPPERS = (
    "FrameSkip|HistoryWrapperObsDict|(?:History|ActionNoise|ActionSmoothing|DelayedReward|TruncatedOnSuccess)Wrapper"
)
# The names in RL Zoo's files, today's and older ones, and what they stand for here.
ALIASES = {
    _ZOO + rf"wrappers\.({_OUR_WRAPPERS})": r"canter.wrappers.\1",
    _ZOO + r"wrappers\.DoneOnSuccessWrapper": "canter.wrappers.TruncatedOnSuccessWrapper",
    _ZOO + r"wrappers\.TimeFeatureWrapper": "sb3_contrib.common.wrappers.TimeFeatureWrapper",
    _ZOO + r"wrappers\.YAMLCompatResizeObservation": "gymnasium.wrappers.ResizeObservation",
    _ZOO + r"callbacks\.RawStatisticsCallback": "canter.callbacks.RawStatisticsCallback",
    r"gym(?:nasium)?\.wrappers\.(?:\w+\.)?Gray[sS]caleObservation": "gymnasium.wrappers.GrayscaleObservation",
    r"gym(?:nasium)?\.wrappers\.(?:\w+\.)?(\w+)": r"gymnasium.wrappers.\1",
    r"gym_minigrid\.(.*)": r"minigrid.\1",
    r"nn\.(.*)": r"torch.nn.\1",
    r"th\.(.*)": r"torch.\1",
    "HerReplayBuffer": "stable_baselines3.HerReplayBuffer",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike",
}
WITHOUT_STAND_IN = {
    "ParallelTrainCallback": "Remove it: `overlap: true` trains while the envs run.",
    "SaveVecNormalizeCallback": "Remove it: every checkpoint holds its own statistics.",
    "MaskVelocityWrapper": "Use the env's NoVel id, such as CartPoleNoVel-v1.",
}
# What a trusted run's pickles held, by the names that stand for it in the run's spec.
UNPICKLED: dict[str, Any] = {}


def current_name(path: str) -> str:
    return next((match.expand(name) for alias, name in ALIASES.items() if (match := re.fullmatch(alias, path))), path)


def find_class(setting: str, path: str, kind: type[T]) -> type[T]:
    def refuse(reason: str) -> SettingError:
        may_be_pickled = setting.startswith("policy") and path.startswith(("__main__.", "pickled."))
        hint = " If this is a saved run, --trust loads it from the run's pickles." * may_be_pickled
        return SettingError(setting, f"{setting}: {reason}{hint}")

    if path in UNPICKLED and setting.startswith("policy"):
        return UNPICKLED[path]
    module_path, _, name = current_name(path).rpartition(".")
    if not all(part.isidentifier() for part in (*module_path.split("."), name)):
        raise refuse(f"'{path}' should be a class's dotted path, as in package.module.Class.")
    # A user may have a `utils` of their own, but RL Zoo is never imported, even where it is installed.
    module = None if module_path.partition(".")[0] == "rl_zoo3" else import_if_present(module_path)
    if module is None and re.match(_ZOO + "(wrappers|callbacks)", path):
        raise refuse(
            f"Canter has no stand-in for RL Zoo's {path}. {WITHOUT_STAND_IN.get(name, 'Name a class of your own.')}"
        )
    if module is None:
        raise refuse(f"cannot import '{path}': there is no module '{module_path}'. Install it, or run from its folder.")
    found = getattr(module, name, None)
    if found is None:
        raise refuse(f"{module_path} has no '{name}'.{did_you_mean(name, dir(module))}")
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise refuse(f"'{path}' is not a subclass of {kind.__module__}.{kind.__name__}.")
    return found


def find_function(name: str) -> Callable[..., Any]:
    """From module:function."""
    module_name, _, function_name = name.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), function_name)) or module_name.endswith(".py"):
        raise CanterError(f"'{name}' should be module:function, with the module named as in an import statement.")
    if (module := import_if_present(module_name)) is None:
        raise CanterError(f"cannot import '{module_name}', for {name}. Install it, or run from its folder.")
    function = getattr(module, function_name, None)
    if not callable(function):
        raise CanterError(f"{module_name} has no function '{function_name}'.{did_you_mean(function_name, dir(module))}")
    return function


def instantiate(setting: str, call: ClassCall, kind: type[T], *args: object) -> T:
    found = find_class(setting, call.path, kind)
    signature = inspect.signature(found)
    try:
        signature.bind(*args, **call.kwargs)
    except TypeError as error:
        raise SettingError(setting, f"{setting}: {call.path} {error}.") from None
    return found(*args, **fit_to_signature(call.model_dump()["kwargs"], signature))


def fit_to_signature(kwargs: dict[str, Any], signature: inspect.Signature) -> dict[str, Any]:
    """Plain data has no tuples, and people quote numbers. A parameter's annotation or default says what was meant."""

    def fit(value: Any, parameter: inspect.Parameter | None) -> Any:
        if parameter is None:
            return value
        expected = parameter.annotation if parameter.annotation is not parameter.empty else type(parameter.default)
        words = set(re.findall(r"\w+", str(expected).lower()))
        if isinstance(value, list) and "tuple" in words and "list" not in words:
            return tuple(value)
        if words & {"int", "float"} and not words & {"str", "any"}:
            value = as_number(value)
            return int(value) if "float" not in words and isinstance(value, float) and value.is_integer() else value
        return value

    return {name: fit(value, signature.parameters.get(name)) for name, value in kwargs.items()}

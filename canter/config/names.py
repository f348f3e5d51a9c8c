"""Resolves the dotted names in settings, including their short forms and RL Zoo's old ones."""

import enum
import pkgutil
import re
import sys
from typing import Any

from canter.common.errors import CanterError
from canter.config.objects import find_object, has_object, is_local

ZOO = r"(?:rl_zoo3|utils)\."
_OUR_WRAPPERS = (
    "FrameSkip|HistoryWrapperObsDict|(?:History|ActionNoise|ActionSmoothing|DelayedReward|TruncatedOnSuccess)Wrapper"
)
# Patterns for the names in RL Zoo's current and older files, and their replacements.
ALIASES = {
    ZOO + rf"wrappers\.({_OUR_WRAPPERS})": r"canter.wrappers.\1",
    ZOO + r"wrappers\.DoneOnSuccessWrapper": "canter.wrappers.TruncatedOnSuccessWrapper",
    ZOO + r"wrappers\.TimeFeatureWrapper": "sb3_contrib.common.wrappers.TimeFeatureWrapper",
    ZOO + r"wrappers\.YAMLCompatResizeObservation": "gymnasium.wrappers.ResizeObservation",
    ZOO + r"callbacks\.RawStatisticsCallback": "canter.callbacks.RawStatisticsCallback",
    r"gym(?:nasium)?\.wrappers\.(?:\w+\.)?Gray[sS]caleObservation": "gymnasium.wrappers.GrayscaleObservation",
    r"gym(?:nasium)?\.wrappers\.(?:\w+\.)?(\w+)": r"gymnasium.wrappers.\1",
    r"gym_minigrid\.(.*)": r"minigrid.\1",
    r"nn\.(.*)": r"torch.nn.\1",
    r"np\.(.*)": r"numpy.\1",
    r"th\.(.*)": r"torch.\1",
    "HerReplayBuffer": "stable_baselines3.HerReplayBuffer",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike",
}
# The only standard classes that a run may name. An untrusted run could pass Popen to a wrapper that calls it.
BUILT_IN_CLASSES = (bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict)
# The objects that --trust loaded from a run's pickles, by the names that they have in its spec.
UNPICKLED: dict[str, Any] = {}


def resolve_alias(path: str) -> str:
    """Return the importable form of a dotted path, which may be one of the ALIASES."""
    return next((match.expand(name) for alias, name in ALIASES.items() if (match := re.fullmatch(alias, path))), path)


def is_in_rl_zoo(path: str) -> bool:
    """Whether a path is in `rl_zoo3`, which is never imported. Its old name, `utils`, may be the user's module."""
    return path.partition(".")[0] == "rl_zoo3"


def find_named(name: str) -> Any:
    """Import a class, an enum member or a torch dtype, from `module:Name` or a dotted path."""
    if (dotted := name.replace(":", ".")) in UNPICKLED:
        return UNPICKLED[dotted]
    if is_in_rl_zoo(current := resolve_alias(dotted)):
        raise CanterError(f"Canter has no stand-in for RL Zoo's {dotted}.")
    try:
        is_held = is_local(name) and has_object(name)
        found = find_object(name) if is_held else pkgutil.resolve_name(name if current == dotted else current)
    except (AttributeError, ImportError, ValueError) as error:
        raise CanterError(f"cannot import {dotted}: {error}. If it is meant as text, put it in quotes.") from None
    if name_of(found) is None:
        raise CanterError(f"{dotted} is not a class. If it is meant as text, put it in quotes.")
    if isinstance(found, type) and is_in_standard_library(found) and found not in BUILT_IN_CLASSES:
        raise CanterError(f"{dotted} is in Python's standard library, whose classes a run cannot name.")
    return found


def is_in_standard_library(value: object) -> bool:
    return str(getattr(value, "__module__", None) or "builtins").partition(".")[0] in sys.stdlib_module_names


def name_of(value: object) -> str | None:
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, enum.Enum):
        return f"{name_of(type(value))}.{value.name}"
    return str(value).replace(".", ":") if name_of(type(value)) == "torch:dtype" else None

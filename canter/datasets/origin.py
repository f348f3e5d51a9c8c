"""Compares the env that data was recorded in with the one that it is read for. Nothing that data names is imported."""

import contextlib
import inspect
import json
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from canter.common.errors import CanterError
from canter.config.aliases import resolve_alias
from canter.config.classes import fit_to_parameter
from canter.config.credentials import SECRET, hide_secrets
from canter.config.spec import RunSpec
from canter.config.typed_values import EXACT, NAME, tag_of, to_data
from canter.datasets.episodes import header_of

# Wrappers that change no step, and those that leave the meaning of observations and actions as it is.
PASSIVE_WRAPPERS = {
    *("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection"),
    *("HumanRendering", "Monitor", "DataCollector", "ActionMaskFromInfo", "ActionMasker"),
}
KEEPING_OBSERVATIONS = {
    *("TimeLimit", "ClipAction", "StickyAction", "NormalizeReward", "TransformReward", "ClipReward", "FrameSkip"),
    *("ActionNoiseWrapper", "ActionSmoothingWrapper", "SteeringRateLimit", "JerkPenalty", "DelayedRewardWrapper"),
    "TruncatedOnSuccessWrapper",
}
# Canter's internal wrappers, as a Minari dataset names them. Stored datasets also have canter.pipeline.
INTERNAL_WRAPPERS = ("canter.vec_env.", "canter.pipeline.", "canter.datasets.", "canter.teleop.")
NOT_OF_THE_TASK = ("render_mode", "disable_env_checker")


class Origin(NamedTuple):
    """The env that data was recorded in, in the form of Canter's header, with secrets hidden."""

    env: str | None
    env_kwargs: dict[str, Any]
    env_wrapper: list[dict[str, Any]]  # each has a path, and kwargs or None where those are unknown
    encoder: str | None = None
    has_types: bool = False  # if not, tuples and arrays were stored as lists, and paths and classes as text
    is_from_env_spec: bool = False  # if so, the wrappers include those that the env is registered with

    @classmethod
    def of_header(cls, header: dict[str, Any]) -> "Origin":
        arguments = hide_secrets(header.get("env_kwargs") or {}, "env_kwargs", {})
        wrappers = hide_secrets(header.get("env_wrapper") or [], "env_wrapper", {})
        return cls(header.get("env"), arguments, wrappers, header.get("encoder"), header["format_version"] > 1)

    @classmethod
    def of_env_spec(cls, stated: dict[str, Any], defaults: dict[str, Any]) -> "Origin":
        """Read an EnvSpec's JSON, as Minari stores it. Only arguments that differ from `defaults` are kept."""
        given = (stated.get("kwargs") or {}) | {"max_episode_steps": stated.get("max_episode_steps")}
        arguments = {
            name: value
            for name, value in hide_secrets(given, "env_kwargs", {}).items()
            if name not in NOT_OF_THE_TASK and not _same(_untyped(value), _untyped(defaults.get(name)))
        }
        wrappers = [_call(each["entry_point"], each.get("kwargs")) for each in stated.get("additional_wrappers") or ()]
        return cls(stated["id"], arguments, wrappers, is_from_env_spec=True)


class Differences(NamedTuple):
    text: str  # "was recorded with ...", or empty
    in_env: bool  # its id or its arguments
    in_observations: bool


class TargetEnv:
    """The env that data is read for."""

    def __init__(self, spec: RunSpec, env: gym.Env[Any, Any]) -> None:
        self._origin = Origin.of_header(header_of(spec))
        layers = [_call(each.entry_point, each.kwargs) for each in (env.spec.additional_wrappers if env.spec else ())]
        self._all_wrappers = [call for call in layers if not call["path"].startswith(INTERNAL_WRAPPERS)]
        self._parameters, self.defaults = _parameters_of(type(env.unwrapped)), _defaults_of(type(env.unwrapped))
        if registration := gym.registry.get(spec.env_id):
            self.defaults |= _storable(registration.kwargs) | {"max_episode_steps": registration.max_episode_steps}
        self.defaults = hide_secrets(self.defaults, "env_kwargs", {})

    def compare(self, recorded: Origin) -> Differences:
        here = self._origin._replace(env_wrapper=self._all_wrappers) if recorded.is_from_env_spec else self._origin
        theirs = [call for call in recorded.env_wrapper if _name(call) not in PASSIVE_WRAPPERS]
        ours = [call for call in here.env_wrapper if _name(call) not in PASSIVE_WRAPPERS]
        differs = {
            "env": recorded.env != here.env,
            "env_kwargs": not self._same_arguments(recorded),
            "env_wrapper": not _same_wrappers(theirs, ours),
            "encoder": recorded.encoder != here.encoder and not recorded.is_from_env_spec,
        }
        theirs, ours = ([call for call in calls if not _keeps_observations(call)] for calls in (theirs, ours))
        keys = [key for key in differs if differs[key]]
        named = [f"{key} {_shown(getattr(recorded, key))} (here {_shown(getattr(here, key))})" for key in keys]
        return Differences(
            f"was recorded with {'; '.join(named)}" if named else "",
            differs["env"] or differs["env_kwargs"],
            differs["encoder"] or not _same_wrappers(theirs, ours),
        )

    def _same_arguments(self, recorded: Origin) -> bool:
        def value(origin: Origin, name: str) -> Any:
            data = fit_to_parameter(origin.env_kwargs.get(name, self.defaults.get(name)), self._parameters.get(name))
            return _typed(data) if recorded.has_types else _untyped(data)

        names = {*recorded.env_kwargs, *self._origin.env_kwargs} - set(NOT_OF_THE_TASK)
        return all(_same(value(recorded, name), value(self._origin, name)) for name in names)


def _same_wrappers(theirs: list[dict[str, Any]], ours: list[dict[str, Any]]) -> bool:
    def same(one: dict[str, Any], other: dict[str, Any]) -> bool:
        kind = _loaded(other["path"])
        if (_loaded(one["path"]) or one["path"]) != (kind or other["path"]):
            return False
        if one.get("kwargs") is None or other.get("kwargs") is None:
            return True
        defaults = hide_secrets(_defaults_of(kind), "env_wrapper", {}) if kind else {}
        return _same(_untyped(defaults | one["kwargs"]), _untyped(defaults | other["kwargs"]))

    return len(theirs) == len(ours) and all(map(same, theirs, ours))


def _keeps_observations(call: dict[str, Any]) -> bool:
    kind = _loaded(call["path"])
    return _name(call) in KEEPING_OBSERVATIONS or (isinstance(kind, type) and issubclass(kind, gym.RewardWrapper))


def _name(call: dict[str, Any]) -> str:
    """The class name of a known library's wrapper, or else "". A user's wrapper of that name may do anything."""
    path = resolve_alias(call["path"])
    is_known = path.startswith(("gymnasium.", "stable_baselines3.", "sb3_contrib.", "minari.", "canter."))
    return path.rpartition(".")[2] if is_known else ""


def _loaded(path: str) -> Any:
    """The class at `path`, if its module is imported already. One class may have several paths."""
    module, _, name = resolve_alias(path).rpartition(".")
    return vars(sys.modules[module]).get(name) if sys.modules.get(module) else None


def _call(entry_point: str, kwargs: dict[str, Any] | None) -> dict[str, Any]:
    if kwargs:
        kwargs = hide_secrets(_storable(kwargs), "env_wrapper", {})
    return {"path": entry_point.replace(":", "."), "kwargs": kwargs}


def _parameters_of(creator: Any) -> Mapping[str, inspect.Parameter]:
    with contextlib.suppress(TypeError, ValueError):  # compiled code may have no signature
        return inspect.signature(creator).parameters
    return {}


def _defaults_of(creator: Any) -> dict[str, Any]:
    parameters = _parameters_of(creator).items()
    return _storable({name: each.default for name, each in parameters if each.default is not each.empty})


def _storable(arguments: dict[str, Any]) -> dict[str, Any]:
    stored = {}
    for name, value in arguments.items():
        with contextlib.suppress(CanterError):  # no dataset could state it
            stored[name] = to_data(value)
    return stored


def _typed(data: Any) -> Any:
    """Typed data without the tags that make no difference to the env."""
    if (tag := tag_of(data)) == SECRET:
        return data[tag].get("shown")
    if tag == EXACT:
        return _typed(data[tag])
    if tag == NAME:
        return {NAME: resolve_alias(data[tag].replace(":", "."))}
    if isinstance(data, dict):
        return {key: _typed(value) for key, value in data.items()}
    return list(map(_typed, data)) if isinstance(data, list) else data


def _untyped(data: Any) -> Any:
    """Typed data as plain JSON would hold it."""
    if isinstance(data, list):
        return list(map(_untyped, data))
    if not isinstance(data, dict):
        return data
    if (tag := tag_of(data)) is None:
        return {key: _untyped(value) for key, value in data.items()}
    inner = _typed(data) if tag == SECRET else _untyped(data[tag])
    if tag == "$numpy":
        return np.reshape(inner["values"], inner.get("shape", ())).tolist()
    if tag in ("$dict", "$ordered_dict"):
        return {str(key): value for key, value in inner}
    if tag == "$float":
        return float(inner)
    return inner.replace(":", ".") if tag == NAME else inner


def _same(one: Any, other: Any) -> bool:
    """Equality under which 1 equals 1.0, and NaN equals NaN."""
    return bool(one == other) or json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _shown(data: Any) -> str:
    return json.dumps(_typed(data) or None, ensure_ascii=False)

"""A search space: which settings a study varies, and over what."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optuna
import pydantic
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from canter.algos.registry import find_algo
from canter.common.errors import CanterError, describe_validation_error
from canter.config.credentials import hide_secrets
from canter.config.own_algos import is_own_algo
from canter.config.presets import PRESETS, Entry
from canter.config.request import Request
from canter.config.schedules import STOCK_SCHEDULES, is_custom_schedule, parse_schedule
from canter.config.settings import Settings
from canter.config.settings_data import CLASS_CALL_SETTINGS, Exact, parse_setting, plain_data, setting_to_data
from canter.config.spec import RunSpec
from canter.config.typed_values import EXACT, tag_of
from canter.config.types import Frozen, Number, Positive
from canter.config.values import as_number
from canter.config.variables import with_variables
from canter.config.yaml_file import read_yaml
from canter.training.pools.names import as_text

SPACES = PRESETS / "spaces"
ABSENT: Any = object()  # stands for no value, since None is a value that a setting can have


class Dimension(Frozen):
    """What is searched for one setting: a range, or a list of choices."""

    low: Number | None = None
    high: Number | None = None
    log: bool = False
    step: Positive | None = None
    type: Literal["float", "int"] | None = None
    choices: list[pydantic.JsonValue] | None = pydantic.Field(None, min_length=1)
    also_scored: bool = False  # for an env's argument: whether the evaluation's env gets it too

    @pydantic.model_validator(mode="after")
    def _is_complete(self) -> "Dimension":
        if [self.low, self.high].count(None) != (2 if self.choices else 0):
            raise ValueError("give both low and high, or else choices")
        if self.low is not None and self.high is not None:
            if self.low >= self.high or (self.log and (self.low <= 0 or self.step)):
                raise ValueError("low must be below high. With log, it must be above 0, and there is no step")
            if self.type == "int" and not self.has_whole_bounds:
                raise ValueError("with type: int, low, high and step must be whole numbers")
        return self

    @property
    def has_whole_bounds(self) -> bool:
        return all(number % 1 == 0 for number in (self.low, self.high, self.step) if number is not None)

    @property
    def distribution(self) -> BaseDistribution:
        if self.choices:
            return CategoricalDistribution([_as_param(choice) for choice in self.choices])
        assert self.low is not None
        assert self.high is not None
        if self.type == "int":
            return IntDistribution(int(self.low), int(self.high), self.log, int(self.step or 1))
        return FloatDistribution(self.low, self.high, self.log, self.step)

    def suggest(self, trial: optuna.Trial, name: str) -> Any:
        match self.distribution:
            case IntDistribution(low=low, high=high, log=log, step=step):
                return trial.suggest_int(name, low, high, log=log, step=step)
            case FloatDistribution() as span:
                return trial.suggest_float(name, span.low, span.high, log=span.log, step=span.step)
        return trial.suggest_categorical(name, [_as_param(choice) for choice in self.choices or ()])

    def value_of(self, param: Any) -> Any:
        """The setting's value that Optuna's param stands for."""
        return next((choice for choice in self.choices or () if _as_param(choice) == param), param)

    def param_of(self, value: Any) -> Any:
        """Optuna's param for a setting's value, or ABSENT if the value lies outside this dimension."""
        if self.choices:
            return next((_as_param(choice) for choice in self.choices if choice == value), ABSENT)
        number = schedule.start if (schedule := parse_schedule(value)) else as_number(value)
        is_inside = type(number) in (int, float) and self.distribution._contains(number)
        return (int(number) if self.type == "int" else float(number)) if is_inside else ABSENT

    def __str__(self) -> str:
        if self.choices:
            return " | ".join(map(as_text, self.choices))
        parts = [f"{self.low:g} to {self.high:g}"]
        if self.type == "int":
            parts.append("whole numbers")
        if self.log:
            parts.append("log scale")
        return ", ".join(parts)


Space = dict[str, Dimension]


def read_space(source: Path | Mapping[str, Any] | None, spec: RunSpec) -> tuple[str, Space]:
    """Read a space, by default the algorithm's own. Returns its name for messages, and its dimensions by setting."""
    is_shipped, exact = source is None, Exact.kinds if isinstance(source, Mapping) else ()
    if isinstance(source, Mapping):
        origin, content = "space", dict(source)
    else:
        stock = spec.base_algo or spec.algo
        if is_shipped and is_own_algo(stock):
            raise CanterError(f"{spec.algo_name} inherits no algorithm that has a search space. Give one with --space.")
        origin = str(source or f"hyperparams/spaces/{stock}.yml")
        content = read_yaml(source or SPACES / f"{stock}.yml")
    if isinstance(content, dict):  # it may have an entry for each env
        content = next((content[key] for key in (spec.env, spec.env_id, "default") if key in content), content)
    if not content or not isinstance(content, dict):
        raise CanterError(f"{origin} holds no search space. Write, say, 'gamma: {{low: 0.9, high: 0.99}}'.")
    space: Space = {}
    for name, value in content.items():
        if exact and isinstance(value, tuple):
            raise CanterError(f"{origin}: {name}: a tuple could be a range or choices. Give a list, or low and high.")
    for name, description in _flattened(content if exact else with_variables(content, origin)):
        if is_shipped and name.startswith("policy_kwargs.") and (spec.init_from or spec.trained_agent):
            continue  # the agent to start from fixes the network
        if is_shipped and name in ("noise_type", "noise_std") and (spec.noise or "action_noise" in spec.hyperparams):
            continue
        if is_shipped and name in STOCK_SCHEDULES and is_custom_schedule(spec.hyperparams.get(name)):
            continue  # a sampled number would replace it
        try:
            if any(f"{name}.".startswith(f"{other}.") or other.startswith(f"{name}.") for other in space):
                raise CanterError("it is searched twice.")
            space[name] = _typed(name, Dimension.model_validate(_as_data(name, description, exact)), spec)
        except pydantic.ValidationError as error:
            raise CanterError(f"{origin}: {name}: {describe_validation_error(error)}") from None
        except CanterError as error:
            raise CanterError(f"{origin}: {name}: {error}") from None
    return origin, space


def current_value(spec: RunSpec, name: str) -> Any:
    """The value of a dotted setting in the spec, or else the algorithm's default, or else ABSENT."""
    value: Any = find_algo(spec.algo).defaults | spec.model_dump(include=set(Settings.model_fields)) | spec.as_preset()
    for part in name.split("."):
        value = value.get(part, ABSENT) if isinstance(value, dict) else ABSENT
    return value[EXACT] if tag_of(value) == EXACT else value


def as_setting(preset: RunSpec, name: str, dimension: Dimension, value: Any) -> Any:
    """What a sampled value sets. A range for a setting that has a schedule searches the schedule's start."""
    schedule = None if dimension.choices else parse_schedule(preset.hyperparams.get(name))
    return str(schedule.starting_at(value)) if schedule else value


def apply(spec: RunSpec, space: Space, values: Mapping[str, Any], origin: str) -> RunSpec:
    """The spec with the sampled values in place of its own. Errors name `origin`."""
    request = Request(spec.algo, spec.env, None, spec.gym_packages, Entry("the preset", spec.as_preset()))
    for name, value in values.items():
        request.override(origin, {name: as_setting(spec, name, space[name], value)})
    changed = request.spec(spec.seed)
    # Evaluation keeps the preset's env arguments, or a trial could win by raising its own reward weights.
    hidden = {key for name in values if not space[name].also_scored for key in _env_arguments(name, values[name], spec)}
    own = {name: value for name, value in spec.for_evaluation().env_kwargs.items() if name in hidden}
    update = {name: getattr(changed, name) for name in (*Settings.model_fields, "hyperparams")}
    update["eval_env_kwargs"] = changed.eval_env_kwargs | own
    update["training_only_kwargs"] = sorted({*spec.training_only_kwargs, *hidden - own.keys()})
    # A sampled value is used or refused, so that a trial's params are what it ran with.
    update["user_settings"] = spec.user_settings | {name.partition(".")[0] for name in values}
    return spec.model_copy(update=update)


def _env_arguments(name: str, value: Any, spec: RunSpec) -> list[str]:
    """The top-level keys of `env_kwargs` that this searched setting changes."""
    head, _, rest = name.partition(".")
    if head != "env_kwargs":
        return []
    return [rest.partition(".")[0]] if rest else [*(value or ()), *spec.env_kwargs]


def _flattened(mapping: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, BaseDistribution):
            yield f"{prefix}{key}", _description_of(value)
        elif isinstance(value, range | np.ndarray):
            yield f"{prefix}{key}", {"choices": np.asarray(value).tolist()}
        elif tag_of(value) or not isinstance(value, dict):
            yield f"{prefix}{key}", {"choices": value if isinstance(value, list) else [value]}
        elif value and not value.keys() & Dimension.model_fields:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _description_of(distribution: BaseDistribution) -> dict[str, Any]:
    if isinstance(distribution, IntDistribution):
        return vars(distribution) | {"type": "int", "step": None if distribution.log else distribution.step}
    return vars(distribution) | ({"type": "float"} if isinstance(distribution, FloatDistribution) else {})


def _as_data(name: str, description: dict[Any, Any], exact: tuple[type, ...]) -> dict[str, Any]:
    choices = description.get("choices")
    if not isinstance(choices, list | tuple):
        return dict(plain_data(description))
    rest = {key: value for key, value in description.items() if key != "choices"}
    return {**plain_data(rest), "choices": [_choice(name, each, exact) for each in choices]}


def _choice(name: str, value: Any, exact: tuple[type, ...]) -> Any:
    value = parse_setting(name, value, exact)
    data = setting_to_data(name, value, exact)
    if hide_secrets(data, name, {}) != data:
        raise CanterError("a study stores its choices, so none may hold a secret. Give that outside the space.")
    is_one_call = name in CLASS_CALL_SETTINGS and value is not None and not isinstance(value, list | tuple)
    return data[0] if is_one_call else data


def _typed(name: str, dimension: Dimension, spec: RunSpec) -> Dimension:
    """Give a range its type. Whole bounds mean integers, unless the setting is known to take floats."""
    if dimension.choices:
        return dimension
    takes_fractions = name.endswith(("_weight", "_std", "_coef")) or type(current_value(spec, name)) is float
    inferred = "int" if dimension.has_whole_bounds and not takes_fractions else "float"
    return dimension.model_copy(update={"type": dimension.type or inferred})


def _as_param(choice: Any) -> Any:
    """Optuna stores only plain values."""
    return json.dumps(choice) if isinstance(choice, list | dict) else choice

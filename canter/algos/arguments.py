"""Turns a spec's plain data into a constructor's arguments, checked against its own signature."""

import inspect
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal

import pydantic
import torch
from pydantic import Field
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import LinearSchedule

from canter.algos.registry import find_algo
from canter.common.errors import SettingError, describe_validation_error, did_you_mean
from canter.config.classes import find_class
from canter.config.names import UNPICKLED, resolve_alias
from canter.config.spec import RunSpec, Settings
from canter.config.typed_values import from_data, tag_of
from canter.config.types import Count, Fraction, Integer, Number, Positive
from canter.config.values import as_number

# Constructor arguments that Canter supplies, and what to use instead.
RESERVED = {
    "env": "--env",
    "seed": "--seed",
    "device": "--device",
    "tensorboard_log": "--tensorboard-log",
    "verbose": "--verbose",
    "action_noise": "noise, or noise_type and noise_std",
}
SUPPLIED_TO_POLICIES = ("observation_space", "action_space", "lr_schedule")

# These replace SB3's annotations that admit values that crash it later, or that it silently cannot learn with.
NotNegative = Annotated[Number, Field(ge=0)]
NARROWER_TYPES: dict[str, Any] = {
    "batch_size": Count,
    "beta": NotNegative,
    "buffer_size": Count,
    "ent_coef": Number | Annotated[str, Field(pattern=r"^auto(_[\d.e-]+)?$")],
    "gae_lambda": Fraction,
    "gamma": Fraction,
    "gradient_steps": Annotated[Integer, Field(ge=-1)],
    "learning_starts": Annotated[Integer, Field(ge=0)],
    "max_weight": Annotated[Number, Field(ge=1)],
    "n_delta": Count,
    "n_epochs": Count,
    "n_steps": Count,
    "policy_delay": Count,
    "policy_kwargs.n_critics": Count,
    "policy_kwargs.net_arch": list[Count] | dict[str, list[Count]] | None,
    "scale_update_rate": Fraction,
    "target_noise_clip": NotNegative,
    "target_policy_noise": NotNegative,
    "tau": Fraction,
    "train_freq": Count | tuple[Count, Literal["step", "episode"]],
    "validation_split": Annotated[Number, Field(ge=0, lt=1)],
}


def policy_class(spec: RunSpec) -> type[BasePolicy]:
    aliases = find_algo(spec.algo).policies
    assert spec.policy is not None, "the spec's policy must be resolved"
    if spec.policy in aliases:
        return aliases[spec.policy]
    if "." in spec.policy:
        return find_class("policy", spec.policy, BasePolicy)  # type: ignore[type-abstract]
    hint = did_you_mean(spec.policy, aliases) or f" Choose from {', '.join(aliases)}."
    raise SettingError("policy", f"{spec.algo} has no policy '{spec.policy}'.{hint}")


def constructor_arguments(spec: RunSpec) -> dict[str, Any]:
    """Return the arguments that the spec sets, as fresh objects, since SB3 changes them in place."""
    if name := next((name for name in spec.hyperparams if name in RESERVED), None):
        raise SettingError(name, f"{name} cannot be set here. Use {RESERVED[name]}.")
    model_class = find_algo(spec.algo).model_class
    given = spec.model_dump()["hyperparams"]
    arguments = _checked(spec.algo, model_class, given, also_known=Settings.model_fields)
    if isinstance(arguments.get("ent_coef"), str) and not find_algo(spec.algo).off_policy:
        raise SettingError("ent_coef", f"ent_coef: {spec.algo} needs a number, not '{arguments['ent_coef']}'.")
    if arguments.get("policy_kwargs") and spec.policy:
        arguments["policy_kwargs"] = _checked(
            spec.policy, policy_class(spec), arguments["policy_kwargs"], "policy_kwargs."
        )
    return from_data(arguments)


def with_defaults(spec: RunSpec) -> dict[str, Any]:
    """Return every constructor argument's value: the spec's, or else the constructor's default."""
    return find_algo(spec.algo).defaults | constructor_arguments(spec)


def _checked(
    owner: str,
    constructor: Callable[..., Any],
    given: Mapping[str, Any],
    prefix: str = "",
    also_known: Iterable[str] = (),
) -> dict[str, Any]:
    parameters = dict(inspect.signature(constructor).parameters)
    if stock := getattr(constructor, "hands_arguments_to", None):  # a policy of ours, with **kwargs
        own = {name: each for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY}
        parameters = {**inspect.signature(stock).parameters, **own}
    known = [name for name in parameters if not name.startswith("_") and name not in SUPPLIED_TO_POLICIES]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    checked = {}
    for name, value in given.items():
        setting = prefix + name
        if name not in known and not takes_any:
            raise SettingError(setting, f"{owner} has no setting '{name}'.{did_you_mean(name, [*known, *also_known])}")
        annotation = parameters[name].annotation if name in known else inspect.Parameter.empty
        if not _is_usable(annotation):
            annotation = _inherited_annotation(constructor, name)
        try:
            checked[name] = _convert(setting, value, NARROWER_TYPES.get(setting, annotation))
        except pydantic.ValidationError as error:
            raise SettingError(setting, f"{setting}: {describe_validation_error(error)}") from None
    return checked


def _inherited_annotation(constructor: Any, name: str) -> Any:
    """Find an argument's type in the bases of a class that hands `**kwargs` on, or has no annotations."""
    signatures = (inspect.signature(base.__init__).parameters for base in constructor.__mro__)
    annotations = (parameters[name].annotation for parameters in signatures if name in parameters)
    return next(filter(_is_usable, annotations), Any)


def _is_usable(annotation: Any) -> bool:
    return annotation is not inspect.Parameter.empty and not isinstance(annotation, str)


def _convert(setting: str, value: Any, annotation: Any) -> Any:
    if setting == "policy_kwargs.features_extractor_kwargs" or (annotation is Any and "." in setting):
        return _with_classes(setting, value)
    if setting == "policy_kwargs.optimizer_kwargs" and isinstance(value, dict) and isinstance(value.get("betas"), list):
        return value | {"betas": tuple(value["betas"])}
    if tag_of(value) and "." in setting:  # it came with its type
        return value
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    options = typing.get_args(annotation) if is_union else (annotation,)
    if value is None and type(None) in options:
        return value
    if setting.endswith("net_arch") and isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]  # the form before SB3 1.8
    if any(option is Callable or typing.get_origin(option) is Callable for option in options):
        return _number_or_schedule(setting, value)
    for option in options:
        if typing.get_origin(option) is type:
            return find_class(setting, str(value), typing.get_args(option)[0])
    annotation = {int: Integer, float: Number}.get(annotation, annotation)
    return pydantic.TypeAdapter(annotation, config={"arbitrary_types_allowed": True}).validate_python(value)


def _with_classes(setting: str, value: Any) -> Any:
    """Import the classes in the arguments of the user's own network, where nn.ReLU can only mean the class."""
    if isinstance(value, dict) and tag_of(value) in (None, "$tuple"):
        return {key: _with_classes(setting, part) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_classes(setting, part) for part in value]
    if isinstance(value, str) and (value in UNPICKLED or resolve_alias(value).startswith(("torch.nn.", "pickled."))):
        return find_class(setting, value, torch.nn.Module)
    return value


def _number_or_schedule(setting: str, value: Any) -> float | LinearSchedule:
    is_linear = isinstance(value, str) and value.startswith("lin_")
    start = as_number(value.removeprefix("lin_") if is_linear else value)
    if isinstance(start, str):
        raise SettingError(
            setting, f"{setting}: '{value}' is not a schedule. Write a number, or lin_0.001 to fall to 0."
        )
    number: float = pydantic.TypeAdapter(Positive if is_linear else NotNegative).validate_python(start)
    # SB3's own class, so that the zip opens without Canter.
    return LinearSchedule(number, 0.0, 1.0) if is_linear else number

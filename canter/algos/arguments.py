"""Turns a spec's plain data into a constructor's arguments, checked against its own signature."""

import inspect
import math
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal

import pydantic
import torch
from pydantic import Field
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy

from canter.algos.own_arguments import own_argument, stand_in_for, stock_parameter
from canter.algos.registry import find_algo
from canter.algos.schedules import check_starting_rate, number_or_schedule
from canter.common.errors import CanterError, SettingError, describe_validation_error, did_you_mean
from canter.config.aliases import resolve_alias
from canter.config.callables import naming_the_setting, with_callables
from canter.config.classes import find_class, find_maker
from canter.config.names import UNPICKLED, find_callable, find_named, is_path
from canter.config.objects import has_object, local_names_in
from canter.config.parameters import takes_callable
from canter.config.settings import Settings
from canter.config.settings_data import KNOWN_TYPES
from canter.config.signatures import constructor_parameters
from canter.config.spec import RunSpec
from canter.config.typed_values import from_data, tag_of
from canter.config.types import Count, Fraction, Integer, NotNegative, Number
from canter.config.values import as_fitted_number, is_expression

# Constructor arguments that Canter supplies, and what to use instead.
RESERVED = {
    "env": "--env",
    "seed": "--seed",
    "device": "--device",
    "tensorboard_log": "--tensorboard-log",
    "verbose": "--verbose",
}
SUPPLIED_TO_POLICIES = ("observation_space", "action_space", "lr_schedule")
REPLAY_BUFFER = ("replay_buffer_class", "replay_buffer_kwargs")
# Mappings of arguments, and the argument beside each that names the class that they go to.
RECEIVERS = {f"{part}_kwargs": f"{part}_class" for part in ("features_extractor", "replay_buffer", "rollout_buffer")}
TORCH_FUNCTIONS = ("torch.nn.functional.", "torch.nn.init.")

# These replace SB3's annotations that admit values that crash it later, or that it silently cannot learn with.
NARROWER_TYPES: dict[str, Any] = {
    "batch_size": Count,
    "beta": NotNegative,
    "buffer_size": Count,
    "ent_coef": Number | Annotated[str, Field(pattern=r"^auto(_[\d.e-]+)?$")],
    "entropy_per_action": Annotated[Number, Field(lt=math.log(2))],  # a uniform action's, which no policy exceeds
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
    if "." in spec.policy or ":" in spec.policy:
        return find_class("policy", spec.policy, BasePolicy)  # type: ignore[type-abstract]
    hint = did_you_mean(spec.policy, aliases) or f" Choose from {', '.join(aliases)}."
    raise SettingError("policy", f"{spec.algo} has no policy '{spec.policy}'.{hint}")


def constructor_arguments(spec: RunSpec, learns: bool = True) -> dict[str, Any]:
    """Return the arguments that the spec sets. Mappings are fresh, since SB3 changes them in place.

    :param learns: False for a model that only acts. Its schedules and its noise are then not looked for.
    """
    if name := next((name for name in spec.hyperparams if name in RESERVED), None):
        raise SettingError(name, f"{name} cannot be set here. Use {RESERVED[name]}.")
    model_class = find_algo(spec.algo).model_class
    given = spec.model_dump()["hyperparams"]
    if not learns:
        is_whole = find_algo(spec.algo).own_class and all(map(has_object, local_names_in(given)))
        left_out = ("action_noise", *(() if is_whole else REPLAY_BUFFER))  # the user's class may build on its buffer
        given = {name: data for name, data in given.items() if name not in left_out}
        parameters = constructor_parameters(model_class)
        given = {name: stand_in_for(name, data, parameters.get(name)) for name, data in given.items()}
    arguments = _checked(spec, spec.algo, model_class, given, also_known=Settings.model_fields)
    if arguments.get("policy_kwargs") and spec.policy:
        arguments["policy_kwargs"] = _checked(
            spec, spec.policy, policy_class(spec), given["policy_kwargs"], "policy_kwargs."
        )
    if learns:
        with naming_the_setting("learning_rate"):
            check_starting_rate(model_class, arguments)
    return arguments


def with_defaults(spec: RunSpec, learns: bool = True) -> dict[str, Any]:
    """Return every constructor argument's value: the spec's, or else the constructor's default."""
    return find_algo(spec.algo).defaults | constructor_arguments(spec, learns)


def _checked(
    spec: RunSpec,
    owner: str,
    constructor: type,
    given: Mapping[str, Any],
    prefix: str = "",
    also_known: Iterable[str] = (),
) -> dict[str, Any]:
    parameters = dict(constructor_parameters(constructor))
    if stock := getattr(constructor, "hands_arguments_to", None):  # a policy of ours, with **kwargs
        parameters = {**constructor_parameters(stock), **parameters}
    known = [name for name in parameters if not name.startswith("_") and name not in SUPPLIED_TO_POLICIES]
    # A policy may take any names from its **kwargs.
    signature = inspect.signature(constructor).parameters.values()
    takes_any = prefix and not stock and any(each.kind is each.VAR_KEYWORD for each in signature)
    arguments = {}
    for name, data in given.items():
        setting = prefix + name
        if name not in known and not takes_any:
            raise SettingError(setting, f"{owner} has no setting '{name}'.{did_you_mean(name, [*known, *also_known])}")
        try:
            with naming_the_setting(setting):
                if prefix:
                    arguments[name] = _policy_argument(spec, setting, data, constructor, parameters.get(name))
                else:
                    arguments[name] = _algo_argument(spec, data, constructor, parameters[name])
        except pydantic.ValidationError as error:
            raise SettingError(setting, f"{setting}: {describe_validation_error(error)}") from None
    for name, receiver in RECEIVERS.items():
        if type(arguments.get(name)) is dict and isinstance(arguments.get(receiver), type):
            inner = constructor_parameters(arguments[receiver])
            with naming_the_setting(prefix + name):
                arguments[name] = {key: with_callables(part, inner.get(key)) for key, part in arguments[name].items()}
    return arguments


def _algo_argument(spec: RunSpec, data: Any, model_class: type, parameter: inspect.Parameter) -> Any:
    """Check an argument that SB3 has as SB3's. Any other is the user's own, and arrives unchanged."""
    name, stock = parameter.name, stock_parameter(model_class, parameter.name)
    if stock is None:
        return own_argument(data, parameter, spec.n_timesteps)
    try:
        return _stock_argument(spec, name, data, stock.annotation)
    except pydantic.ValidationError:
        # A subclass that declares it again may take more, such as a schedule for `ent_coef`.
        is_unannotated = parameter.annotation is parameter.empty
        is_widened = isinstance(data, str | list | dict) if is_unannotated else parameter.annotation != stock.annotation
        if not is_widened or (type(data) in (int, float) and isinstance(parameter.annotation, str)):
            raise
        return own_argument(data, parameter, spec.n_timesteps)


def _stock_argument(spec: RunSpec, name: str, data: Any, annotation: Any) -> Any:
    if name == "action_noise":
        noise = find_callable(data) if is_path(data) else from_data(data)
        if not isinstance(noise, ActionNoise | None):
            example = "NormalActionNoise(np.zeros(2), 0.1 * np.ones(2))"
            raise CanterError(f"give one of SB3's noise objects, such as {example}, or use the setting noise.")
        return noise
    if name == "policy_kwargs" and type(data) is dict and not tag_of(data):
        return data if spec.policy else from_data(data)  # the policy's own parameters decide
    if name == "ent_coef" and annotation is float:
        return _convert(spec, name, data, Number)
    return from_data(_convert(spec, name, data, NARROWER_TYPES.get(name, annotation)))


def _policy_argument(spec: RunSpec, setting: str, data: Any, policy: type, parameter: inspect.Parameter | None) -> Any:
    name = setting.removeprefix("policy_kwargs.")
    if parameter and takes_callable(parameter):
        return with_callables(from_data(data), parameter, spec.n_timesteps)
    if parameter and _is_usable(parameter.annotation):
        annotation = parameter.annotation
    else:
        annotation = _inherited_annotation(policy, name)
    if annotation is Any and name in KNOWN_TYPES and is_path(data):  # these are stored without a tag
        return find_named(data)
    converted = _convert(spec, setting, data, NARROWER_TYPES.get(setting, annotation))
    return with_callables(from_data(converted), parameter, spec.n_timesteps)


def _inherited_annotation(constructor: Any, name: str) -> Any:
    """Find an argument's type in the bases of a class that hands `**kwargs` on, or has no annotations."""
    signatures = (inspect.signature(base.__init__).parameters for base in constructor.__mro__)
    annotations = (parameters[name].annotation for parameters in signatures if name in parameters)
    return next(filter(_is_usable, annotations), Any)


def _is_usable(annotation: Any) -> bool:
    return annotation is not inspect.Parameter.empty and not isinstance(annotation, str)


def _convert(spec: RunSpec, setting: str, value: Any, annotation: Any) -> Any:
    if setting == "policy_kwargs.features_extractor_kwargs" or (annotation is Any and "." in setting):
        return _with_classes(setting, value)
    if setting == "policy_kwargs.optimizer_kwargs" and isinstance(value, dict) and not tag_of(value):
        value = {name: as_fitted_number(part) if is_expression(part) else part for name, part in value.items()}
        return value | {"betas": tuple(value["betas"])} if isinstance(value.get("betas"), list) else value
    if tag_of(value) and "." in setting:  # it came with its type
        return value
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    options = typing.get_args(annotation) if is_union else (annotation,)
    if value is None and type(None) in options:
        return value
    if setting.endswith("net_arch") and isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]  # the form before SB3 1.8
    if any(option is Callable or typing.get_origin(option) is Callable for option in options):
        return value if "." in setting else number_or_schedule(value, spec.n_timesteps)
    for option in options:
        if typing.get_origin(option) is type:
            # SB3 only calls a policy's classes, so `lambda: nn.LeakyReLU(0.2)` serves as one.
            return (find_maker if "." in setting else find_class)(setting, str(value), typing.get_args(option)[0])
    annotation = {int: Integer, float: Number}.get(annotation, annotation)
    value = from_data(value) if tag_of(value) else value
    return pydantic.TypeAdapter(annotation, config={"arbitrary_types_allowed": True}).validate_python(value)


def _with_classes(setting: str, value: Any) -> Any:
    """Import the classes in the arguments of the user's own network, where nn.ReLU can only mean the class."""
    if isinstance(value, dict) and tag_of(value) in (None, "$tuple"):
        return {key: _with_classes(setting, part) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_classes(setting, part) for part in value]
    if isinstance(value, str) and resolve_alias(value).startswith(TORCH_FUNCTIONS):
        return find_named(value)
    if isinstance(value, str) and (value in UNPICKLED or resolve_alias(value).startswith(("torch.nn.", "pickled."))):
        return find_class(setting, value, torch.nn.Module)
    return value

"""Converts settings to the data that a spec stores. Arguments that go on to other code keep their types."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from canter.common.errors import CanterError
from canter.common.text import Name
from canter.config.aliases import resolve_alias
from canter.config.names import is_path, stored_name
from canter.config.sb3_objects import as_sb3_call
from canter.config.schedules import STOCK_SCHEDULES, Schedule, parse_schedule
from canter.config.settings import Settings
from canter.config.typed_values import EXACT, NAME, Scientific, tag_of, to_data
from canter.config.values import as_computed_number, as_fitted_number, as_list, is_expression, parse_value

ENV_ARGUMENTS = ("env_kwargs", "eval_env_kwargs")
CLASS_CALL_SETTINGS = ("env_wrapper", "vec_env_wrapper", "callback")  # the settings that hold a list of ClassCall
# SB3's arguments that are stored without tags, so that a benchmark or a study finds its runs however they are spelt.
KNOWN_TYPES = ("net_arch", "activation_fn", "features_extractor_class", "optimizer_class", "optimizer_kwargs.betas")
KEYWORD_MAPPINGS = ("", "optimizer_kwargs", "features_extractor_kwargs")
NEVER_PARSED = ("vae_path", "dataset", "skillset", "noise", "eval_env")
# The arguments of the stock algorithms. Their types are known, so they too are stored without tags.
STOCK_MAPPINGS = ("policy_kwargs", "replay_buffer_kwargs", "rollout_buffer_kwargs")
STOCK_CLASSES = ("replay_buffer_class", "rollout_buffer_class")
STOCK_ARGUMENTS = {*STOCK_MAPPINGS, *STOCK_CLASSES, *STOCK_SCHEDULES, "action_noise", "train_freq"}
STOCK_ARGUMENTS |= {"alive_bonus_offset", "batch_size", "beta", "buffer_size", "cg_damping", "cg_max_steps", "ent_coef"}
STOCK_ARGUMENTS |= {"exploration_final_eps", "exploration_fraction", "exploration_initial_eps", "gae_lambda", "gamma"}
STOCK_ARGUMENTS |= {"gradient_steps", "learning_starts", "line_search_max_iter", "line_search_shrinking_factor"}
STOCK_ARGUMENTS |= {"logstd_coef", "max_grad_norm", "max_weight", "n_critic_updates", "n_delta", "n_epochs", "n_steps"}
STOCK_ARGUMENTS |= {"n_eval_episodes", "n_top", "normalize_advantage", "optimize_memory_usage", "policy_delay", "tau"}
STOCK_ARGUMENTS |= {"rms_prop_eps", "scale_update_rate", "sde_sample_freq", "shared_optimizer", "stats_window_size"}
STOCK_ARGUMENTS |= {"sub_sampling_factor", "target_entropy", "target_kl", "target_noise_clip", "target_policy_noise"}
STOCK_ARGUMENTS |= {"target_update_interval", "top_quantiles_to_drop_per_net", "use_rms_prop", "use_sde", "vf_coef"}
STOCK_ARGUMENTS |= {"entropy_per_action", "use_sde_at_warmup", "validation_split", "zero_policy"}


class Exact(dict[str, Any]):
    """Settings from Python or a flag, where every type can be written. Values of `kinds` are tagged `$exact`."""

    kinds: ClassVar[tuple[type, ...]] = (list, str, float)


class FromYaml(Exact):
    """Settings from YAML, where a list may mean a tuple and text a number, but 2.0 is still not an integer."""

    kinds = (float,)


def parse_setting(name: str, value: Any, exact: tuple[type, ...] = ()) -> Any:
    """Parse a setting that is given as text, as RL Zoo's files give mappings: "dict(net_arch=[64])".

    :param exact: As in `setting_to_data`.
    """
    if type(value) is not str or "." in name or name in NEVER_PARSED:
        return value
    if name in Settings.model_fields or name in STOCK_ARGUMENTS:
        return parse_value(value)
    # An argument of the user's own algorithm may be text. Only YAML has no other way to write an expression.
    return parse_value(value) if str not in exact and is_expression(value) else value


def setting_to_data(name: str, value: Any, exact: tuple[type, ...] = ()) -> Any:
    """Convert the value of the setting `name`, which may be dotted.

    :param exact: The types to tag `$exact`: `Exact.kinds` or `FromYaml.kinds`, by where the value came from.
    """
    head, _, rest = name.partition(".")
    if head in ENV_ARGUMENTS and rest:
        return _argument(value, exact, is_nested="." in rest)
    if head in ENV_ARGUMENTS and isinstance(value, Mapping):
        return _arguments(value, exact)
    if head in CLASS_CALL_SETTINGS and not rest and value is not None:
        return [_call(item, exact) for item in as_list(value)]
    if head in STOCK_MAPPINGS:
        return _model_argument(rest, value)
    if head in Settings.model_fields:
        return plain_data(value)
    if name in STOCK_SCHEDULES:
        return _schedule(value)
    if name in STOCK_CLASSES or (name == "train_freq" and isinstance(value, list | tuple)):
        return plain_data(value)
    if name in STOCK_ARGUMENTS and _is_scalar(value):
        return plain_data(as_computed_number(value))
    return _own_argument(value, exact, is_nested=bool(rest))


def plain_data(value: Any) -> Any:
    """Convert a value without tags, for Canter's own settings, which pydantic checks. A class becomes its path."""
    if value is None or type(value) in (bool, int, float, str) or tag_of(value):
        return value
    if isinstance(value, Name | Scientific):
        return str(value) if isinstance(value, str) else float(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if isinstance(value, Mapping):
        return {_key(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, type) and value.__qualname__ == value.__name__:
        return f"{value.__module__}.{value.__name__}"
    if callable(value):
        return _dotted(stored_name(value))
    raise CanterError(f"a run cannot store {value!r}. Use numbers, text, lists, mappings, classes and functions.")


def _dotted(name: str) -> str:
    """Write `module:name` as it would be typed, so that a function and its path are stored alike."""
    return name if name.startswith("object:") or "." in name.partition(":")[2] else name.replace(":", ".")


def _is_scalar(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray | np.generic)
    return value.ndim == 0 if is_array else value is None or type(value) in (bool, int, float, Scientific, str)


def _schedule(value: Any) -> Any:
    """Store a schedule in one form, however it was given."""
    if (call := as_sb3_call(value)) and call.name == "LinearSchedule":
        start, end, fraction = numbers = list(call.arguments.values())
        is_plain = all(isinstance(number, int | float) and 0 <= number < 1e308 for number in numbers)
        if is_plain and start and fraction == 1:
            return str(Schedule("lin", start, end))
    if schedule := parse_schedule(value):
        is_zoos = schedule.shape == "lin" and value.count("_") == 1  # which stored runs have as it was typed
        return str(schedule) if not is_zoos and parse_schedule(str(schedule)) else value
    if _is_scalar(value):
        return _dotted(value) if is_path(value) else plain_data(as_computed_number(value))
    data = to_data(value, holds_objects=True)
    return _dotted(data[NAME]) if tag_of(data) == NAME else data


def _own_argument(value: Any, exact: tuple[type, ...], is_nested: bool) -> Any:
    """Convert an argument of the user's own algorithm, or an object such as `action_noise`."""
    if is_expression(value) and not is_nested:
        return {EXACT: value}  # or it would be parsed when the run's settings are read again
    return _argument(value, exact, is_nested, holds_objects=True)


def _key(key: Any) -> str:
    if not isinstance(name := plain_data(key), str):
        raise CanterError(f"the key {key!r} should be a name")
    return name


def _argument(value: Any, exact: tuple[type, ...], is_nested: bool = False, holds_objects: bool = False) -> Any:
    keeps_tags = exact != Exact.kinds  # in Python, a dict is only ever a dict
    data = to_data(value, keeps_tags, holds_objects=holds_objects)
    is_whole_float = type(data) is float and data.is_integer()
    might_be_fitted = isinstance(data, list) or as_fitted_number(data) is not data or is_whole_float
    return {EXACT: data} if type(value) in exact and might_be_fitted and not is_nested else data


def _arguments(values: Mapping[Any, Any], exact: tuple[type, ...]) -> dict[str, Any]:
    return {_key(name): _argument(value, exact) for name, value in values.items()}


def _call(item: Any, exact: tuple[type, ...]) -> Any:
    """Convert a wrapper or a callback: a path, {path: arguments}, or a stored ClassCall."""
    if not isinstance(item, Mapping):
        return plain_data(item)
    return {
        plain_data(key): _arguments(part, exact) if isinstance(part, Mapping) else plain_data(part)
        for key, part in item.items()
    }


def _model_argument(name: str, value: Any) -> Any:
    """Convert a part of `policy_kwargs` or `replay_buffer_kwargs`. `name` is its dotted name within them."""
    if name.partition(".")[0] == "net_arch":
        value = _with_arithmetic(value)
    if name in KNOWN_TYPES:
        return plain_data(value)
    if isinstance(value, Mapping) and not tag_of(value) and name in KEYWORD_MAPPINGS:
        return {_key(key): _model_argument(f"{name}.{key}".lstrip("."), part) for key, part in value.items()}
    return _with_layers_as_text(to_data(value, holds_objects=True))


def _with_arithmetic(sizes: Any) -> Any:
    if type(sizes) is dict:
        return {key: _with_arithmetic(part) for key, part in sizes.items()}
    if type(sizes) is list:
        return list(map(_with_arithmetic, sizes))
    return parse_value(sizes) if is_expression(sizes) else sizes


def _with_layers_as_text(data: Any) -> Any:
    """Store torch's layer classes as plain dotted paths, which building the model resolves."""
    if tag_of(data) == NAME and resolve_alias(path := data[NAME].replace(":", ".")).startswith("torch.nn."):
        return path
    if isinstance(data, dict) and not tag_of(data):
        return {key: _with_layers_as_text(part) for key, part in data.items()}
    return list(map(_with_layers_as_text, data)) if isinstance(data, list) else data

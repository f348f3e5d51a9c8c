"""What a run cannot store, and a resume must be given again: secrets, callback objects and other Python objects."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canter.common.errors import CanterError
from canter.config.credentials import hide_replaced_secrets
from canter.config.env_forms import name_of_env, with_env
from canter.config.objects import is_local
from canter.config.own_algos import name_of_algo
from canter.config.presets import Entry, is_yaml
from canter.config.request import Request, settings_in, split_callbacks
from canter.config.settings_data import Exact
from canter.config.spec import RunSpec
from canter.config.typed_values import to_data
from canter.config.values import as_list, assign, parse_assignments
from canter.runs.record import Record

KEEPS = "a resumed run keeps its {}. For a new run from its weights, use -i (trained_agent)."


def objects_again(spec: RunSpec, options: dict[str, Any], from_config: Mapping[str, Any]) -> dict[str, Any]:
    """Take what stands for the run's objects of a script or a notebook. Returns the fields of the spec that change.

    :param options: The arguments of the resume. Those that are taken are removed.
    :param from_config: The settings of the run's Python config, if it has one.
    """
    changed = spec
    if (algo := options.pop("algo", None)) is not None:
        changed = changed.model_copy(update={"algo": _replacement("algo", spec.algo, name_of_algo(algo))})
    for setting in ("env", "eval_env"):
        if (env := options.pop(setting, None)) is not None:
            _replacement(setting, getattr(spec, setting), name_of_env(env, setting))
            changed = with_env(changed, **{"env": None, setting: env})
    with_objects = [name for name, data in spec.as_preset().items() if _without_objects(data) != data]
    given = {**from_config, **options}
    if settings := {name: options.pop(name, given[name]) for name in with_objects if name in given}:
        changed = _with_settings(changed, settings)
    return {name: value for name, value in changed.model_dump().items() if value != spec.model_dump().get(name)}


def _replacement(setting: str, stored: str | None, given: str) -> str:
    if given != stored and not is_local(stored or ""):
        raise CanterError(KEEPS.format(setting))
    return given


def _with_settings(spec: RunSpec, settings: Mapping[str, Any]) -> RunSpec:
    """The objects in these settings may be new ones, but all else in them must be as it was."""
    request = Request(spec.algo, spec.env, None, spec.gym_packages, Entry("the run", spec.as_preset()))
    request.override("canter.resume", Exact(settings))
    new = request.spec(spec.seed)
    for name in settings:
        if _without_objects(new.as_preset().get(name)) != _without_objects(spec.as_preset()[name]):
            raise CanterError(KEEPS.format(f"{name}, and takes only the objects in it again"))
    fields = {name if name in RunSpec.model_fields else "hyperparams" for name in settings}
    return spec.model_copy(update={name: getattr(new, name) for name in fields})


def _without_objects(data: Any) -> Any:
    if isinstance(data, dict):
        return {_without_objects(key): _without_objects(part) for key, part in data.items()}
    if isinstance(data, list):
        return list(map(_without_objects, data))
    return None if isinstance(data, str) and is_local(data) else data


def secrets_again(spec: RunSpec, given: Mapping[str, Any]) -> dict[str, Any]:
    """The secrets among the given env arguments, which the run could not store. Any other change is refused."""
    secrets = dict(spec.secrets)
    for setting, values in given.items():
        arguments = stored = getattr(spec, setting)
        for key, value in (parse_assignments(values) if isinstance(values, list) else values).items():
            arguments = assign(arguments, {key: to_data(value)})
        if hide_replaced_secrets(arguments, stored, setting, secrets) != stored:
            raise CanterError(
                f"a resumed run keeps its {setting}, and takes only its secrets again, a nested one by its dotted "
                "name. For a new run from its weights, use -i (trained_agent)."
            )
    return secrets


def config_again(record: Record, config: Path | None) -> dict[str, Any]:
    """Run the Python config that the run was made from, which the user must name, and return its settings."""
    if config and is_yaml(config):
        raise CanterError(f"a resumed run keeps its settings, so {config} would be ignored. Leave -conf out.")
    if record.python_config and not config:
        raise CanterError(
            "this run was made from a Python config, which runs only if you name it again. "
            f"Add: {shlex.join(['-conf', record.python_config])}"
        )
    return settings_in(config, record.spec) if config else {}


def callback_objects_again(record: Record, given: Any, from_config: Mapping[str, Any]) -> list[Any]:
    """The callback objects of a resume: those that are given, or else those of the run's Python config."""
    if given is not None:
        return as_list(given)
    callbacks = split_callbacks(from_config.get("callback"))[0]
    if record.has_callback_objects and not callbacks:
        raise CanterError(
            "this run had callback objects, which a run cannot store. "
            "Pass them again with canter.resume(run, callback=...), or callback=[] to go on without."
        )
    return callbacks

"""Keeps code that is stored in a run from running, unless the user gives `--trust`."""

import base64
import contextlib
import json
import pickle
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from canter.common.errors import CanterError
from canter.common.reading import Archive, reading
from canter.common.text import strings_in
from canter.config.aliases import resolve_alias
from canter.config.names import UNPICKLED
from canter.config.objects import MissingObjectError, find_object, has_object, hold, is_local, label_of, local_names_in
from canter.config.settings_data import plain_data
from canter.config.spec import RunSpec
from canter.config.typed_values import to_data

HINT = "If you trust this run, add --trust (in Python, trust=True)."


def check_imports(settings: object, folder: Path, trust: bool, is_run: bool = True) -> None:
    """Refuse settings that name a program, or a module inside `folder`. With `trust`, put `folder` on `sys.path`.

    :param is_run: False for a lone zip, whose folder may hold the user's own code.
    """
    folder = folder.resolve()
    if trust:
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        return
    if not is_run and any(Path(entry).resolve().is_relative_to(folder) for entry in sys.path):
        return  # a lone zip, among the user's own code
    for name in set(strings_in(settings, with_keys=True)):
        parts = resolve_alias(name).partition(":")[0].split(".")
        if not all(map(str.isidentifier, parts)):
            continue
        if "__main__" in parts[1:]:
            raise CanterError(f"{folder} names '{name}', and importing that would start a program. {HINT}")
        for file in _files_to_import(parts, folder):
            if file.is_relative_to(folder) and not file.is_relative_to(Path(sys.prefix).resolve()):
                raise CanterError(f"the run names '{name}', which is code in its own folder ({file}). {HINT}")


def pickled_objects(spec: RunSpec) -> dict[str, bytes]:
    """Return a checkpoint's members for the model's classes and functions that no other process can import.

    The objects of an env, a wrapper or a callback are never stored, since they may hold secrets.
    """
    members = {}
    for name in filter(has_object, _objects_of_the_model(spec)):
        with contextlib.suppress(Exception):  # then the user must give it again
            members[_member_for(name)] = cloudpickle.dumps(find_object(name))
    return members


def unpickle_objects(path: Path, spec: RunSpec) -> None:
    """Unpickle those of `pickled_objects` that the present script or notebook does not define. This runs their code."""
    with reading(path), Archive(path) as archive:
        names = [name for name in _objects_of_the_model(spec) if _member_for(name) in archive.namelist()]
        pickles = {name: archive.member(_member_for(name)) for name in names}
    for name, content in pickles.items():
        is_defined = has_object(name) if name.startswith("object:") else label_of(name) in dir(sys.modules["__main__"])
        try:
            if not is_defined:
                hold(name, pickle.loads(content))
        except Exception as error:
            raise CanterError(f"cannot unpickle the {label_of(name)} of {path}: {error}") from None


def check_algo_class(spec: RunSpec, path: Path) -> None:
    """Refuse a checkpoint whose algorithm class this process lacks, and say how to get it."""
    if is_local(spec.algo) and not has_object(spec.algo):
        raise CanterError(
            f"{path} was trained with {spec.algo_name}, a class of a script or a notebook. Define that class before "
            f"you open the run, or let Canter unpickle the stored one. {HINT}"
        )


def check_objects_to_learn(spec: RunSpec) -> None:
    """Refuse to resume a run whose model needs a function or an object that this process lacks."""
    for setting, data in spec.hyperparams.items():
        if missing := [name for name in local_names_in(data) if not has_object(name)]:
            raise CanterError(
                f"the run's {setting} holds {label_of(missing[0])}, from a script or a notebook. Pass it again, as in "
                f"canter.resume(run, {setting}=...), or let Canter unpickle the stored one. {HINT}"
            )


@contextlib.contextmanager
def suggesting_trust(spec: RunSpec) -> Iterator[None]:
    """If building the spec's model fails for an object that this process lacks, say that its checkpoint has a copy."""
    try:
        yield
    except CanterError as error:
        for setting, data in spec.hyperparams.items():
            for missing in map(MissingObjectError, local_names_in(data)):
                if str(missing) in str(error):
                    raise CanterError(f"{setting}: {missing} Canter can unpickle the stored one. {HINT}") from None
        raise


def _objects_of_the_model(spec: RunSpec) -> list[str]:
    return local_names_in([spec.algo, spec.policy, spec.hyperparams])


def _member_for(name: str) -> str:
    return f"canter/objects/{re.sub(r'[:#]', '.', name)}.pkl"


def unpickle_policy(path: Path) -> dict[str, Any]:
    """Unpickle a zip's policy_class and policy_kwargs, which runs its code. Objects become names for `find_class`."""
    with reading(path), Archive(path) as archive:
        data = json.loads(archive.member("data")) if "data" in archive.namelist() else {}
    found = {}
    for field in ("policy_class", "policy_kwargs"):
        value = data.get(field)
        try:
            found[field] = _named(field, pickle.loads(content) if (content := pickle_in(value)) else value)
        except Exception as error:
            raise CanterError(f"cannot unpickle the {field} of {path}: {error}") from None
    return found


def pickle_in(field: object) -> bytes | None:
    """Return the pickle that SB3 stored in a field of a zip's `data`, or None if the field is plain JSON."""
    return base64.b64decode(field[":serialized:"]) if isinstance(field, dict) and ":serialized:" in field else None


def _named(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _named(name, part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [_named(f"{key}_{index}", part) for index, part in enumerate(value)]
        return parts if isinstance(value, list) else tuple(parts)
    if not isinstance(value, type):
        with contextlib.suppress(CanterError):
            return to_data(value)
    name = f"pickled.{key}"
    with contextlib.suppress(CanterError):
        name = plain_data(value)
    if isinstance(name, str) and not isinstance(value, str):
        UNPICKLED[name] = value
    return name


def _files_to_import(parts: list[str], folder: Path) -> Iterator[Path]:
    """Yield the files that importing a dotted name would run, searching `sys.path` and then `folder`."""
    search = [*sys.path, str(folder)]
    for count, part in enumerate(parts, 1):
        if module := sys.modules.get(".".join(parts[:count])):
            search = list(getattr(module, "__path__", ()))
        elif found := PathFinder.find_spec(part, search):
            # A namespace package's own list would search sys.path anew.
            inside = [str(Path(entry, part)) for entry in search]
            search = list(found.submodule_search_locations or ()) if found.origin else inside
            if found.origin:
                origin = Path(found.origin)
                yield origin.parent.resolve() / origin.name
        else:
            return

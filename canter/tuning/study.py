"""Finds or creates the study that a command refers to."""

import contextlib
import itertools
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import optuna
import pydantic

from canter.common.errors import CanterError, describe_validation_error, did_you_mean
from canter.common.files import check_version, prepare_output, write_text
from canter.common.reading import read_metadata, reading
from canter.common.wording import worded
from canter.config.own_algos import matches_algo
from canter.config.own_code import Code, changed_modules
from canter.config.spec import RunSpec, without_module
from canter.runs.folder import env_name
from canter.training.pools.jobs import ACCEPT_HINT
from canter.training.pools.names import folder_name, names_in, quoted
from canter.tuning.definition import FORMAT_VERSION, Definition
from canter.tuning.options import Search
from canter.tuning.storage import Storage

KEY = "canter"  # the user attribute of a study that holds its definition
ACCEPTED = "accepted code"  # the one that holds the digests of later code for which its trials still count
PREFIX, POINTER, DATABASE = "study_", "study.json", "study.db"


@dataclass(frozen=True)
class Study:
    optuna: optuna.Study
    storage: Storage
    definition: Definition

    @property
    def name(self) -> str:
        return self.optuna.study_name


def open_study(
    wanted: Definition, code: Code, log_folder: Path, search: Search, keeps_direction: bool
) -> tuple[Study, Path]:
    """Open or create a study, and return it with its folder.

    Without a `study_name`, it is the first numbered study that has this definition and this code, or else a new one.
    With `keeps_direction`, a named study's own direction takes the place of the wanted one.
    """
    name, accepts_changes = search.study_name, search.accept_code_changes
    preset = wanted.preset
    shared = Storage(search.storage) if search.storage else None
    wanted = wanted.model_copy(update={"code": code.digests})
    of_other_code, about_code = None, ""  # the latest study that differs only in its code, and how it does
    for candidate, folder in _places(preset, log_folder, search):
        if of_other_code and accepts_changes and not _exists(candidate, folder, shared):
            named = search.model_copy(update={"study_name": of_other_code})
            return open_study(wanted, code, log_folder, named, keeps_direction)
        storage = shared or Storage(str(folder / DATABASE))
        with storage.wrapping_errors(), storage.exclusive():
            found = optuna.create_study(
                storage=storage.backend, study_name=candidate, direction=wanted.direction, load_if_exists=True
            )
            if is_new := KEY not in found.user_attrs and not found.trials:
                # Optuna prunes by the direction that the study was created with, which may have been by another tool.
                directions = [each.name.lower() for each in found.directions]
                if directions != [wanted.direction]:
                    if not name:
                        continue
                    raise other_direction(name, " and ".join(directions), wanted.direction)
                found.set_user_attr(KEY, wanted.model_dump())
            if not name and KEY not in found.user_attrs:
                continue
            stored = _definition_of(found)
            if name and keeps_direction:
                wanted = wanted.model_copy(update={"direction": stored.direction})
            elif name and stored.direction != wanted.direction:
                raise other_direction(name, stored.direction, wanted.direction)
            differences = stored.differences(wanted)
            if not differences and _counts_for(found, stored, code, bool(name and accepts_changes)):
                break
        if not differences:
            verb = "may have" if stored.code is None else "has"
            changed = ", ".join(changed_modules(stored.code or {}, code.digests))
            of_other_code = candidate
            about_code = f"code {verb} changed since the study '{candidate}' began ({changed})"
        if name and differences:
            raise CanterError(
                f"the study '{name}' differs in {', '.join(differences)}, so scores would not compare. "
                "Repeat its command, or choose another --study-name."
            )
        if name:
            hint = f"Choose another --study-name. {ACCEPT_HINT}"
            raise CanterError(f"your {about_code}, so scores would not compare. {hint}")
    if is_new and of_other_code:
        hint = worded(f"{ACCEPT_HINT} Name it with --study-name.")
        print(f"Your {about_code}, so its trials are not used. {hint}", file=sys.stderr)
    pointer = {"format_version": FORMAT_VERSION, "name": candidate, "algo": preset.algo, "env": preset.env_id}
    prepare_output(folder / POINTER)
    write_text(folder / POINTER, json.dumps(pointer | {"storage": storage.name if shared else None}, indent=2) + "\n")
    ours = wanted.model_copy(update={"preset": preset.model_copy(update={"seed": stored.preset.seed})})
    return Study(found, storage, ours), folder


def stored_definitions(spec: RunSpec, log_folder: Path, search: Search) -> dict[str, Definition]:
    """The studies that a command for this algorithm and env could continue, by name. It creates none."""
    shared, definitions = Storage(search.storage) if search.storage else None, {}
    for name, folder in _places(spec, log_folder, search):
        if not _exists(name, folder, shared):
            break
        storage = shared or Storage(str(folder / DATABASE))
        with storage.wrapping_errors(), storage.exclusive(), contextlib.suppress(KeyError):  # it is still being made
            if KEY in (found := optuna.load_study(storage=storage.backend, study_name=name)).user_attrs:
                definitions[name] = _definition_of(found)
    return definitions


def _places(spec: RunSpec, log_folder: Path, search: Search) -> Iterator[tuple[str, Path]]:
    """The name and the folder of the named study, or else of each numbered one."""
    numbered = (f"{spec.algo_name}-{env_name(spec.env)}-{number}" for number in itertools.count(1))
    parent = log_folder / spec.algo_name
    for name in [search.study_name] if search.study_name else numbered:
        folder = parent / folder_name(name, PREFIX + quoted(name), names_in(parent), PREFIX)
        is_of_another_storage = (folder / POINTER).exists() and (folder / DATABASE).exists() == bool(search.storage)
        if search.study_name or not is_of_another_storage:
            yield name, folder


def other_direction(name: str, stored: str, wanted: str) -> CanterError:
    return CanterError(
        f"the study '{name}' was made to {stored}, so it cannot {wanted}. "
        "Give its own --direction, or choose another --study-name."
    )


def _exists(name: str, folder: Path, shared: Storage | None) -> bool:
    if shared is None:
        return (folder / DATABASE).exists()
    with shared.wrapping_errors():
        return name in optuna.get_all_study_names(shared.backend)


def _counts_for(study: optuna.Study, stored: Definition, code: Code, accepts_changes: bool) -> bool:
    """Whether the study's trials count for this code. If it stored no digests, the files must predate its trials."""
    accepted = study.user_attrs.get(ACCEPTED, [])
    if (stored.code or {}) == code.digests or code.digest in accepted:
        return True
    starts = [trial.datetime_start for trial in study.trials if trial.datetime_start]
    is_unchanged = stored.code is None and not accepted and (not starts or code.is_untouched_since(min(starts)))
    if accepts_changes or is_unchanged:
        study.set_user_attr(ACCEPTED, [*accepted, code.digest])
        return True
    return False


def find_study(
    log_folder: Path, storage_name: str | None, name: str | None, algo: str | None, env: str | None
) -> Study:
    """Open a study that exists. Without a storage, it is the newest one in the log folder that matches."""
    if storage_name is None:
        storage_name, name = _latest_in(log_folder, algo, {"name": name, "env": env and without_module(env)})
    storage = Storage(storage_name, must_exist=True)
    with storage.wrapping_errors():
        names = optuna.get_all_study_names(storage.backend)
        if name not in names and (name or len(names) != 1):
            hint = did_you_mean(name or "", names) or f" It has: {', '.join(names) or 'none'}."
            raise CanterError(f"--study-name should name a study in {storage.name}.{hint}")
        found = optuna.load_study(storage=storage.backend, study_name=name)
        return Study(found, storage, _definition_of(found))


def _latest_in(log_folder: Path, algo: str | None, wanted: dict[str, str | None]) -> tuple[str, str]:
    for path in sorted(log_folder.glob(f"*/{PREFIX}*/{POINTER}"), key=lambda path: path.stat().st_mtime, reverse=True):
        with reading(path):
            pointer = json.loads(read_metadata(path))
            check_version(path, pointer["format_version"], FORMAT_VERSION)
            is_of_algo = algo is None or matches_algo(algo, pointer["algo"])
            if is_of_algo and all(value in (None, pointer[key]) for key, value in wanted.items()):
                return pointer["storage"] or str(path.with_name(DATABASE)), pointer["name"]
    raise CanterError(f"there is no such study in {log_folder}. Name its folder with -f, or give --storage.")


def _definition_of(study: optuna.Study) -> Definition:
    stored = study.user_attrs.get(KEY)
    if stored is None:
        raise CanterError(f"the study '{study.study_name}' was not made by Canter. Choose another --study-name.")
    check_version(Path(study.study_name), stored["format_version"], FORMAT_VERSION)
    try:
        return Definition.model_validate(stored)
    except pydantic.ValidationError as error:
        raise CanterError(f"the study '{study.study_name}' is damaged: {describe_validation_error(error)}") from None

"""Finds or creates the study that a command means."""

import itertools
import json
import urllib.parse
from dataclasses import dataclass
from pathlib import Path

import optuna
import pydantic

from canter.config.spec import without_module
from canter.errors import CanterError, did_you_mean, first_problem
from canter.runs.files import check_version, prepare_output, write_text
from canter.runs.folder import env_name
from canter.runs.reading import read_description, reading
from canter.tuning.definition import FORMAT_VERSION, Definition
from canter.tuning.storage import Storage

KEY = "canter"  # of the definition among a study's attributes
POINTER, DATABASE = "study.json", "study.db"


@dataclass(frozen=True)
class Study:
    optuna: optuna.Study
    storage: Storage
    definition: Definition

    @property
    def name(self) -> str:
        return self.optuna.study_name


def folder_of(log_folder: Path, algo: str, name: str) -> Path:
    return log_folder / algo / f"study_{urllib.parse.quote(name, safe=' ')}"


def open_study(wanted: Definition, log_folder: Path, storage_name: str | None, name: str | None) -> tuple[Study, Path]:
    """Without a name, the first numbered study that has this definition, or else a new one."""
    preset, shared = wanted.preset, Storage(storage_name) if storage_name else None
    numbered = (f"{preset.algo}-{env_name(preset.env)}-{number}" for number in itertools.count(1))
    for candidate in [name] if name else numbered:
        folder = folder_of(log_folder, preset.algo, candidate)
        if not name and (folder / POINTER).exists() and (folder / DATABASE).exists() == bool(shared):
            continue  # a study in another storage writes its results there
        storage = shared or Storage(str(folder / DATABASE))
        with storage.naming_trouble(), storage.exclusive():
            found = optuna.create_study(
                storage=storage.backend, study_name=candidate, direction="maximize", load_if_exists=True
            )
            if KEY not in found.user_attrs and not found.trials:
                found.set_user_attr(KEY, wanted.model_dump())
            if not name and KEY not in found.user_attrs:
                continue
            stored = _definition_of(found)
        if not (differences := stored.differences(wanted)):
            break
        if name:
            raise CanterError(
                f"the study '{name}' differs in {', '.join(differences)}, so scores would not compare. "
                "Repeat its command, or choose another --study-name."
            )
    pointer = {"format_version": FORMAT_VERSION, "name": candidate, "algo": preset.algo, "env": preset.env_id}
    prepare_output(folder / POINTER)
    write_text(folder / POINTER, json.dumps(pointer | {"storage": storage.name if shared else None}, indent=2) + "\n")
    ours = wanted.model_copy(update={"preset": preset.model_copy(update={"seed": stored.preset.seed})})
    return Study(found, storage, ours), folder


def find_study(
    log_folder: Path, storage_name: str | None, name: str | None, algo: str | None, env: str | None
) -> Study:
    """One that exists. Without a storage, the latest in the log folder that matches."""
    if storage_name is None:
        storage_name, name = _latest_in(log_folder, {"name": name, "algo": algo, "env": env and without_module(env)})
    storage = Storage(storage_name, must_exist=True)
    with storage.naming_trouble():
        names = optuna.get_all_study_names(storage.backend)
        if name not in names and (name or len(names) != 1):
            hint = did_you_mean(name or "", names) or f" It has: {', '.join(names) or 'none'}."
            raise CanterError(f"--study-name should name a study in {storage.name}.{hint}")
        found = optuna.load_study(storage=storage.backend, study_name=name)
        return Study(found, storage, _definition_of(found))


def _latest_in(log_folder: Path, wanted: dict[str, str | None]) -> tuple[str, str]:
    for path in sorted(log_folder.glob(f"*/study_*/{POINTER}"), key=lambda path: path.stat().st_mtime, reverse=True):
        with reading(path):
            pointer = json.loads(read_description(path))
            check_version(path, pointer["format_version"], FORMAT_VERSION)
            if all(value in (None, pointer[key]) for key, value in wanted.items()):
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
        raise CanterError(f"the study '{study.study_name}' is damaged: {first_problem(error)}") from None

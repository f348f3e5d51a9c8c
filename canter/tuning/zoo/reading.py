"""Reads a study of RL Zoo's from its storage or its report, and writes to neither."""

import contextlib
import csv
import io
import math
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from canter.common.errors import CanterError, did_you_mean
from canter.common.files import expand_home
from canter.common.reading import reading
from canter.config.values import as_number
from canter.tuning.options import sign_of
from canter.tuning.storage import SECONDS_TO_WAIT_FOR_SQLITE, Storage
from canter.tuning.study import KEY


class ZooTrial(NamedTuple):
    number: int
    state: str  # Optuna's, in lower case
    value: float | None
    parameters: dict[str, Any]


class ZooStudy(NamedTuple):
    name: str
    trials: list[ZooTrial]
    notes: dict[str, Any]  # since Zoo 2.8: its first `command`, and the text of each of that command's hyperparameters
    direction: str | None = None  # a report does not say

    def trial(self, number: int | None) -> ZooTrial:
        """The trial with this number, or without one the best."""
        if number is None:
            sign = sign_of(self.direction or "maximize")
            complete = [each for each in self.trials if each.state == "complete" and each.value is not None]
            if not complete:
                raise CanterError(f"the study '{self.name}' has no finished trial.")
            return max(complete, key=lambda trial: sign * (trial.value or 0.0))
        if found := next((trial for trial in self.trials if trial.number == number), None):
            return found
        raise CanterError(f"the study '{self.name}' has no trial {number}. It has {len(self.trials)}, counted from 0.")


def find_zoo_study(storage: str, name: str | None) -> ZooStudy | None:
    """The study with this name, or the storage's only one. None if it is Canter's, or if there is no such file."""
    file = _file_of(storage)
    if file and not file.is_file():
        return None
    if file and file.suffix.lower() == ".pkl":
        raise CanterError(f"{file} is a pickle, which Canter does not open. Give the .csv file beside it.")
    if file and file.suffix.lower() == ".csv":
        return _read_report(file)
    with _opened(storage, file) as (shown, backend):
        studies = {study.study_name: study for study in backend.get_all_studies()}
        if name is None and len(studies) == 1:
            (name,) = studies
        if name not in studies:
            hint = did_you_mean(name or "", studies) or f" It has: {', '.join(studies) or 'none'}."
            raise CanterError(f"--study-name should name a study in {shown}.{hint}")
        study = studies[name]
        if KEY in study.user_attrs:
            return None
        trials = [
            ZooTrial(trial.number, trial.state.name.lower(), trial.values and trial.values[0], trial.params)
            for trial in backend.get_all_trials(study._study_id, deepcopy=False)
        ]
    if not (trials or study.user_attrs):  # another command of Canter's has only just made it
        return None
    return ZooStudy(study.study_name, trials, study.user_attrs, study.directions[0].name.lower())


def _file_of(storage: str) -> Path | None:
    if sqlite := re.fullmatch(r"sqlite:///([^?]*).*", storage):
        return Path(sqlite[1])
    return None if "://" in storage else expand_home(storage)


@contextlib.contextmanager
def _opened(name: str, file: Path | None) -> Iterator[tuple[str, BaseStorage]]:
    """Yield the storage's name without its secrets, and the storage."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if file is None:
        server = Storage(name)
        with server.wrapping_errors():
            yield server.name, server.backend
        return
    try:
        if "://" not in name and name.lower().endswith(".log"):
            yield str(file), JournalStorage(JournalFileBackend(str(file)))  # it takes its lock only to write
        else:
            with _upgraded_copy(file) as backend:
                yield str(file), backend
    except CanterError:
        raise
    except Exception as error:  # a damaged file fails in sqlite3, SQLAlchemy, Alembic or Optuna, in many ways
        reason = str(error).strip().partition("\n")[0]
        raise CanterError(f"cannot open the storage {file}: {reason}") from None


@contextlib.contextmanager
def _upgraded_copy(file: Path) -> Iterator[BaseStorage]:
    """Optuna adds tables to a database that it opens, and reads one from before Optuna 3.2 only after an upgrade."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        path = Path(folder, "study.db")
        source = sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", SECONDS_TO_WAIT_FOR_SQLITE, uri=True)
        with contextlib.closing(source), contextlib.closing(sqlite3.connect(path)) as copy:
            source.backup(copy)
            has_tables = copy.execute("select 1 from sqlite_master where name = 'studies'").fetchone() is not None
        backend = RDBStorage(f"sqlite:///{path}", skip_compatibility_check=True, skip_table_creation=has_tables)
        stack.callback(backend.engine.dispose)
        if backend.get_current_version() != backend.get_head_version():
            backend.upgrade()
        yield backend


def _read_report(file: Path) -> ZooStudy:
    """Read the table of trials that the Zoo writes after tuning. Without --storage, it keeps only that and a pickle."""
    with reading(file):
        table = csv.DictReader(io.StringIO(file.read_text(encoding="utf-8-sig")))
        if not {"number", "state", "value"} <= set(table.fieldnames or ()):
            raise CanterError(f"{file} is not a report of RL Zoo's, which has the columns number, state and value.")
        return ZooStudy(file.stem, list(map(_trial_in, table)), {})


def _trial_in(row: dict[str, str]) -> ZooTrial:
    cells = {name.removeprefix("params_"): text for name, text in row.items() if name.startswith("params_")}
    parameters = {name: _value_of(text) for name, text in cells.items() if text}
    if "noise_std" in parameters:
        parameters.setdefault("noise_type", None)  # None is written as an empty cell
    return ZooTrial(int(row["number"]), row["state"].lower(), float(row["value"]) if row["value"] else None, parameters)


def _value_of(text: str) -> Any:
    value = {"true": True, "false": False}.get(text.lower(), as_number(text))
    # pandas writes integers as floats in a column that has an empty cell.
    return int(value) if isinstance(value, float) and math.isfinite(value) and value.is_integer() else value

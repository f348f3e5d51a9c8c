"""The ledger: a file with a JSON line of results for each run that has ended, so that no machine trains it again."""

import collections
import dataclasses
import json
import os
import threading
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic

from canter.benchmarking.curves import curve_of
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.scoring import Score, digest, models_of, with_secrets_in_place
from canter.benchmarking.suite import Measure, Model
from canter.common.errors import CanterError, DamagedFileError, describe_validation_error
from canter.common.files import check_version, writing
from canter.common.reading import reading
from canter.common.version import __version__
from canter.config import presets
from canter.config.own_code import Digests

FORMAT_VERSION = 4
FACTS = ("canter", "versions", "computing", "status", "error", "steps", "seconds", "processor")


class StoredResult(pydantic.BaseModel):
    """What a report needs of a run whose folder it does not have."""

    canter: str | None = None  # the version that trained it. This and `code` are unknown in format 1.
    code: Digests | None = None  # the user's own modules
    versions: dict[str, str] = {}  # this and `computing` are unknown before format 3
    computing: str | None = None
    status: str
    error: str = ""
    steps: int | None
    seconds: float | None
    processor: str | None
    final: Score | None = None
    best: Score | None = None
    # The only score before format 3: that of the best model, if the run had one.
    score: Score | None = pydantic.Field(default=None, exclude_if=lambda value: value is None)
    curve: list[tuple[int, float | None, float | None]]  # the step, seconds and score of each evaluation

    @classmethod
    def of(cls, result: Result, measure: Measure) -> "StoredResult":
        curve = curve_of(result, measure)
        known = {name: getattr(result, name) for name in (*FACTS, "code", "final", "best")}
        return cls(**known, curve=[] if curve is None else curve.T.tolist())

    def fill_in(self, result: Result, compared: Model) -> None:
        for name in FACTS:
            setattr(result, name, getattr(self, name))
        result.final, result.best = self.final, self.best
        if self.score and (result.is_heuristic or result.settings.get("eval_episodes") == 0):
            result.final = self.score
        if self.score and (result.is_heuristic or not result.final):
            result.best = self.score
        result.take_scores(result.scores, compared)
        result.kept_curve = np.array(self.curve, float).T if self.curve else None


class _Heading(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    method: str  # these three are only for people who read the file. A line is found by its key and its code.
    env: str
    seed: int
    key: str


class Entry(StoredResult, _Heading):
    status: Literal["finished", "diverged"]
    preset: presets.Entry | None = None  # unknown before format 4


class Ledger:
    """Lines are only ever added, so that commands can share the file and version control can merge it."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._entries: dict[str, list[Entry]] = collections.defaultdict(list)
        with reading(path):
            lines = path.read_text("utf-8-sig").split("\n") if path.exists() else []
        for number, line in enumerate(lines, 1):
            if line.strip():
                entry = self._parse(number, line)
                self._entries[entry.key].append(entry)

    def find(self, result: Result, comparison: Comparison) -> Entry | None:
        """The first line that has the result's settings and code. One with both scores comes before one without."""
        entries = [entry for entry in self._with_settings_of(result, comparison) if (entry.code or {}) == result.code]
        return min(entries, key=lambda entry: entry.score is not None, default=None)

    @property
    def recorded_presets(self) -> list[presets.Entry | None]:
        return list({repr(entry.preset): entry.preset for lines in self._entries.values() for entry in lines}.values())

    def knows(self, result: Result, comparison: Comparison) -> bool:
        """Whether a line has the result's settings, with any seed and any code."""
        seeds = {entry.seed for entries in self._entries.values() for entry in entries if entry.env == result.env}
        return any(self._with_settings_of(dataclasses.replace(result, seed=seed), comparison) for seed in seeds)

    def recall(self, result: Result, comparison: Comparison) -> bool:
        """Fill in the result from its line. Returns whether there is one."""
        if entry := self.find(result, comparison):
            entry.fill_in(result, comparison.model)
        return entry is not None

    def of_other_code(self, result: Result, comparison: Comparison) -> Entry | None:
        """For a result that has no line: the first line of the latest code that had these settings."""
        entries = self._with_settings_of(result, comparison)
        latest = (entry for entry in entries if entry.code == entries[-1].code)
        return min(latest, key=lambda entry: entry.score is not None, default=None)

    def accept(self, entry: Entry, result: Result) -> None:
        """Add a copy of a line of other code, for the result's code."""
        self._append(entry.model_copy(update={"format_version": FORMAT_VERSION, "code": result.code}))

    def add(self, result: Result, comparison: Comparison) -> None:
        """Add a line for a run that finished or diverged. One that failed or was interrupted will be resumed."""
        if not result.scores and result.status != "diverged":
            return
        if result.run and result.scores and len(result.scores) < len(models_of(result.run)):
            return  # a later command may get the other score
        if (known := self.find(result, comparison)) and not (known.score and result.run):
            return
        result.canter = result.canter or __version__
        key = _key(result, comparison)
        heading = {"method": result.method, "env": result.env, "seed": result.seed, "key": key, "preset": result.preset}
        self._append(Entry.model_validate(heading | StoredResult.of(result, comparison.measure).model_dump()))

    def _with_settings_of(self, result: Result, comparison: Comparison) -> list[Entry]:
        keys = dict.fromkeys([_key(result, comparison, with_secrets=True), _key(result, comparison)])
        return [entry for key in keys for entry in self._entries.get(key, ())]

    def _append(self, entry: Entry) -> None:
        with self._lock, writing(self.path), self.path.open("a+b", buffering=0) as file:
            file.seek(max(file.tell() - 1, 0))
            start = b"" if file.read(1) in b"\n" else b"\n"  # an editor may have dropped the last newline
            file.write(
                start
                + entry.model_dump_json(exclude={"error"} if entry.status == "finished" else None).encode()
                + b"\n"
            )
            os.fsync(file.fileno())

    def _parse(self, number: int, line: str) -> Entry:
        try:
            fields = json.loads(line)
            check_version(self.path, fields["format_version"], FORMAT_VERSION)
            return Entry.model_validate(fields)
        except CanterError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            problem = (
                describe_validation_error(error)
                if isinstance(error, pydantic.ValidationError)
                else "it is not a run's result."
            )
            raise DamagedFileError(f"{self.path}, line {number}: {problem} Mend or remove the line.") from None


def _key(result: Result, comparison: Comparison, with_secrets: bool = False) -> str:
    scoring = result.env, result.scored_with, comparison.episodes, comparison.measure
    parts = [result.algo, result.settings, result.seed, *scoring]
    if with_secrets:
        parts = with_secrets_in_place(parts, result.spec)
    return digest(*parts)[:16]

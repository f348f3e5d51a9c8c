"""A file with a line of figures for each run that has ended, so that no machine trains it again."""

import json
import os
import threading
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic

from canter.benchmark.curves import curve_of
from canter.benchmark.results import Comparison, Result
from canter.benchmark.scoring import Score, digest
from canter.errors import CanterError, DamagedFileError, first_problem
from canter.runs.files import check_version, writing
from canter.runs.reading import reading

FORMAT_VERSION = 1


class Entry(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    method: str  # these three are for the reader. The key decides.
    env: str
    seed: int
    key: str
    status: Literal["finished", "diverged"]
    error: str = ""
    steps: int | None
    seconds: float | None
    processor: str | None
    score: Score | None
    curve: list[tuple[int, float | None, float | None]]  # the step, seconds and score of each evaluation


class Ledger:
    """Lines are only ever added, so that commands can share the file and version control can merge it."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._entries: dict[str, Entry] = {}
        with reading(path):
            lines = path.read_text("utf-8-sig").split("\n") if path.exists() else []
        for number, line in enumerate(lines, 1):
            if line.strip():
                entry = self._parse(number, line)
                self._entries.setdefault(entry.key, entry)  # a second try must not replace the first

    def recall(self, result: Result, comparison: Comparison) -> bool:
        """Fill the result in, if its run is here."""
        entry = self._entries.get(_key(result, comparison))
        if entry:
            for name in ("status", "error", "steps", "seconds", "processor", "score"):
                setattr(result, name, getattr(entry, name))
            result.kept_curve = np.array(entry.curve, float).T if entry.curve else None
        return entry is not None

    def add(self, result: Result, comparison: Comparison) -> None:
        """A run that failed or was interrupted is left out, since it will be resumed."""
        if result.score is None and result.status != "diverged":
            return
        curve = curve_of(result, comparison.measure)
        entry = Entry(
            **{name: getattr(result, name) for name in Entry.model_fields.keys() & vars(result)},
            key=_key(result, comparison),
            curve=[] if curve is None else curve.T.tolist(),
        )
        with self._lock, writing(self._path), self._path.open("a+b", buffering=0) as file:
            file.seek(max(file.tell() - 1, 0))
            start = b"" if file.read(1) in b"\n" else b"\n"  # an editor may have dropped the last one
            file.write(start + entry.model_dump_json(exclude={"error"} if result.score else None).encode() + b"\n")
            os.fsync(file.fileno())

    def _parse(self, number: int, line: str) -> Entry:
        try:
            fields = json.loads(line)
            check_version(self._path, fields["format_version"], FORMAT_VERSION)
            return Entry.model_validate(fields)
        except CanterError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            problem = first_problem(error) if isinstance(error, pydantic.ValidationError) else "it is no run's figures."
            raise DamagedFileError(f"{self._path}, line {number}: {problem} Mend or remove the line.") from None


def _key(result: Result, comparison: Comparison) -> str:
    scoring = result.env, result.scored_with, comparison.episodes, comparison.measure
    return digest(result.algo, result.settings, result.seed, *scoring)[:16]

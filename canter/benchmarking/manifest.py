"""benchmark.json: which method each run in a benchmark's folder belongs to, so that `report` finds the same ones."""

import json
from pathlib import Path
from typing import Any

import pydantic

from canter.benchmarking.ledger import StoredResult
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.suite import Measure
from canter.common.files import check_version, write_text
from canter.common.reading import reading
from canter.config.own_code import digest_of

MANIFEST, FORMAT_VERSION = "benchmark.json", 1


class Row(pydantic.BaseModel, ser_json_inf_nan="constants"):
    """One cell of the benchmark, as the latest command that included it left it."""

    method: str
    algo: str
    env: str
    seed: int | None
    settings: dict[str, Any]  # that all seeds of the method share
    scored_with: dict[str, Any]
    target: float | None
    is_heuristic: bool
    episodes: int
    measure: Measure
    run: str | None = None  # the run's folder, relative to the benchmark's
    figures: StoredResult | None = None  # for a cell without a run: a heuristic, or one that a ledger supplied

    @classmethod
    def of(cls, result: Result, comparison: Comparison, more_settings: dict[str, Any]) -> "Row":
        settings = result.settings | more_settings | ({"code": digest_of(result.code)} if result.code else {})
        return cls(
            **{name: getattr(result, name) for name in ("method", "algo", "env", "seed", "target", "is_heuristic")},
            settings=json.loads(json.dumps(settings, default=str)),
            scored_with=result.scored_with,
            episodes=comparison.episodes,
            measure=comparison.measure,
        )

    def as_result(self) -> Result:
        known = {name: getattr(self, name) for name in ("method", "target", "is_heuristic")}
        return Result(self.algo, self.env, self.seed, self.settings, self.scored_with, None, **known)


class Manifest(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    rows: list[Row] = []
    # For the folder of a run or a dataset, the digests of later code that --accept-code-changes accepted it for.
    accepted: dict[str, list[str]] = {}

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """The folder's manifest, or an empty one if it has none."""
        if not (path := folder / MANIFEST).is_file():
            return cls()
        with reading(path):
            stored = json.loads(path.read_bytes())
            check_version(path, stored["format_version"], FORMAT_VERSION)
            return cls.model_validate(stored)

    def write(self, folder: Path) -> None:
        write_text(folder / MANIFEST, json.dumps(self.model_dump()) + "\n")

    def add(self, rows: list[Row]) -> None:
        """Put these rows first. Earlier rows of a method's other seeds stay, unless its settings have changed."""
        seeds = {(row.method, row.env, row.seed): row for row in rows}
        for old in self.rows:  # keep what is known, in case this command ends before it reaches those cells
            if (row := seeds.get((old.method, old.env, old.seed))) and row.settings == old.settings:
                row.run = old.run
                row.figures = old.figures if (row.episodes, row.measure) == (old.episodes, old.measure) else None
        settings = {(row.method, row.env): row.settings for row in rows}
        self.rows = rows + [
            row
            for row in self.rows
            if (row.method, row.env, row.seed) not in seeds
            and settings.get((row.method, row.env), row.settings) == row.settings
        ]

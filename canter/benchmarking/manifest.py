"""benchmark.json: which method each run in a benchmark's folder belongs to, so that `report` finds the same ones."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pydantic

from canter.benchmarking.ledger import StoredResult
from canter.benchmarking.references import References
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.suite import Average, Measure, Model, Suite
from canter.common.files import check_version, write_text
from canter.common.reading import reading
from canter.config.own_code import digest_of
from canter.config.presets import Entry

MANIFEST, FORMAT_VERSION = "benchmark.json", 3
NAMING = ("method", "grid", "env_title", "target")
BESIDE_SETTINGS = ("code", "data_from", "data_episodes", "init_from")  # what a row adds to a result's settings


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
    # Format 2 added these three.
    env_title: str = ""
    grid: dict[str, str] = {}
    command: str = ""
    run: str | None = None  # the run's folder, relative to the benchmark's
    figures: StoredResult | None = None  # for a cell without a run: a heuristic, or one that a ledger supplied

    @classmethod
    def of(cls, result: Result, comparison: Comparison, more_settings: dict[str, Any], command: str) -> "Row":
        settings = result.settings | more_settings | ({"code": digest_of(result.code)} if result.code else {})
        return cls(
            **{name: getattr(result, name) for name in ("algo", "env", "seed", "is_heuristic", *NAMING)},
            command=command,
            settings=_as_json(settings),
            scored_with=result.scored_with,
            episodes=comparison.episodes,
            measure=comparison.measure,
        )

    @property
    def group(self) -> tuple[str, str, str]:
        """What it has in common with the other seeds of its method and env."""
        return self.method, self.env, self.env_title

    def has_settings_of(self, result: Result) -> bool:
        ours, theirs = (
            {name: value for name, value in settings.items() if name not in BESIDE_SETTINGS}
            for settings in (self.settings, _as_json(result.settings))
        )
        return (self.algo, self.env, ours) == (result.algo, result.env, theirs)

    def as_result(self) -> Result:
        result = Result(self.algo, self.env, self.seed, {}, self.scored_with, None, is_heuristic=self.is_heuristic)
        return self.naming(result)

    def naming(self, result: Result) -> Result:
        """Give a result what the suite said about its cell."""
        return dataclasses.replace(result, settings=self.settings, **{name: getattr(self, name) for name in NAMING})


class Manifest(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    rows: list[Row] = []
    # The choices of the latest command, and the text of each command's suite. Format 1 has none of them.
    model: Model = "final"
    average: Average = "mean"
    references: References = []
    suites: dict[str, str] = {}
    # For the folder of a run or a dataset, the digests of later code that --accept-code-changes accepted it for.
    accepted: dict[str, list[str]] = {}
    presets: list[Entry | None] = []  # all that its cells have had. None stands for those from before format 3.

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """The folder's manifest, or an empty one if it has none."""
        if not (path := folder / MANIFEST).is_file():
            return cls()
        with reading(path):
            stored = json.loads(path.read_bytes())
            check_version(path, stored["format_version"], FORMAT_VERSION)
            return cls.model_validate({"presets": [None]} | stored | {"format_version": FORMAT_VERSION})

    def write(self, folder: Path) -> None:
        write_text(folder / MANIFEST, json.dumps(self.model_dump()) + "\n")

    @property
    def commands(self) -> dict[str, str]:
        """The commands behind the rows, the earliest first, each with its suite's text."""
        return {row.command: self.suites.get(row.command, "") for row in reversed(self.rows) if row.command}

    def add(self, rows: list[Row], suite: Suite) -> None:
        """Put these rows first. Earlier rows of a method's other seeds stay, unless its settings have changed."""
        seeds = {(row.group, row.seed): row for row in rows}
        for old in self.rows:  # keep what is known, in case this command ends before it reaches those cells
            if (row := seeds.get((old.group, old.seed))) and row.settings == old.settings:
                row.run = old.run
                row.figures = old.figures if (row.episodes, row.measure) == (old.episodes, old.measure) else None
        settings = {row.group: row.settings for row in rows}
        self.rows = rows + [
            row
            for row in self.rows
            if (row.group, row.seed) not in seeds and settings.get(row.group, row.settings) == row.settings
        ]
        self.model, self.average, self.references = suite.model, suite.average, suite.references
        self.suites = self.commands | {row.command: suite.text for row in rows}

    def add_presets(self, presets: Iterable[Entry]) -> None:
        for preset in presets:
            if preset not in self.presets:
                self.presets.append(preset)

    def drop_renamed(self) -> None:
        """Keep only the latest row of each run."""
        latest = {row.run: row for row in reversed(self.rows)}
        self.rows = [row for row in self.rows if row.run is None or latest[row.run] is row]


def _as_json(settings: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(settings, default=str)))

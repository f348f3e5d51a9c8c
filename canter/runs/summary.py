"""The runs in a folder, Canter's and RL Zoo's, each in a few figures. Free of torch."""

import json
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from canter.errors import CanterError
from canter.runs.curves import read_evaluations, read_monitor_start
from canter.runs.folder import RunFolder
from canter.runs.record import Record

DEEPEST_SEARCH = 3


@dataclass(frozen=True)
class Summary:
    run: RunFolder
    algo: str
    env: str
    status: str
    steps: int | None
    best_score: float | None
    started: datetime


def find_runs(folder: Path, note: Callable[[str], None]) -> list[Summary]:
    """Newest first, by the recorded start, since copying changes files' times. `note` hears of damaged runs."""
    return sorted(
        _walk(folder, note, DEEPEST_SEARCH), key=lambda summary: (summary.started, str(summary.run.path)), reverse=True
    )


def summarize(run: RunFolder) -> Summary:
    if run.zoo is None:
        record = Record.read(run.record)
        return Summary(run, record.algo, record.env, record.status, record.step, record.best_score, record.started)
    evaluations = read_evaluations(run)
    started = read_monitor_start(run) or (run.zoo.settings / "config.yml").stat().st_mtime
    finished = run.final_model.is_file()
    return Summary(
        run=run,
        algo=run.zoo.algo,
        env=run.zoo.env,
        status="finished" if finished else "unknown",
        steps=_saved_step(run.final_model) if finished else None,
        best_score=float(evaluations.values.max()) if evaluations else None,
        started=datetime.fromtimestamp(started, UTC),
    )


def _walk(folder: Path, note: Callable[[str], None], depth: int) -> Iterator[Summary]:
    try:
        if run := RunFolder.find(folder):
            yield summarize(run)
        children = sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith("."))
    except (CanterError, OSError) as error:
        note(f"Passing over a run: {error}")
        return
    for child in children if depth else ():
        yield from _walk(child, note, depth - 1)


def _saved_step(model: Path) -> int | None:
    try:
        with zipfile.ZipFile(model) as archive:
            return int(json.loads(archive.read("data"))["num_timesteps"])
    except (zipfile.BadZipFile, KeyError, ValueError):
        return None

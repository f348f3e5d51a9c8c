"""Lists the runs in a folder, Canter's and RL Zoo's, with a few figures for each. It does not load torch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from canter.common.errors import CanterError
from canter.config.own_algos import matches_algo
from canter.runs.curves import read_mean_returns
from canter.runs.folder import RunFolder, env_name, saved_step
from canter.runs.hub.reference import Origin
from canter.runs.hub.resolve import resolve_reference
from canter.runs.lock import is_abandoned
from canter.runs.monitor_file import read_monitor_start
from canter.runs.record import Record

DEEPEST_SEARCH = 4


@dataclass(frozen=True)
class Summary:
    run: RunFolder
    algo: str
    env: str
    status: str
    steps: int | None
    best_score: float | None
    started: datetime
    best_score_cut: bool = False


def find_runs(
    folder: Path, note: Callable[[str], None], algo: str | None = None, env: str | None = None
) -> list[Summary]:
    """List runs by their recorded start, newest first, since copying changes file times. `note` gets any error."""
    folder = resolve_reference(folder)
    matching = (
        summary
        for summary in (_walk(folder, note, DEEPEST_SEARCH) if folder.is_dir() else ())
        if (algo is None or matches_algo(algo, summary.algo)) and (env is None or env_name(env) == summary.run.env_name)
    )
    return sorted(matching, key=lambda summary: (summary.started, str(summary.run.path)), reverse=True)


def summarize(run: RunFolder) -> Summary:
    if run.zoo is None:
        record = Record.read(run.record)
        status: str = record.status
        if status == "running" and is_abandoned(run):
            record = Record.read(run.record)  # it may have ended just now
            status = "dead" if record.status == "running" else record.status
        figures = record.step, record.best_score, record.started, record.best_score_cut
        return Summary(run, record.algo, record.env, status, *figures)
    evaluations = read_mean_returns(run)
    started = read_monitor_start(run.monitor(0)) or (run.zoo.settings / "config.yml").stat().st_mtime
    origin = Origin.find(run.path)  # an agent that was just pulled is the newest run
    return Summary(
        run=run,
        algo=run.zoo.algo,
        env=run.zoo.env,
        status="finished" if run.final_model.is_file() else "unknown",
        steps=saved_step(run.final_model),
        best_score=float(evaluations.values.max()) if evaluations else None,
        started=(origin and origin.pulled) or datetime.fromtimestamp(started, UTC),
    )


def _walk(folder: Path, note: Callable[[str], None], depth: int) -> Iterator[Summary]:
    try:
        if run := RunFolder.find(folder):
            yield summarize(run)
        children = sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith("."))
    except (CanterError, OSError) as error:
        note(f"Skipping a run: {error}")
        return
    for child in children if depth else ():
        yield from _walk(child, note, depth - 1)

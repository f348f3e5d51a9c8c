"""Reads a run's learning curves from its monitor, reward-term and evaluation files, over the agent's steps."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from canter.common.files import check_version
from canter.common.reading import reading
from canter.common.version import TERMS_FORMAT_VERSION
from canter.runs.agent_steps import Lengths, agent_steps, n_envs_of
from canter.runs.evaluations import read_evaluations
from canter.runs.folder import RunFolder
from canter.runs.monitor_file import MonitorRow, read_monitor
from canter.runs.record import Record


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    values: np.ndarray
    is_cut: np.ndarray | None = None  # for each evaluation, whether it had an episode that would not end


class _Terms(NamedTuple):
    step: int  # as in the monitor file
    agent_steps: int | None  # in the episode; None in format 1
    terms: dict[str, float]


class _Log(NamedTuple):
    """One env's monitor file and reward terms."""

    episodes: list[MonitorRow]
    terms: list[_Terms]
    run_steps: np.ndarray  # at the end of each episode
    n_envs: int

    def run_step_at(self, step: int) -> float:
        """Estimate the run's step at an env step that ends no logged episode, from their mean ratio."""
        last = self.episodes[-1].step if self.episodes else 0
        return step * float(self.run_steps[-1] / last if last else self.n_envs)


def read_mean_returns(run: RunFolder) -> Curve | None:
    history = read_evaluations(run.evaluations)
    means = [scores.mean_return for scores in history.values()]
    cuts = [bool(scores.cut) for scores in history.values()]
    return Curve(np.array(list(history)), np.array(means), np.array(cuts)) if history else None


def read_episodes(run: RunFolder) -> Curve | None:
    """Read the return of each training episode."""
    logs = _read_logs(run).values()
    return _curve([(step, row.score) for log in logs for step, row in zip(log.run_steps, log.episodes, strict=True)])


def read_clock(run: RunFolder) -> Curve | None:
    """Read the seconds that training had taken by each step."""
    if (log := _read_logs(run).get(run.monitor(0))) is None:
        return None
    return _curve([(step, row.seconds) for step, row in zip(log.run_steps, log.episodes, strict=True)])


def read_terms(run: RunFolder) -> dict[str, Curve]:
    """Read each named reward term, summed per training episode."""
    episodes = []
    for log in _read_logs(run).values() if any(run.path.glob("*.terms.jsonl")) else ():
        known = dict(zip((row.step for row in log.episodes), log.run_steps, strict=True))
        episodes += [(known.get(step) or log.run_step_at(step), terms) for step, _, terms in log.terms if terms]
    names = dict.fromkeys(name for _, terms in episodes for name in terms)
    return {
        name: curve for name in names if (curve := _curve([(step, terms.get(name, 0.0)) for step, terms in episodes]))
    }


def _read_logs(run: RunFolder) -> dict[Path, _Log]:
    """Read each env's logs, keyed by the path of its monitor file."""
    files = [*run.path.glob("*monitor.csv"), *run.path.glob("*.terms.jsonl")]
    paths = sorted({path.with_name(path.name.replace("terms.jsonl", "monitor.csv")) for path in files})
    if not paths:
        return {}
    episodes = [read_monitor(path) if path.exists() else [] for path in paths]
    terms = [_read_terms(path.with_name(path.name.replace("monitor.csv", "terms.jsonl"))) for path in paths]
    lengths = [
        Lengths.of(rows, {line.step: line.agent_steps for line in lines})
        for rows, lines in zip(episodes, terms, strict=True)
    ]
    # All envs step together, so the run's step is a multiple of each one's.
    n_envs = n_envs_of(run)
    logs = zip(paths, episodes, terms, agent_steps(run, lengths), strict=True)
    return {
        path: _Log(rows, lines, _after_resumes(run, path, np.cumsum(steps * _envs_during(run, path, steps))), n_envs)
        for path, rows, lines, steps in logs
    }


def _envs_during(run: RunFolder, monitor: Path, episodes: np.ndarray) -> np.ndarray | int:
    """The number of training envs during each of an env's episodes. A resume may have changed the learners."""
    if run.zoo:
        return n_envs_of(run)
    record = Record.read(run.record)
    counts, end = np.full(len(episodes), record.spec.total_envs), len(episodes)
    for resume in reversed(record.resumes):
        end = {run.monitor(rank): row for rank, row in enumerate(resume.episodes)}.get(monitor, end)
        if resume.earlier_learners:
            counts[:end] = resume.earlier_learners * record.spec.n_envs
    return counts


def _after_resumes(run: RunFolder, monitor: Path, run_steps: np.ndarray) -> np.ndarray:
    """Shift `run_steps` so that the episodes after each resume start at its step, since it dropped unfinished ones."""
    starts: dict[int, int] = {}
    for resume in [] if run.zoo else Record.read(run.record).resumes:
        for rank, row in enumerate(resume.episodes):
            if run.monitor(rank) == monitor:
                starts = {earlier: step for earlier, step in starts.items() if earlier < row} | {row: resume.step}
    for row, step in starts.items():
        if row < len(run_steps):
            run_steps[row:] += max(step - (run_steps[row - 1] if row else 0), 0)
    return run_steps


def _read_terms(path: Path) -> list[_Terms]:
    if not path.exists():
        return []
    episodes = []
    with reading(path):
        # A run that is going on, or was killed, may have written half of its last line.
        for line in filter(str.strip, path.read_text("utf-8-sig").split("\n")[:-1]):
            episode = json.loads(line)
            check_version(path, episode["format_version"], TERMS_FORMAT_VERSION)
            counted = int(episode["agent_steps"]) if "agent_steps" in episode else None
            episodes.append(_Terms(int(episode["step"]), counted, dict(episode["terms"])))
    return episodes


def _curve(points: list[tuple[float, float]]) -> Curve | None:
    return Curve(*np.array(sorted(points)).T) if points else None

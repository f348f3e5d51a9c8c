"""A run's learning curves, read from its monitor, reward-term and evaluation files."""

import csv
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from canter.runs.evaluations import read_evaluations
from canter.runs.files import check_version
from canter.runs.folder import RunFolder
from canter.runs.reading import reading
from canter.runs.record import Record

TERMS_FORMAT_VERSION = 2


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    values: np.ndarray


class MonitorRow(NamedTuple):
    step: int  # of its env, at the episode's end
    score: float
    seconds: float


def read_mean_returns(run: RunFolder) -> Curve | None:
    """Of each evaluation."""
    history = read_evaluations(run.evaluations)
    means = [scores.mean_return for scores in history.values()]
    return Curve(np.array(list(history)), np.array(means)) if history else None


def read_episodes(run: RunFolder) -> Curve | None:
    """The return of each training episode."""
    return _curve(run, [(row.step, row.score) for path in run.path.glob("*monitor.csv") for row in read_monitor(path)])


def read_clock(run: RunFolder) -> Curve | None:
    """The seconds that training had taken by each step."""
    return _curve(
        run, [(row.step, row.seconds) for row in read_monitor(run.monitor(0))] if run.monitor(0).exists() else []
    )


def read_monitor(path: Path) -> list[MonitorRow]:
    with reading(path):
        rows = list(csv.DictReader(line for line in _whole_lines(path) if not line.startswith("#")))
        steps = itertools.accumulate(int(row["l"]) for row in rows)
        return [MonitorRow(step, float(row["r"]), float(row["t"])) for step, row in zip(steps, rows, strict=True)]


def read_terms(run: RunFolder) -> dict[str, Curve]:
    """Each named reward term, summed per training episode."""
    episodes = []
    for path in run.path.glob("*.terms.jsonl"):
        with reading(path):
            for episode in map(json.loads, _whole_lines(path)):
                check_version(path, episode["format_version"], TERMS_FORMAT_VERSION)
                episodes.append((episode["step"], dict(episode["terms"])))
    names = dict.fromkeys(name for _, terms in episodes for name in terms)
    return {
        name: curve
        for name in names
        if (curve := _curve(run, [(step, terms.get(name, 0.0)) for step, terms in episodes]))
    }


def read_monitor_start(path: Path) -> float | None:
    try:
        with path.open("rb") as file:
            return float(json.loads(file.readline(10_000)[1:])["t_start"])
    except (OSError, LookupError, TypeError, ValueError):
        return None


def _curve(run: RunFolder, points: list[tuple[int, float]]) -> Curve | None:
    """From steps of one env. All envs step together, so the run's step is a multiple of that."""
    if not points:
        return None
    steps, values = np.array(sorted(points)).T
    n_envs = run.zoo.config.get("n_envs", 1) if run.zoo else Record.read(run.record).spec.n_envs
    return Curve(steps * n_envs, values)


def _whole_lines(path: Path) -> Iterable[str]:
    """A run that is going on, or was killed, may have written half of its last line."""
    return [
        line for line in path.read_text("utf-8-sig").splitlines(keepends=True) if line.endswith("\n") and line.strip()
    ]

"""A run's learning curves, read from its monitor, reward-term and evaluation files."""

import csv
import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from canter.errors import CanterError
from canter.runs.files import check_version
from canter.runs.folder import RunFolder
from canter.runs.record import Record

TERMS_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    values: np.ndarray


def read_evaluations(run: RunFolder) -> Curve | None:
    """The mean return of each evaluation."""
    if not run.evaluations.is_file():
        return None
    try:
        with np.load(run.evaluations, allow_pickle=False) as file:
            steps, results = file["timesteps"], file["results"]
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise CanterError(f"{run.evaluations} is damaged: {error}") from None
    return Curve(steps, results.reshape(len(steps), -1).mean(axis=1)) if len(steps) else None


def read_episodes(run: RunFolder) -> Curve | None:
    """The return of each training episode."""
    points = []
    for path in run.path.glob("*monitor.csv"):
        step = 0
        try:
            for row in csv.DictReader(line for line in _whole_lines(path) if not line.startswith("#")):
                step += int(row["l"])
                points.append((step, float(row["r"])))
        except (KeyError, TypeError, ValueError) as error:
            raise CanterError(f"{path} is damaged: {error}") from None
    return _curve(run, points)


def read_terms(run: RunFolder) -> dict[str, Curve]:
    """Each named reward term, summed per training episode."""
    episodes = []
    for path in run.path.glob("*.terms.jsonl"):
        try:
            for episode in map(json.loads, _whole_lines(path)):
                check_version(path, episode["format_version"], TERMS_FORMAT_VERSION)
                episodes.append((episode["step"], dict(episode["terms"])))
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise CanterError(f"{path} is damaged: {error}") from None
    names = dict.fromkeys(name for _, terms in episodes for name in terms)
    return {
        name: curve
        for name in names
        if (curve := _curve(run, [(step, terms.get(name, 0.0)) for step, terms in episodes]))
    }


def read_monitor_start(run: RunFolder) -> float | None:
    try:
        with run.monitor(0).open() as file:
            return float(json.loads(file.readline()[1:])["t_start"])
    except (OSError, KeyError, ValueError):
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
    return [line for line in path.read_text().splitlines(keepends=True) if line.endswith("\n") and line.strip()]

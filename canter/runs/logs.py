"""Prepares a run's logs when it starts or resumes. A damaged log is set aside, since learning does not need it."""

import csv
import itertools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from stable_baselines3.common.vec_env import VecEnv

from canter.common.files import write_bytes, writing
from canter.runs.folder import RunFolder
from canter.runs.monitor_file import read_monitor

Note = Callable[[str], None]


class LoggedSoFar(NamedTuple):
    """How far an env's monitor file goes."""

    episodes: int = 0
    seconds: float = 0.0
    steps: int = 0


def log_sizes(run: RunFolder) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in _logs(run)}


def rewind_logs(run: RunFolder, sizes: Mapping[str, int], note: Note) -> None:
    """Drop the episodes that came after the resume checkpoint, since their steps will be taken again."""
    for path in _logs(run):
        try:
            content = path.read_bytes()
        except OSError:
            note(set_aside(path))
            continue
        kept = content[: sizes.get(path.name, 0)]
        lines = kept[: kept.rfind(b"\n") + 1].splitlines(keepends=True)
        readable = _readable_episodes(lines) if path.suffix == ".csv" else list(filter(_is_json, lines))
        if readable != lines or (kept and not lines):
            note(set_aside(path))
        write_bytes(path, b"".join(readable))


def set_aside(path: Path) -> str:
    """Rename a damaged file, and return a message that says so."""
    names = (path.with_name(f"{path.name}.damaged{number or ''}") for number in itertools.count())
    aside = next(name for name in names if not name.exists())
    with writing(aside):
        path.rename(aside)
    return f"{path} is damaged. It is kept as {aside.name}, and the run goes on with what can be read of it."


def open_logs(run: RunFolder, envs: VecEnv) -> list[int]:
    """Have each env append its episodes to its monitor file. Return how many episodes each file already holds."""
    logged = [logged_so_far(run, number) for number in range(envs.num_envs)]
    for number, so_far in enumerate(logged):
        start_log(run, number, envs, number, so_far)
    return [each.episodes for each in logged]


def logged_so_far(run: RunFolder, number: int) -> LoggedSoFar:
    """Read an env's monitor file. One without episodes is removed, so that it begins anew."""
    path = run.monitor(number)
    if episodes := read_monitor(path) if path.exists() else []:
        return LoggedSoFar(len(episodes), episodes[-1].seconds, episodes[-1].step)
    path.unlink(missing_ok=True)
    return LoggedSoFar()


def start_log(run: RunFolder, number: int, envs: VecEnv, index: int, so_far: LoggedSoFar) -> None:
    """Have the env at `index` append to the run's files of that `number`."""
    paths = run.monitor(number).absolute(), run.terms(number).absolute()
    envs.env_method("log_episodes_to", *paths, so_far[1:] if so_far.episodes else None, indices=index)


def _logs(run: RunFolder) -> list[Path]:
    return [*run.path.glob("*.monitor.csv"), *run.path.glob("*.terms.jsonl")]


def _readable_episodes(lines: list[bytes]) -> list[bytes]:
    """Return a monitor file's readable lines, or none if its two header lines are damaged."""
    if not (len(lines) > 1 and lines[0].startswith(b"#") and _is_json(lines[0][1:]) and lines[1].startswith(b"r,l,t")):
        return []
    columns = lines[1].count(b",") + 1
    return [*lines[:2], *(line for line in lines[2:] if _is_episode(line, columns))]


def _is_episode(line: bytes, columns: int) -> bool:
    try:
        (cells,) = csv.reader([line.decode()])
        _, length, _ = float(cells[0]), int(cells[1]), float(cells[2])
    except (ValueError, IndexError, csv.Error):
        return False
    return length >= 0 and len(cells) == columns


def _is_json(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line.decode()), dict)
    except ValueError:
        return False

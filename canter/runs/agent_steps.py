"""Counts the agent's steps in each logged episode. Behind a frame skip, a monitor file counts the env's instead.

A run logs them in its `.terms.jsonl` files where the two differ. For RL Zoo's runs and format 2 they are estimated.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pydantic

from canter.config.settings import ClassCall, Settings
from canter.config.values import as_number
from canter.runs.folder import RunFolder, saved_step
from canter.runs.monitor_file import MonitorRow
from canter.runs.record import Record

# The wrappers that are known to skip frames, by the argument that says how many.
SKIP_ARGUMENTS = {
    "AtariPreprocessing": "frame_skip",
    "AtariWrapper": "frame_skip",
    "FrameSkip": "skip",
    "MaxAndSkipEnv": "skip",
    "MaxAndSkipObservation": "skip",
}
DEFAULT_SKIP = 4  # the default of each of them
MIN_UNKNOWN_SKIP = 1.25


class Lengths(NamedTuple):
    """The lengths of one env's episodes."""

    frames: np.ndarray
    recorded: np.ndarray  # the agent's steps, or NaN where the run did not log them
    seconds: np.ndarray  # the time at which each episode ended

    @classmethod
    def of(cls, rows: Sequence[MonitorRow], recorded: Mapping[int, int | None]) -> "Lengths":
        frames = np.diff([0, *(row.step for row in rows)])
        steps = np.array([recorded.get(row.step) for row in rows], float)
        return cls(frames, steps, np.array([row.seconds for row in rows]))

    def with_skip(self, skip: int, share: float = 1.0) -> np.ndarray:
        return np.where(np.isnan(self.recorded), np.ceil(self.frames / skip) * share, self.recorded)


class _Progress(NamedTuple):
    """The steps that each env had taken after `seconds` of the run."""

    steps: float
    seconds: float = math.inf


def n_envs_of(run: RunFolder) -> int:
    return int(run.zoo.config.get("n_envs", 1)) if run.zoo else Record.read(run.record).spec.total_envs


def agent_steps(run: RunFolder, logs: Sequence[Lengths]) -> list[np.ndarray]:
    wrappers = _wrappers_of(run)
    if not wrappers or (not run.zoo and any(not np.isnan(log.recorded[:1]).all() for log in logs)):
        return [log.with_skip(1) for log in logs]  # nothing was skipped, or all that was is recorded
    skip, progress = math.prod(map(_skip_of, wrappers)), _progress_of(run)
    skip, share = _fit_skip(logs, skip, progress) if progress.steps else (skip, 1.0)
    return [log.with_skip(skip, share) for log in logs]


def _fit_skip(logs: Sequence[Lengths], skip: int, progress: _Progress) -> tuple[int, float]:
    """Find a frame skip, and a factor on the lengths, so that the episodes hold no more steps than the run took."""

    def logged(skip: int, share: float = 1.0) -> float:
        return float(np.mean([log.with_skip(skip, share)[log.seconds <= progress.seconds].sum() for log in logs]))

    is_far_off = logged(skip) > MIN_UNKNOWN_SKIP * progress.steps
    # The clock of run.json is not quite that of the logs, so until a run has ended a small excess means nothing.
    is_off = is_far_off or (math.isinf(progress.seconds) and logged(skip) > progress.steps)
    if not is_off or logged(skip, 0) >= progress.steps:
        return skip, 1.0
    # A steady skip fits if what it leaves over could be the episodes that had not ended.
    least = skip * math.ceil(logged(skip) / progress.steps)
    for steady in range(least, 2 * least + 1, skip):
        longest = max(log.with_skip(steady).max(initial=0) for log in logs)
        if is_far_off and 0 <= progress.steps - logged(steady) <= longest:
            return steady, 1.0
    # The skip varies, or resets take frames too, as Atari's do.
    return skip, (progress.steps - logged(skip, 0)) / (logged(skip) - logged(skip, 0))


def _wrappers_of(run: RunFolder) -> list[ClassCall]:
    if not run.zoo:
        return Record.read(run.record).spec.env_wrapper
    try:
        return Settings.model_validate({"n_timesteps": 1, "env_wrapper": run.zoo.config.get("env_wrapper")}).env_wrapper
    except pydantic.ValidationError:
        return [ClassCall(path="unknown")]  # its curves can be drawn without them


def _skip_of(wrapper: ClassCall) -> int:
    argument = SKIP_ARGUMENTS.get(wrapper.path.rpartition(".")[2])
    skip = as_number(wrapper.kwargs.get(argument, DEFAULT_SKIP)) if argument else 1
    return int(skip) if isinstance(skip, int | float) and skip >= 1 else 1


def _progress_of(run: RunFolder) -> _Progress:
    if run.zoo:
        return _Progress(step / n_envs_of(run) if (step := saved_step(run.final_model)) else 0)
    record = Record.read(run.record)
    is_behind_the_logs = record.status not in ("finished", "interrupted")
    return _Progress(record.step / record.spec.total_envs, record.seconds if is_behind_the_logs else math.inf)

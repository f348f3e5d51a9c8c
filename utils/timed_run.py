"""Runs a training command as a user would, and measures all of its processes."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

TRAIN = Path(__file__).parents[1] / "train.py"
SECONDS_BETWEEN_SAMPLES = 0.5


class TimedRun(NamedTuple):
    log_folder: Path
    started: float
    seconds: float
    peak_megabytes: float

    @property
    def folder(self) -> Path:
        return next(self.log_folder.glob("*/*"))

    @property
    def record(self) -> Any:
        return json.loads((self.folder / "run.json").read_text())

    def seconds_to(self, step: int) -> float:
        """The seconds from the command's start until the checkpoint of that step was written."""
        return (self.folder / f"rl_model_{step}_steps.zip").stat().st_mtime - self.started


def timed_run(
    log_folder: Path, *flags: object, program: Sequence[object] = (TRAIN,), variables: Mapping[str, str] | None = None
) -> TimedRun:
    log_folder.mkdir(parents=True, exist_ok=True)
    own_folder = Path(tempfile.mkdtemp(dir=log_folder))
    command = [sys.executable, *map(str, [*program, "-f", own_folder, *flags])]
    samples, is_over, started = [0], threading.Event(), time.time()
    process = psutil.Popen(
        command, stdout=sys.stderr, stdin=subprocess.DEVNULL, env={**os.environ, **(variables or {})}
    )

    def sample() -> None:
        while not is_over.wait(SECONDS_BETWEEN_SAMPLES):
            with contextlib.suppress(psutil.Error):  # one of them has just ended
                samples.append(sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))

    threading.Thread(target=sample, daemon=True).start()
    status = process.wait()
    is_over.set()
    if status:
        raise SystemExit(f"failed: {command}")
    return TimedRun(own_folder, started, time.time() - started, max(samples) / 1e6)

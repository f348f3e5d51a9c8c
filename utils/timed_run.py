"""Runs `train.py` as a user would, and measures the whole process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TRAIN = Path(__file__).parents[1] / "train.py"


class TimedRun(NamedTuple):
    folder: Path
    started: float
    seconds: float
    peak_megabytes: float

    def seconds_to(self, step: int) -> float:
        """From the command to the checkpoint of that step."""
        return (self.folder / f"rl_model_{step}_steps.zip").stat().st_mtime - self.started


def timed_run(log_folder: Path, *flags: object) -> TimedRun:
    log_folder.mkdir(parents=True, exist_ok=True)
    own_folder = Path(tempfile.mkdtemp(dir=log_folder))
    started = time.time()
    command = [sys.executable, str(TRAIN), "-f", str(own_folder), *map(str, flags)]
    process = subprocess.Popen(command, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return TimedRun(
        next(own_folder.glob("*/*")), started, time.time() - started, usage.ru_maxrss * bytes_per_unit / 1e6
    )

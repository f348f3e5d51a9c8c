"""Measures the time and memory of `canter report` on many finished runs whose scores are stored.

The runs are copies of one SAC run with SB3's default networks, each with another method, task or seed in its run.json.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import print_headings, print_row

import canter

SHAPES = ((10, 20, 5), (2, 1, 500), (200, 1, 5))  # methods, tasks and seeds


def copy_runs(run: Path, folder: Path, shape: tuple[int, int, int]) -> None:
    record = json.loads((run / "run.json").read_text())
    for method, task, seed in itertools.product(*map(range, shape)):
        copy = shutil.copytree(run, folder / f"{method}_{task}_{seed}", copy_function=os.link)
        record["spec"]["hyperparams"]["gamma"] = 1 - (method + 1) / 1000
        record["spec"] |= {"seed": seed, "env_kwargs": {"g": task + 1}}
        (copy / "run.json").unlink()
        (copy / "run.json").write_text(json.dumps(record))


def measure_report(folder: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MB."""
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "canter", "report", folder], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = canter.train("sac", "Pendulum-v1", 200, policy_kwargs={}, eval_freq=20, log_folder=scratch, verbose=0)
        print_headings("Methods", "Envs", "Seeds", "Seconds", "CPU seconds", "Peak MB")
        for shape in SHAPES:
            copy_runs(run.path, folder := Path(scratch, str(shape)), shape)
            measure_report(folder)  # this one plays the episodes
            print_row(*shape, *(f"{figure:,.0f}" for figure in measure_report(folder)))


if __name__ == "__main__":
    main()

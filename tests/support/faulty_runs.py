"""Flags that train in `faults:Faulty-v0`, and ways to look at what such a run leaves behind."""

import psutil
from harness import SMALL_FLAGS

from canter.runs.checkpoint import read_checkpoint

TD3 = ["--algo", "td3", "--env", "faults:Faulty-v0", "--seed", "0", "--eval-episodes", "1", *SMALL_FLAGS]
ENGINES = ["sb3", "jax"]


def states(notes):
    return sorted(path.read_text() for path in notes.iterdir())


def are_gone(notes):
    pids = {int(path.name.partition("-")[0]) for path in notes.iterdir()}
    return all(
        each.info["status"] == psutil.STATUS_ZOMBIE for each in psutil.process_iter(["status"]) if each.pid in pids
    )


def load_all(run):
    checkpoints = [read_checkpoint(path) for path in run.glob("*.zip")]
    assert all(weight.isfinite().all() for each in checkpoints for weight in each.weights.values())
    return {each.path.name: each.step for each in checkpoints}

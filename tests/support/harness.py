"""Short ways to describe and start small runs."""

import os
import subprocess
import sys
from pathlib import Path

from canter.config.spec import RunSpec

ROOT = Path(__file__).parents[2]
SMALL = {"policy_kwargs": {"net_arch": [16]}, "batch_size": 32, "learning_starts": 40, "buffer_size": 1000}
SMALL_FLAGS = [
    "-params",
    "policy_kwargs:dict(net_arch=[16])",
    "batch_size:32",
    "learning_starts:40",
    "buffer_size:1000",
]


def small_spec(hyperparams=None, **fields):
    defaults = {"algo": "td3", "env": "toys:Aim-v0", "seed": 0, "n_timesteps": 100, "eval_episodes": 2, "engine": "sb3"}
    return RunSpec(**defaults | fields, hyperparams=SMALL | (hyperparams or {}))


def child_environment(**variables):
    """For a process that can import the toys, and has no display."""
    inherited = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
    return inherited | {"PYTHONPATH": str(Path(__file__).parent)} | variables


def python(*words, cwd=None, check=True, **variables):
    command = [sys.executable, *map(str, words)]
    result = subprocess.run(command, cwd=cwd, env=child_environment(**variables), capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stderr
    return result

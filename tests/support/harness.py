"""Short ways to describe and start small runs."""

import contextlib
import csv
import importlib.util
import json
import os
import runpy
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest
from fork_server import ForkedPopen, Servers

from canter.agent.evaluation import evaluate
from canter.agent.heuristics import Heuristic
from canter.algos.registry import ALGOS
from canter.config.spec import RunSpec
from canter.datasets.checks import DatasetCheck
from canter.datasets.dataset import load_dataset
from canter.datasets.recording import RecordEpisodes, open_writer
from canter.datasets.sources import with_dataset
from canter.training.outputs import Outputs
from canter.training.train import train
from canter.vec_env.single import make_env

ROOT = Path(__file__).parents[2]
SUPPORT = Path(__file__).parent
SERVER_OF_MODULE = {
    "canter": Servers.with_canter,
    "impatient": Servers.with_canter,
    "rl_zoo3.train": Servers.with_libraries,
}
SMALL = {"policy_kwargs": {"net_arch": [16]}, "batch_size": 32, "learning_starts": 40, "buffer_size": 1000}
SMALL_ON_POLICY = {"policy_kwargs": {"net_arch": [16]}, "n_steps": 32, "batch_size": 32, "n_epochs": 2, "n_delta": 2}
ZOO_AGENTS = ROOT.parent / "shared" / "zoo-agents"
SMALL_FLAGS = [
    "-params",
    "policy_kwargs:dict(net_arch=[16])",
    "batch_size:32",
    "learning_starts:40",
    "buffer_size:1000",
]


def small_spec(hyperparams=None, **fields):
    defaults = {"algo": "td3", "env": "toys:Aim-v0", "seed": 0, "n_timesteps": 100, "eval_episodes": 2, "engine": "sb3"}
    fields = defaults | {"policy": "MlpPolicy"} | fields
    known = ALGOS[fields["algo"]].parameters
    small = (
        SMALL if "buffer_size" in known else {name: value for name, value in SMALL_ON_POLICY.items() if name in known}
    )
    return RunSpec(**fields, hyperparams=small | (hyperparams or {}))


def record_in(output, spec, policy="random", episodes=6, epsilon=0.0, flat=False):
    player = Heuristic(spec, policy, epsilon)
    with player.make_env() as env:
        evaluate(player, [RecordEpisodes(env, open_writer(str(output), spec, env, flat))], episodes, seed=100)
    return output


def load(spec, *data, notes=None, **fields):
    spec = spec.model_copy(update={"dataset": list(map(str, data))} | fields)
    with make_env(spec) as env:
        return load_dataset(DatasetCheck.of(spec, env, (notes if notes is not None else []).append))


def with_data(folder, spec, **recording):
    """Random play, for an algorithm that needs a dataset and has none."""
    if not ALGOS[spec.algo].offline or spec.dataset or spec.init_from:
        return spec
    return with_dataset(spec.model_copy(update={"dataset": [str(record_in(folder / "data", spec, **recording))]}))


def train_in(folder, spec, **outputs):
    return train(with_data(folder, spec), Outputs(log_folder=folder, **outputs))


def child_environment(**variables):
    """For a process that can import the toys, and has no display."""
    inherited = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
    return inherited | {"PYTHONPATH": str(SUPPORT)} | variables


def start_python(*words, server=None, **options):
    """A Popen of `python WORDS`. Canter and RL Zoo are forked from a server, and all else starts cold by default."""
    command = [sys.executable, *map(str, words)]
    if server is None and words[0] == "-m":
        server = SERVER_OF_MODULE.get(words[1])
    # Another PYTHONPATH might hide or replace a package that the server has already imported.
    if Servers.is_enabled and server and options["env"]["PYTHONPATH"] == str(SUPPORT):
        return ForkedPopen(command, server(), **options)
    return subprocess.Popen(command, **options)


def python(*words, cwd=None, check=True, server=None, **variables):
    """Run `python WORDS` to its end. To fork it, give `Servers.with_libraries` or `Servers.with_canter`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with start_python(*words, server=server, cwd=cwd, env=child_environment(**variables), **pipes) as process:
        out, err = process.communicate()
    assert not check or process.returncode == 0, err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def plain_python(*words, **options):
    """As `python`, in a forked process that has imported SB3 and nothing of Canter."""
    return python(*words, server=Servers.with_libraries, **options)


def utility(name):
    """A script of utils/, as a module."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "utils")
        return importlib.import_module(name)


def zoo_package():
    """The folder of the installed rl-zoo3. It is never imported here, since that patches Gymnasium."""
    return Path((importlib.util.find_spec("rl_zoo3") or pytest.skip("rl-zoo3 is not installed")).origin).parent


def zoo_wrapper(name):
    return runpy.run_path(str(zoo_package() / "wrappers.py"))[name]


@contextlib.contextmanager
def training(folder, *words, ulimit=None, command="train", program="canter", **variables):
    """`canter train`, or another command, as a process group of its own, which is gone when the block ends."""
    words = ["-m", program, command, *map(str, words)]
    options = {"cwd": folder, "env": child_environment(**variables), "start_new_session": True}
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    if ulimit:
        limited = ["bash", "-c", f'ulimit {ulimit}; exec "$@"', "-", sys.executable, *words]
        process = subprocess.Popen(limited, **options)
    else:
        process = start_python(*words, **options)
    with process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:  # it ended between the two questions
        return False


def wait_until(condition, process=None):
    """The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + 120
    while not condition():
        assert process is None or process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def record_of(run):
    path = Path(run, "run.json")
    return json.loads(path.read_text()) if path.exists() else {}


def replace_member(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()} | {name: content}
    with zipfile.ZipFile(path, "w") as archive:
        for each, data in members.items():
            archive.writestr(each, data)


class Payload:
    """Unpickling it makes the marker file."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))

import gc
import importlib.metadata
import os
import random
import sys
import tempfile
from pathlib import Path

import pytest
import shortcuts
from hypothesis import settings

# Before JAX is imported. All of xdist's workers and their children share one cache, which is not the user's.
_cache = tempfile.TemporaryDirectory()
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
os.environ["PJRT_NPROC"] = os.environ["OMP_NUM_THREADS"] = "1"
# Compiling takes longer than the tests' short runs. `-m slow` and `-m cluster` compile as a user's run does.
QUICK_COMPILING = [
    "--xla_backend_optimization_level=0",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_llvm_disable_expensive_passes=true",
]
if importlib.metadata.version("jaxlib").startswith("0.10."):  # later versions exit at this flag
    QUICK_COMPILING.append("--xla_cpu_use_fusion_emitters=false")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    gc.disable()  # collection imports millions of objects, and hardly any is garbage
    if config.option.markexpr not in ("slow", "cluster") and "PYTEST_XDIST_WORKER" not in os.environ:
        os.environ["XLA_FLAGS"] = " ".join([*QUICK_COMPILING, *os.environ.get("XLA_FLAGS", "").split()])


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("early") is None)


def pytest_collection_finish():
    """xdist's controller collects nothing, so it is spared these imports."""
    import fork_server

    fork_server.fork_workers()
    shortcuts.take_in_every_process()
    if os.name == "posix":
        shortcuts.start_the_watchdog_at_the_first_signal()
    gc.freeze()
    gc.enable()
    gc.set_threshold(2000, 10, 100)  # as Canter's commands do


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture(autouse=True)
def cold_start(request, monkeypatch):
    """The processes of these tests start as a user's do, with a new interpreter that imports everything."""
    if any(request.node.get_closest_marker(name) for name in ("cold_start", "slow", "cluster")):
        monkeypatch.setattr("fork_server.Servers.is_enabled", False)


@pytest.fixture(autouse=True)
def same_drawn_seeds(monkeypatch):
    """A run without a seed draws one. In a test it draws the same every time."""
    monkeypatch.setattr("secrets.randbelow", random.Random(0).randrange)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `canter ...` in an empty folder with no display. Returns its status, stdout and stderr."""
    from canter.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr("sys.path", list(sys.path))

    def run(*words):
        if words[:1] == ("export",):
            shortcuts.list_onnx_operators_once()
        capsys.readouterr()
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def inline(monkeypatch):
    """Jobs run in this process, for tests that are not about workers: starting one takes seconds."""
    from canter.training.pools.local_pool import LocalPool
    from canter.training.pools.pool import JobChannel, run_job

    def attempt(pool, job, folder, answer):
        with tempfile.TemporaryDirectory() as scratch:
            return run_job(job, folder or Path(scratch), JobChannel(answer))

    monkeypatch.setattr(LocalPool, "_attempt", attempt)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A normalised, stacked run with numbered checkpoints. Tests must not change it."""
    from harness import small_spec, train_in

    spec = small_spec(n_timesteps=200, n_envs=2, normalize=True, frame_stack=3, save_freq=50, eval_freq=50)
    return train_in(tmp_path_factory.mktemp("logs"), spec, command="canter train").run

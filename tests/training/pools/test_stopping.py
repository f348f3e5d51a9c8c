"""Benchmarks, reports and studies end on a signal, whatever their workers are doing."""

import os
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
from harness import is_alive, small_spec, train_in, training, wait_until

from canter.training.pools.local_pool import LocalPool

STUCK = """
import ctypes, os, pathlib, time
import gymnasium as gym
import toys

class Stuck(toys.Aim):
    def step(self, action):
        if how := os.environ.get("STUCK"):
            pathlib.Path("stuck").touch()
            time.sleep(600) if how == "in Python" else hang()
        return super().step(action)

    def close(self):
        time.sleep(1.2 * ("STUCK" in os.environ))  # in which the pool repeats its request
        pathlib.Path("closed").touch()

def hang():
    mutex, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)  # which keeps Python's lock
    libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)

gym.register("Stuck-v0", Stuck, max_episode_steps=5)
"""
ENV = "stuck_env:Stuck-v0"
COMMANDS = {
    "benchmark": ["--policies", "random", "--envs", ENV, "--seeds", 1],
    "report": ["logs"],
    "tune": ["--algo", "a2c", "--env", ENV, "--engine", "sb3", "-n", 20],
}


@pytest.mark.parametrize(
    ("command", "how"), [("report", "in Python"), ("benchmark", "in native code"), ("tune", "in native code")]
)
def test_a_signal_ends_scoring_and_a_second_ends_a_hang(command, how, tmp_path, monkeypatch):
    (tmp_path / "stuck_env.py").write_text(STUCK)
    monkeypatch.chdir(tmp_path)
    if command == "report":
        monkeypatch.syspath_prepend(tmp_path)
        train_in(Path("logs"), small_spec(algo="a2c", env=ENV, n_timesteps=32))
        Path("closed").unlink()
    with training(tmp_path, *COMMANDS[command], command=command, STUCK=how) as process:
        wait_until(Path("stuck").exists, process)
        family = psutil.Process(process.pid).children(recursive=True)
        for number in [signal.SIGINT, signal.SIGTERM][: 1 if how == "in Python" else 2]:
            os.kill(process.pid, number)
        assert process.wait(120) in (130, 143)  # two that come at once are handled in any order
        wait_until(lambda: not any(map(is_alive, family)))
        assert "Interrupted. Repeat the command to go on." in process.stdout.read()
    assert how != "in Python" or Path("closed").exists()


def test_a_signal_that_another_thread_receives_stops_the_pool():
    pool, stopped = LocalPool(1), []

    def work(_):
        time.sleep(0.1)  # until the main thread sleeps too
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        stopped.append(pool.stopping.wait(30))

    with pool.stopping_on_signals():
        pool.each(work, [0])
    assert (stopped, pool.signal) == ([True], signal.SIGTERM)

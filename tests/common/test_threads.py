import time

import psutil
import pytest
import threadpoolctl
import torch

from canter.common import threads
from canter.common.threads import torch_threads


def comes_true(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_a_spare_team_stands_only_while_the_cores_are_crowded(monkeypatch):
    if any(library["prefix"] in ("libomp", "libiomp") for library in threadpoolctl.threadpool_info()):
        pytest.skip("the spare team is for libgomp. LLVM's OpenMP, as in conda's torch, keeps and reuses its threads")

    def thread_ids():
        return {thread.id for thread in psutil.Process().threads()}

    free_cores = [100]
    monkeypatch.setattr(threads, "SECONDS_BETWEEN_LOOKS", 0.01)
    monkeypatch.setattr(threads, "available_core_seconds", lambda: free_cores[0] * time.monotonic())
    with torch_threads(2):
        torch.ones(2**20)  # this thread's own team
        before = thread_ids()
        with threads.spinning_only_on_free_cores(2):
            watcher = thread_ids() - before
            free_cores[0] = 1
            assert comes_true(lambda: len(thread_ids() - before - watcher) == 2)
            free_cores[0] = 100
            assert comes_true(lambda: thread_ids() - before == watcher)
        assert comes_true(lambda: thread_ids() <= before)

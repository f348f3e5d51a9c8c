"""Controls torch's threads: how many there are, and whether they spin while they wait."""

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from canter.common.machine import available_core_seconds

SECONDS_BETWEEN_LOOKS = 1.0
TOLERATED_SHORTFALL = 0.4  # in cores


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    usual = torch.get_num_threads()
    if count == usual:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


@contextlib.contextmanager
def spinning_only_on_free_cores(threads: int) -> Iterator[None]:
    """Keep torch's threads from spinning while other programs need the cores.

    An OpenMP thread spins as it waits for its team. That doubles the speed on an idle machine, but on a crowded one it
    holds the core that the others are waiting for. libgomp hardly spins in a process that has more threads than CPUs
    (see GOMP_SPINCOUNT in its manual), so a spare, sleeping team switches it off. Fewer threads would change results.
    """
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(threads, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(threads: int, done: threading.Event) -> None:
    def is_crowded() -> bool:
        started, before = time.monotonic(), available_core_seconds()
        done.wait(SECONDS_BETWEEN_LOOKS)
        return available_core_seconds() - before < (threads - TOLERATED_SHORTFALL) * (time.monotonic() - started)

    while threads > 1 and not done.is_set():
        if is_crowded():
            # A thread's first parallel work starts an OpenMP team, which lasts as long as that thread.
            with ThreadPoolExecutor(1) as spare:
                spare.submit(torch.ones, 2**20).result()
                while is_crowded() and not done.is_set():
                    pass

"""Gives each learner on a machine its own share of the cores, as MPI does."""

import contextlib
import os
from collections.abc import Collection, Iterator

import numpy as np
import psutil


@contextlib.contextmanager
def on_own_cores(rank: int, count: int) -> Iterator[None]:
    """Left alone, Linux often moves a learner to the core of the one that woke it, where the two take turns."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    with contextlib.ExitStack() as cleanup:
        if count <= len(cores):
            cleanup.callback(_move_threads, cores)
            _move_threads(np.array_split(cores, count)[rank].tolist())
        yield


def _move_threads(cores: Collection[int]) -> None:
    for thread in psutil.Process().threads():
        with contextlib.suppress(OSError):  # it has just ended
            os.sched_setaffinity(thread.id, cores)

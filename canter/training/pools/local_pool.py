"""A pool of processes on this machine. They live long, so that imports and compiled programs serve many runs."""

import contextlib
import gc
import queue
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from canter.common.processes.children import SECONDS_TO_CLOSE, WorkerProcess, close_workers
from canter.common.processes.signals import handling_stop_signals
from canter.config.own_code import cache_sources
from canter.training.pools.pool import Answer, Job, JobChannel, JobError, Pool, StoppedError, T, run_job

# A worker that has grown by more since its first job is replaced: compiled programs pile up, and simulators leak.
MAX_GROWTH = 200 * 2**20


class _Question(NamedTuple):
    content: Any


class _Abandoned(BaseException):
    """A signal ends the job. This is not an `Exception`, so that an env's `except Exception` does not catch it."""


class LocalPool(Pool):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._idle: queue.LifoQueue[WorkerProcess | None] = queue.LifoQueue()
        for _ in range(size):
            self._idle.put(None)  # a worker is started at its first job

    def close(self) -> None:
        close_workers(filter(None, self._idle.queue))

    def _attempt(self, job: Job[T], folder: Path | None, answer: Answer) -> T | JobError | StoppedError:
        worker = self._idle.get() or WorkerProcess("a worker", _serve)
        is_reusable = False
        try:
            with tempfile.TemporaryDirectory(prefix="canter-") as scratch:
                worker.send((job, folder or Path(scratch)))
                while isinstance(reply := worker.recv(lambda: self._pass_on_stop(worker)), _Question):
                    worker.send(answer(reply.content))
                    self._pass_on_stop(worker)
            result: T | JobError | StoppedError
            result, is_reusable = reply
            return result
        finally:
            if not is_reusable:
                close_workers([worker])
            self._idle.put(worker if is_reusable else None)

    def _pass_on_stop(self, worker: WorkerProcess) -> None:
        if time.monotonic() > self._deadline:
            worker.kill()
        elif self.stopping.is_set():
            worker.ask_to_stop()


def _do_until_signal(job: Job[T], folder: Path, channel: JobChannel) -> T | JobError | StoppedError:
    """Run a job, and abandon it on a signal. While it trains, the run's own handler takes the signal and saves."""
    next_raise = 0.0

    def abandon(number: int, frame: object) -> None:
        nonlocal next_raise
        if time.monotonic() > next_raise:  # the request is repeated, and must not cut the env's `close` short
            next_raise = time.monotonic() + SECONDS_TO_CLOSE
            raise _Abandoned

    with contextlib.suppress(_Abandoned), handling_stop_signals(abandon):
        return run_job(job, folder, channel)
    return StoppedError()


def _serve(pipe: Connection) -> None:
    def ask(question: Any) -> Any:
        pipe.send(_Question(question))
        return pipe.recv()

    cache_sources()
    usual_size = 0
    with contextlib.suppress(EOFError, OSError):  # the parent has ended
        while True:
            job, folder = pipe.recv()
            result = _do_until_signal(job, folder, JobChannel(ask))
            gc.collect()
            size = psutil.Process().memory_info().rss
            usual_size = usual_size or size
            pipe.send((result, size < usual_size + MAX_GROWTH))

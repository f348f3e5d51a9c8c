"""Sums arrays over all learners, with the all-reduce of torch.distributed's Gloo backend."""

import contextlib
import datetime
import os
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist

from canter.common.errors import RunError

TIME_TO_CONNECT = datetime.timedelta(seconds=60)
TIME_FOR_A_SUM = datetime.timedelta(days=20)  # no real limit, since an evaluation may take any time
TIME_BETWEEN_CHECKS = datetime.timedelta(milliseconds=25)


class ConnectionLostError(RunError):
    pass


class Address(NamedTuple):
    host: str
    port: int


@contextlib.contextmanager
def meeting_point(host: str) -> Iterator[Address]:
    """Open the store through which the learners find each other. By itself, torch would listen on every interface."""
    listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    address = Address(host, listener.getsockname()[1])
    stores = [dist.TCPStore(*address, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())]
    try:
        yield address
    finally:
        stores.clear()


class Group:
    """One learner's connection to all the others. Every learner must make the same calls in the same order.

    A sum never raises, since that would lose the weights in the middle of a compiled update. Once one has failed, each
    learner goes on with its own values, until it calls `check`.

    :param host: The address at which this learner listens.
    :param while_waiting: Called often while another learner is late. It may raise, to give up.
    """

    def __init__(self, meeting: Address, host: str, rank: int, size: int, while_waiting: Callable[[], None]) -> None:
        self.size, self._while_waiting = size, while_waiting
        self.error: BaseException | None = None
        self._sum_options = dist.AllreduceOptions()
        self._sum_options.timeout = TIME_FOR_A_SUM
        gloo: Any = dist.ProcessGroupGloo
        options = gloo._Options()
        options._timeout, options._threads = TIME_TO_CONNECT, 1
        try:
            with _starting_patient_threads():
                options._devices = [gloo.create_device(hostname=host)]
            self._backends = [gloo(dist.TCPStore(*meeting, timeout=TIME_TO_CONNECT), rank, size, options)]
        except RuntimeError as error:
            raise RunError(f"learner {rank} could not connect to the others: {str(error).splitlines()[0]}") from None
        self.sum(np.zeros(1))  # the meeting point must stay open until all have connected

    def sum(self, values: np.ndarray) -> bool:
        """Replace `values` with their sum over the learners. If this returns False, they hold nothing of use."""
        if self.error is None:
            try:
                self._wait(self._backends[0].allreduce([torch.from_numpy(values)], self._sum_options))
            except BaseException as error:
                self.error = error
        return self.error is None

    def average(self, arrays: Sequence[np.ndarray]) -> None:
        """Replace each array with its mean over the learners."""
        flat, start = np.concatenate(arrays, axis=None), 0
        if self.sum(flat):
            for array in arrays:
                np.divide(flat[start : (start := start + array.size)].reshape(array.shape), self.size, out=array)

    def standardize(self, values: np.ndarray) -> None:
        """Give `values` a mean of 0 and a deviation of 1 over all learners, as SB3 does with one batch's advantages."""
        wide = values.astype(np.float64)
        moments = np.array([wide.mean(), np.square(wide).mean()])
        self.average([moments])
        count = values.size * self.size
        variance = max(moments[1] - moments[0] ** 2, 0) * count / (count - 1)
        values[...] = (wide - moments[0]) / (np.sqrt(variance) + 1e-8)

    def check(self) -> None:
        """Raise what made a sum fail, if one has."""
        if self.error:
            raise self.error

    def close(self) -> None:
        """Close the connections. Gloo first waits for a sum that is under way, which a lost machine would never end."""
        self.error = ConnectionLostError("the learners' connections are closed.")
        (closing := threading.Thread(target=self._backends.clear, daemon=True)).start()
        closing.join(2)

    def _wait(self, work: Any) -> None:
        while not work.is_completed():
            try:
                work.wait(TIME_BETWEEN_CHECKS)
            except RuntimeError:
                if not work.is_completed():
                    self._while_waiting()
        try:
            work.wait()
        except RuntimeError as error:
            raise ConnectionLostError(f"the learners lost their connection: {str(error).splitlines()[0]}") from None


@contextlib.contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """On Linux, keep the threads that start in the block from preempting others when they wake.

    Gloo's socket thread spins on a lock that the thread it preempted may hold, which costs a sum 4 ms in place of 0.3.
    """
    with contextlib.ExitStack() as cleanup:
        with contextlib.suppress(AttributeError, OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                cleanup.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield

"""Worker processes for envs. Unlike SB3's, they report their errors, and none hangs or outlives its run."""

import contextlib
import io
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from canter.errors import CanterError, NotFiniteError, RunError

STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name))
SECONDS_TO_CLOSE = 5.0
# JAX does not survive fork, and a fork server would die of a signal that is sent to the whole job.
_PROCESSES = multiprocessing.get_context("spawn")


class _Failure(NamedTuple):
    error: Exception


class Worker:
    """A process that runs one of SB3's worker loops. To SB3 it is the pipe to that process."""

    def __init__(self, rank: int, loop: Callable[..., None], make_env: Callable[[], Any], *arguments: Any) -> None:
        self._rank = rank
        self._pipe, far_end = _PROCESSES.Pipe()
        job = CloudpickleWrapper((loop, make_env, arguments))
        self._process = _PROCESSES.Process(target=_serve, args=(rank, far_end, job), daemon=True)
        self._process.start()
        far_end.close()

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # `recv` will say what happened
            self._pipe.send(message)

    def recv(self) -> Any:
        # A simulator that the worker started may hold the pipe open after its death.
        while not self._pipe.poll(0.5):
            if not self._process.is_alive() and not self._pipe.poll():
                raise self._death()
        try:
            reply = self._pipe.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if isinstance(reply, _Failure):
            raise reply.error
        return reply

    def _death(self) -> RunError:
        self._process.join(1)
        code = self._process.exitcode or 0
        how = f"killed by {signal.Signals(-code).name}" if code < 0 else f"with exit status {code}"
        return RunError(f"env worker {self._rank} died, {how}.")


def close_workers(workers: Sequence[Worker]) -> None:
    """A closed pipe ends a worker's loop, whatever was under way."""
    for worker in workers:
        worker._pipe.close()
    deadline = time.monotonic() + SECONDS_TO_CLOSE
    for worker in workers:
        worker._process.join(max(deadline - time.monotonic(), 0))
        worker._process.kill()
        worker._process.join()


def _serve(rank: int, pipe: Any, job: CloudpickleWrapper) -> None:
    for number in STOP_SIGNALS:
        # They reach the whole job, but the main process ends the run. A simulator would inherit SIG_IGN.
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    loop, make_env, arguments = job.var
    with contextlib.ExitStack() as cleanup:
        try:
            env = cleanup.enter_context(contextlib.closing(make_env()))
            loop(pipe, io.BytesIO(), CloudpickleWrapper(lambda: env), *arguments)  # it closes its second argument
        except Exception as error:
            if not isinstance(error, CanterError | NotFiniteError):
                error = RunError(f"env worker {rank} raised:\n{traceback.format_exc().rstrip()}")
            with contextlib.suppress(OSError):
                pipe.send(_Failure(error))


def _die_with_parent() -> None:
    """For a worker that is stuck in its env when the main process is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        time.sleep(SECONDS_TO_CLOSE)
        os._exit(1)

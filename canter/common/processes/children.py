"""Worker processes that report their errors, and that neither hang nor outlive the process that started them."""

import atexit
import contextlib
import gc
import multiprocessing
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from canter.common.errors import ProcessDiedError
from canter.common.processes import watchdog
from canter.common.processes.hangs import exit_at_once, repeat_signal
from canter.common.processes.script import starting_a_worker
from canter.common.processes.signals import STOP_SIGNALS, signals_to_handle

SECONDS_TO_CLOSE = 5.0
# JAX does not survive fork, and a fork server would die of a signal that is sent to the whole job.
_PROCESSES = multiprocessing.get_context("spawn")


class Raised(NamedTuple):
    """A worker's reply that carries an exception, which `recv` raises in the parent."""

    error: Exception


class _WorkerRegistry:
    """Tracks the live workers. While there are any, a watchdog waits to end them if this process is killed."""

    def __init__(self) -> None:
        self._pids: set[int | None] = set()
        self._lock = threading.Lock()
        self._watchdog: subprocess.Popen[bytes] | None = None

    def add_or_remove(self, pid: int | None) -> None:
        with self._lock:
            self._pids ^= {pid}
            process = self._watchdog = self._watchdog or watchdog.start("orphans", *map(int, STOP_SIGNALS))
            assert process.stdin is not None
            with contextlib.suppress(OSError):
                process.stdin.write(f"{' '.join(map(str, self._pids))}\n".encode())
            if not self._pids:
                with process:
                    process.kill()
                self._watchdog = None


_WORKERS = _WorkerRegistry()


class WorkerProcess:
    """A process that runs `serve(pipe, *arguments)`, and the pipe to it."""

    def __init__(self, name: str, serve: Callable[..., None], *arguments: Any) -> None:
        self._name = name
        self._pipe, far_end = _PROCESSES.Pipe()
        stop_requests, self._stop_pipe = _PROCESSES.Pipe(duplex=False)
        # The child is not a daemon, since it may start processes of its own.
        self._process = _PROCESSES.Process(target=_run, args=(stop_requests, serve, far_end, *arguments))
        with starting_a_worker():
            self._process.start()
        _WORKERS.add_or_remove(self._process.pid)
        far_end.close()
        stop_requests.close()

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # `recv` will say what happened
            self._pipe.send(message)

    def recv(self, while_waiting: Callable[[], None] = lambda: None) -> Any:
        # A simulator that the child started may hold the pipe open after the child has died.
        while not self._pipe.poll(0.5):
            if not self._process.is_alive() and not self._pipe.poll():
                raise self._death()
            while_waiting()
        try:
            reply = self._pipe.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if isinstance(reply, Raised):
            raise reply.error
        return reply

    def can_recv(self) -> bool:
        """Whether `recv` would return or raise without waiting."""
        return self._pipe.poll() or not self._process.is_alive()

    def ask_to_stop(self) -> None:
        """Run the child's SIGTERM handler. `terminate` would too, but on Windows it kills."""
        with contextlib.suppress(OSError):
            self._stop_pipe.send_bytes(b"")

    def kill(self) -> None:
        """Kill the child and every process that it started, such as a simulator."""
        if self._process.pid and self._process.is_alive():
            watchdog.kill_families([self._process.pid])

    def _death(self) -> ProcessDiedError:
        self._process.join(1)
        code = self._process.exitcode or 0
        how = f"killed by {signal.Signals(-code).name}" if code < 0 else f"with exit status {code}"
        return ProcessDiedError(f"{self._name} died, {how}.")


def close_workers(children: Iterable[WorkerProcess], waits: bool = True) -> None:
    """Close the children's pipes, which ends their loops. Kill any that lingers, at once unless `waits`."""
    still_open = [child for child in children if not child._pipe.closed]
    for child in still_open:
        child._pipe.close()
    deadline = time.monotonic() + (SECONDS_TO_CLOSE if waits else 0)
    for child in still_open:
        child._process.join(max(deadline - time.monotonic(), 0))
        child.kill()
        child._process.join()
        _WORKERS.add_or_remove(child._process.pid)
        child._process.close()
        child._stop_pipe.close()


def reduce_garbage_collection() -> None:
    """Collect garbage less often, so that Canter's own processes load and unload torch and JAX faster."""
    gc.set_threshold(2000, 10, 100)
    # atexit runs these in reverse order. The collection flushes files that a user's callback left open.
    atexit.register(gc.freeze)
    atexit.register(gc.collect)


def _run(stop_requests: Connection, serve: Callable[..., None], *arguments: Any) -> None:
    reduce_garbage_collection()
    for number in signals_to_handle():
        # Signals reach the whole job, but the parent decides. SIG_IGN would be inherited by a simulator.
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_relay_stop_requests, args=(stop_requests,), daemon=True).start()
    serve(*arguments)


def _relay_stop_requests(stop_requests: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):  # the parent has died
        while True:
            stop_requests.recv_bytes()
            repeat_signal(signal.SIGTERM)
    repeat_signal(signal.SIGTERM)  # so that a run in this process saves itself
    time.sleep(SECONDS_TO_CLOSE)
    exit_at_once(1)

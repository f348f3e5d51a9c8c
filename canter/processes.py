"""Worker processes that report their errors, and that neither hang nor outlive the process that started them."""

import atexit
import contextlib
import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from canter.errors import ProcessDiedError

STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name))
SECONDS_TO_CLOSE = 5.0
# JAX does not survive fork, and a fork server would die of a signal that is sent to the whole job.
_PROCESSES = multiprocessing.get_context("spawn")


class Raised(NamedTuple):
    """A reply that `recv` raises."""

    error: Exception


class Child:
    """A process that runs `serve(pipe, *arguments)`, and the pipe to it."""

    def __init__(self, name: str, serve: Callable[..., None], *arguments: Any) -> None:
        self._name = name
        self._pipe, far_end = _PROCESSES.Pipe()
        # No daemon, since it may start processes of its own.
        self._process = _PROCESSES.Process(target=_run, args=(serve, far_end, *arguments))
        self._process.start()
        far_end.close()

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # `recv` will say what happened
            self._pipe.send(message)

    def recv(self, while_waiting: Callable[[], None] = lambda: None) -> Any:
        # A simulator that it started may hold the pipe open after its death.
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

    def has_news(self) -> bool:
        """Whether `recv` would be over at once."""
        return self._pipe.poll() or not self._process.is_alive()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def _death(self) -> ProcessDiedError:
        self._process.join(1)
        code = self._process.exitcode or 0
        how = f"killed by {signal.Signals(-code).name}" if code < 0 else f"with exit status {code}"
        return ProcessDiedError(f"{self._name} died, {how}.")


def close_children(children: Iterable[Child], waits: bool = True) -> None:
    """A closed pipe ends a child's loop. One that is stuck is killed."""
    still_open = [child for child in children if not child._pipe.closed]
    for child in still_open:
        child._pipe.close()
    deadline = time.monotonic() + SECONDS_TO_CLOSE * waits
    for child in still_open:
        child._process.join(max(deadline - time.monotonic(), 0))
        child._process.kill()
        child._process.join()
        child._process.close()


@contextlib.contextmanager
def handling_stop_signals(handler: Callable[[int, Any], None]) -> Iterator[bool]:
    """Gives False outside the main thread, where Python allows no handlers."""
    is_main = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as cleanup:
        for number in STOP_SIGNALS if is_main else ():
            cleanup.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield is_main


def start_and_end_sooner() -> None:
    """For Canter's own processes. Python would search torch and JAX for cycles often, as they load and unload."""
    gc.set_threshold(2000, 10, 100)
    # In the reverse order. The collection flushes files that a user's callback left open.
    atexit.register(gc.freeze)
    atexit.register(gc.collect)


def _run(serve: Callable[..., None], *arguments: Any) -> None:
    start_and_end_sooner()
    for number in STOP_SIGNALS:
        # They reach the whole job, but the parent decides. A simulator would inherit SIG_IGN.
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    serve(*arguments)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)  # a run that it is training saves itself
        time.sleep(SECONDS_TO_CLOSE)
        os._exit(1)

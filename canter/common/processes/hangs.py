"""Ends a process that was told twice to stop and has not, whatever its main thread is caught in.

Python runs signal handlers in the main thread only, and never while that is in native code. So the signals also go to a
watchdog process, which tells a thread here. If not even that thread can run, the watchdog kills the process.
"""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from canter.common.patching import replaced
from canter.common.processes import watchdog
from canter.common.processes.signals import STOP_SIGNALS, is_main_thread, signal_main_thread

SECONDS_AFTER_SECOND_SIGNAL = 6.0
SECONDS_AFTER_ONE_SIGNAL = 10.0  # one signal ends the process only if its rescue loses nothing


class Rescue(NamedTuple):
    """How to save the work of a main thread that hangs. Both functions are called from another thread."""

    loses_nothing: Callable[[], bool]
    save: Callable[[int], None]  # takes the signal's number


class _Guard:
    def __init__(self) -> None:
        self.watchdog: subprocess.Popen[bytes] | None = None
        self.rescue: Rescue | None = None
        self.is_command = False  # False in a user's own program, such as a notebook, which is worth waiting for
        self.saving = threading.RLock()
        self.last_saved = 0.0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with watchdog.start(os.getpid(), *map(int, STOP_SIGNALS)) as process, contextlib.ExitStack() as cleanup:
            assert process.stdin is not None
            (listener := threading.Thread(target=self._listen, args=(process,), daemon=True)).start()
            cleanup.callback(listener.join)
            cleanup.callback(process.kill)
            if os.name == "posix":
                os.set_blocking(process.stdin.fileno(), False)
            cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(process.stdin.fileno()))
            cleanup.callback(setattr, self, "watchdog", None)
            self.watchdog = process
            yield

    def tell(self, message: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # it has just been closed
            if (process := self.watchdog) and process.stdin:
                process.stdin.write(message)

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        since: dict[int, float] = {}  # when the first and the second signal arrived
        while process.stdout and (tick := process.stdout.read(2)):
            number, count = tick
            self.tell(watchdog.ALIVE)
            since.setdefault(count, time.monotonic())
            if self.saving.acquire(blocking=False):
                if self._is_overdue(count, time.monotonic() - max(since[count], self.last_saved)):
                    self._end(number)
                self.saving.release()
        if 2 in since and self.is_command:
            threading.Thread(target=_end_if_held_open, args=(number,), daemon=True).start()

    def _is_overdue(self, signals: int, seconds: float) -> bool:
        if seconds < (SECONDS_AFTER_SECOND_SIGNAL if signals > 1 else SECONDS_AFTER_ONE_SIGNAL):
            return False
        return (signals > 1 and self.is_command) or ((rescue := self.rescue) is not None and rescue.loses_nothing())

    def _end(self, number: int) -> NoReturn:
        """Save and exit. If the rescue hangs too, the watchdog gets no more answers, and kills the process."""
        try:
            print(f"\nForcing an exit, since {signal.Signals(number).name} had no effect.", file=sys.stderr, flush=True)
        finally:
            try:
                if rescue := self.rescue:
                    rescue.save(number)
                sys.stdout.flush()
            finally:
                exit_at_once(128 + number)


_GUARD = _Guard()


def _end_if_held_open(number: int) -> None:
    """Exit even if an env has left a thread or a process running, for which Python would wait for ever."""
    threading.main_thread().join()
    time.sleep(SECONDS_AFTER_SECOND_SIGNAL / 2)
    if multiprocessing.active_children() or any(each.is_alive() and not each.daemon for each in threading.enumerate()):
        exit_at_once(128 + number)


def _leave_the_watchdog() -> None:
    """Keep signals to a process that an env forks from reaching the parent's watchdog."""
    if _GUARD.watchdog:
        signal.set_wakeup_fd(-1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_watchdog)


@contextlib.contextmanager
def exit_if_hung(rescue: Rescue | None = None) -> Iterator[None]:
    """End the process if the block hangs after a stop signal. Outside the main thread, this does nothing.

    :param rescue: Saves the block's work first. The outermost block of a command has none.
    """
    with contextlib.ExitStack() as cleanup:
        if is_main_thread():
            if _GUARD.watchdog is None:
                _GUARD.is_command = rescue is None
                cleanup.enter_context(_GUARD.watching())
            cleanup.enter_context(replaced(_GUARD, "rescue", rescue or _GUARD.rescue))
        yield


@contextlib.contextmanager
def saving() -> Iterator[None]:
    """Keep the process from being ended as hung during the block, and restart the countdown after it."""
    with _GUARD.saving:
        try:
            yield
        finally:
            _GUARD.last_saved = time.monotonic()


def repeat_signal(number: int) -> None:
    """Signal the main thread, without counting as the user's second signal."""
    _GUARD.tell(watchdog.REPEATED)
    signal_main_thread(number)


def exit_at_once(status: int) -> NoReturn:
    """Exit without any cleanup, and kill every process that this one started, such as a simulator."""
    try:
        watchdog.kill_families([os.getpid()])
    finally:
        os._exit(status)

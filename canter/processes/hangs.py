"""Ends a process that was told twice to stop and has not, whatever its main thread is caught in.

Python runs signal handlers in the main thread only, and never while that is in native code. So the signals also go to a
watchdog process, which tells a thread here. If not even that thread can run, the watchdog kills the process.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from canter.processes import watchdog
from canter.processes.signals import STOP_SIGNALS, is_main_thread, signal_main_thread

SECONDS_AFTER_SECOND_SIGNAL = 6.0
SECONDS_AFTER_ONE_SIGNAL = 10.0  # only where a rescue would lose nothing


class Rescue(NamedTuple):
    """What to do for a main thread that hangs. Both are called from another thread."""

    loses_nothing: Callable[[], bool]
    save: Callable[[int], None]  # it is given the signal


class _Guard:
    def __init__(self) -> None:
        self.watchdog: subprocess.Popen[bytes] | None = None
        self.rescue: Rescue | None = None
        self.saving, self.last_saved = threading.RLock(), 0.0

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
        since: dict[int, float] = {}
        while process.stdout and (tick := process.stdout.read(2)):
            number, count = tick
            self.tell(watchdog.ALIVE)
            since.setdefault(count, time.monotonic())
            if self.saving.acquire(blocking=False):
                if self._is_overdue(count, time.monotonic() - max(since[count], self.last_saved)):
                    self._end(number)
                self.saving.release()

    def _is_overdue(self, signals: int, seconds: float) -> bool:
        if signals > 1:
            return seconds > SECONDS_AFTER_SECOND_SIGNAL
        return seconds > SECONDS_AFTER_ONE_SIGNAL and (rescue := self.rescue) is not None and rescue.loses_nothing()

    def _end(self, number: int) -> NoReturn:
        """Should the rescue hang too, the watchdog hears nothing more, and kills."""
        try:
            print(f"\nIt did not stop on {signal.Signals(number).name}, so it is ended.", file=sys.stderr, flush=True)
        finally:
            try:
                if rescue := self.rescue:
                    rescue.save(number)
                sys.stdout.flush()
            finally:
                exit_at_once(128 + number)


_GUARD = _Guard()


def _leave_the_watchdog() -> None:
    """A signal to a process that an env forks is not meant for this one."""
    if _GUARD.watchdog:
        signal.set_wakeup_fd(-1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_watchdog)


@contextlib.contextmanager
def ending_if_hung(rescue: Rescue | None = None) -> Iterator[None]:
    """It may be nested. Outside the main thread, which alone gets signals, it does nothing."""
    with contextlib.ExitStack() as cleanup:
        if is_main_thread():
            if _GUARD.watchdog is None:
                cleanup.enter_context(_GUARD.watching())
            cleanup.callback(setattr, _GUARD, "rescue", _GUARD.rescue)
            _GUARD.rescue = rescue or _GUARD.rescue
        yield


@contextlib.contextmanager
def saving() -> Iterator[None]:
    """Around work that no signal may cut short. The seconds that the process has left start anew after it."""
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
    """With every process that this one started, such as a simulator."""
    try:
        watchdog.kill_families([os.getpid()])
    finally:
        os._exit(status)

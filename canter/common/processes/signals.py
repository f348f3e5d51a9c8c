"""The signals that ask a command to stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_NAMES = "SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP", "SIGBREAK"
STOP_SIGNALS = tuple(getattr(signal, name) for name in _NAMES if hasattr(signal, name))


def signals_to_handle() -> list[signal.Signals]:
    """Return the stop signals, without SIGHUP if it is being ignored, as under nohup."""
    return [each for each in STOP_SIGNALS if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN]


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def handling_stop_signals(handler: Callable[[int, Any], None]) -> Iterator[bool]:
    """Install `handler` during the block. Yield False outside the main thread, where Python allows no handlers."""
    with contextlib.ExitStack() as cleanup:
        for number in signals_to_handle() if is_main_thread() else ():
            cleanup.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield is_main_thread()


def signal_main_thread(number: int) -> None:
    """Send a signal to the main thread. On Windows, `os.kill` would end the process without running a handler."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, number)  # which also wakes it from a sleep
    else:
        signal.raise_signal(number)

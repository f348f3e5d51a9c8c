"""A small process that kills what cannot end by itself. Native code that holds the GIL stops every Python thread.

It runs as a script, so that it starts in milliseconds and imports nothing of Canter.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable

# What a watched process writes. Any other byte is a signal's number, from `signal.set_wakeup_fd`.
ALIVE, REPEATED = b"\xff", b"\xfe"
SECONDS_BETWEEN_TICKS = 0.25
# How long a process may stay silent after one signal, and after two.
SECONDS_WITHOUT_ANSWER = 20.0, 6.0
SECONDS_FOR_ORPHANS = 8.0


def start(*arguments: object) -> subprocess.Popen[bytes]:
    """Start a watchdog in a session of its own, out of reach of the terminal's signals."""
    command = [sys.executable, "-P", __file__, *map(str, arguments)]
    return subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)


def kill_families(pids: Iterable[int]) -> None:
    """Kill these processes and all their descendants, except the calling process."""
    import psutil

    processes = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            processes += [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.pid != os.getpid():
                process.kill()


class _HangDetector:
    """Pings the watched process from its first stop signal on, and kills it if Python there stops answering."""

    def __init__(self, pid: int, stop_signals: list[int]) -> None:
        self._pid, self._stop_signals = pid, stop_signals
        self._first_signal = self._count = 0
        self._last_answer = 0.0

    def listen(self) -> None:
        repeats = 0
        while byte := os.read(0, 1):
            if byte == ALIVE:
                self._last_answer = time.monotonic()
            elif byte == REPEATED:
                repeats += 1
            elif byte[0] in self._stop_signals:
                if not self._count:
                    self._first_signal, self._count = byte[0], 1
                    self._last_answer = time.monotonic()
                    threading.Thread(target=self._tick, daemon=True).start()
                elif not repeats and self._count == 1:
                    self._last_answer, self._count = time.monotonic(), 2
                repeats = max(repeats - 1, 0)

    def _tick(self) -> None:
        import psutil

        with contextlib.suppress(OSError, psutil.Error):  # it has ended
            while time.monotonic() - self._last_answer < SECONDS_WITHOUT_ANSWER[self._count - 1]:
                os.write(1, bytes([self._first_signal, self._count]))
                time.sleep(SECONDS_BETWEEN_TICKS)
                if psutil.Process(self._pid).status() == psutil.STATUS_STOPPED:  # by Ctrl-Z
                    self._last_answer = time.monotonic()
            with contextlib.suppress(OSError):
                os.write(2, b"\nKilled, since native code hangs and holds Python's lock. What was saved stays.\n")
            kill_families([self._pid])


def _end_orphans() -> None:
    """Wait for the parent's end, then kill its workers that do not exit. Each line of stdin lists their pids."""
    pids = []
    for line in sys.stdin:
        pids = [int(word) for word in line.split()]

    import psutil  # only now, since most watchdogs never get here

    orphans = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            orphans.append(psutil.Process(pid))
    kill_families(each.pid for each in psutil.wait_procs(orphans, SECONDS_FOR_ORPHANS)[1])


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[2:]]
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)  # a scheduler signals every process of a job
    if sys.argv[1] == "orphans":
        _end_orphans()
    else:
        _HangDetector(int(sys.argv[1]), numbers).listen()

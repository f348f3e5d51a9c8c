"""Turns a signal into a stop that comes within seconds and cuts no update in half."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Literal

from torch.optim.optimizer import register_optimizer_step_post_hook

from canter.common.processes import handling_stop_signals, repeat_signal

# How long a rollout gets to reach its end, where nothing at all is lost.
SECONDS_OF_GRACE = 1.0


class StopLearning(BaseException):
    """Ends `learn`, since ARS ignores a callback that returns False. No `except Exception` in an env catches it."""


class StopRequest:
    """Once overdue, it abandons an env's step or an evaluation wherever they are, and an update after its step."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.is_updating = False
        self.engine_is_updating: Callable[[], bool] = lambda: False  # which it may be amid a rollout
        self._deadline = float("inf")
        # Handlers run there. While another thread learns, they may abandon its driving once, and never its waiting.
        self.main_thread: Literal["learns", "drives", "waits"] = "learns"
        self._is_armed = False
        self._over = threading.Event()

    def check(self, *_: object) -> None:
        if self._is_armed and time.monotonic() >= self._deadline:
            raise StopLearning

    @property
    def is_between_updates(self) -> bool:
        """While it learns or evaluates."""
        return self._is_armed and not (self.is_updating or self.engine_is_updating())

    def give_up_on_main_thread(self, number: int) -> None:
        """For a signal whose handler could not run. Should that thread wake, it stops at once."""
        self.signal, self._deadline = self.signal or number, 0.0

    def start_grace(self) -> None:
        """As a signal does, for a stop that has another cause."""
        self._deadline = min(self._deadline, time.monotonic() + SECONDS_OF_GRACE)

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        """Only inside this is anything abandoned."""
        self._is_armed, self.is_updating = True, False
        try:
            yield
        finally:
            self._is_armed = False

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal, self._deadline = number, time.monotonic() + SECONDS_OF_GRACE
            threading.Thread(target=self._insist, args=(number,), daemon=True).start()
        elif self.main_thread == "drives" and time.monotonic() >= self._deadline:
            self.main_thread = "waits"
            raise StopLearning
        elif self.main_thread == "learns" and self.is_between_updates:
            self.check()

    def _insist(self, number: int) -> None:
        """Only a signal wakes the main thread from a simulator that hangs."""
        while not self._over.wait(SECONDS_OF_GRACE):
            if self._is_armed:
                repeat_signal(number)


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Further signals change nothing: schedulers and terminals often send two, and the save must finish."""
    request = StopRequest()
    with contextlib.ExitStack() as cleanup:
        if cleanup.enter_context(handling_stop_signals(request._on_signal)):
            cleanup.callback(register_optimizer_step_post_hook(request.check).remove)
        cleanup.callback(request._over.set)
        yield request

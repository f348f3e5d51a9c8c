"""Turns a signal into a stop that comes within seconds and cuts no update in half."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Literal

from torch.optim.optimizer import register_optimizer_step_post_hook

from canter.common.processes.hangs import repeat_signal
from canter.common.processes.signals import handling_stop_signals

# After a signal, a rollout gets this long to reach its end, where stopping loses nothing.
SECONDS_OF_GRACE = 1.0


class StopLearning(BaseException):
    """Ends `learn`, since ARS ignores a callback that returns False. An env's `except Exception` does not catch it."""


class StopRequest:
    """Whether a signal has asked the run to stop.

    Once the grace period is over, it raises `StopLearning` inside an env's step or an evaluation, wherever they are.
    An update first finishes its optimiser step.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self.is_updating = False
        self.engine_is_updating: Callable[[], bool] = lambda: False  # the engine may update during a rollout
        self._deadline = float("inf")
        # Signal handlers run in the main thread. If another thread learns, a handler may interrupt the main one once
        # while it steps an env, and never while it waits for the learner.
        self.main_thread: Literal["learns", "drives", "waits"] = "learns"
        self._is_armed = False
        self._over = threading.Event()

    def check(self, *_: object) -> None:
        """Raise `StopLearning` if the grace period is over."""
        if self._is_armed and time.monotonic() >= self._deadline:
            raise StopLearning

    @property
    def is_between_updates(self) -> bool:
        """Whether the run is collecting steps or evaluating, so that its weights are whole."""
        return self._is_armed and not (self.is_updating or self.engine_is_updating())

    def give_up_on_main_thread(self, number: int) -> None:
        """Note a signal whose handler could not run. If the main thread ever wakes, it stops at once."""
        self.signal, self._deadline = self.signal or number, 0.0

    def start_grace(self) -> None:
        """Start the grace period, for a stop that no signal caused."""
        self._deadline = min(self._deadline, time.monotonic() + SECONDS_OF_GRACE)

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        """`StopLearning` is raised only inside this block."""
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
        """Repeat the signal, since only a signal wakes the main thread from a simulator that hangs."""
        while not self._over.wait(SECONDS_OF_GRACE):
            if self._is_armed:
                repeat_signal(number)


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Handle the stop signals. A second one does not cut the save short, since schedulers often send two."""
    request = StopRequest()
    with contextlib.ExitStack() as cleanup:
        if cleanup.enter_context(handling_stop_signals(request._on_signal)):
            cleanup.callback(register_optimizer_step_post_hook(request.check).remove)
        cleanup.callback(request._over.set)
        yield request

"""Shows the progress of a long job: a live bar on a terminal or in a notebook, and an occasional line elsewhere."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

SECONDS_BETWEEN_LINES = 15.0
SECONDS_BETWEEN_REDRAWS = 0.25
SECONDS_BETWEEN_REDRAWS_IN_A_NOTEBOOK = 1.0
BAR_WIDTH_IN_A_NOTEBOOK = 20


class _Lines:
    """For a log file or a pipe."""

    seconds_apart = SECONDS_BETWEEN_LINES
    is_live = False

    def __init__(self, console: Console) -> None:
        self._console = console

    def show(self, share: float, status: str, note: str) -> None:
        self._console.out(f"{status}  {note}".rstrip(), highlight=False)

    def close(self) -> None:
        pass


class _TerminalBar(_Lines):
    """The note has a line of its own, so that nothing is cut off at 80 columns."""

    seconds_apart = SECONDS_BETWEEN_REDRAWS
    is_live = True

    def __init__(self, console: Console) -> None:
        self._live = Live(console=console, auto_refresh=False)
        self._live.start()

    def show(self, share: float, status: str, note: str) -> None:
        line = Table.grid(padding=(0, 1), expand=True)
        line.add_column(ratio=1)
        line.add_row(ProgressBar(total=1, completed=share), Text(status))
        self._live.update(Group(line, Text(note)) if note else line, refresh=True)

    def close(self) -> None:
        self._live.stop()


class _NotebookBar(_Lines):
    """One output of plain text, which is replaced in place. rich's own bar would need ipywidgets."""

    seconds_apart = SECONDS_BETWEEN_REDRAWS_IN_A_NOTEBOOK
    is_live = True
    _output: Any = None

    def show(self, share: float, status: str, note: str) -> None:
        from IPython import display  # a kernel has it

        bar = ("█" * int(share * BAR_WIDTH_IN_A_NOTEBOOK)).ljust(BAR_WIDTH_IN_A_NOTEBOOK, "░")
        content = {"text/plain": f"{bar} {status}\n{note}".rstrip()}
        if self._output is None:
            self._output = display.display(content, raw=True, display_id=True)
        else:
            self._output.update(content, raw=True)


class ProgressDisplay:
    """A context manager.

    :param total_steps: Where the job ends.
    :param console: Where it is shown. The default is stdout.
    :param silent: Whether to show nothing.
    :param first_step: Where the job starts.
    :param unit: What the steps are, in the plural.
    :param note: Gives the figures to show after the progress. It is called only when they are shown.
    :param status: Gives the share that is done and its text, for a job whose steps do not take equally long.
    """

    def __init__(
        self,
        total_steps: int,
        console: Console | None = None,
        silent: bool = False,
        first_step: int = 0,
        unit: str = "steps",
        note: Callable[[], str] = str,
        status: Callable[[], tuple[float, str]] | None = None,
    ) -> None:
        self._status = status or self._status_by_steps
        self._total, self._first_step, self._unit, self._note = total_steps, first_step, unit, note
        self._console, self._silent = console, silent
        self._view: _Lines | None = None
        self._step = first_step

    def __enter__(self) -> Self:
        self._started = self._shown = time.monotonic()
        if not self._silent:
            console = self._console or Console()
            kind = _NotebookBar if console.is_jupyter else _TerminalBar if console.is_interactive else _Lines
            self._view = kind(console)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        view, self._view = self._view, None
        if view and view.is_live:
            try:
                self._show(view)
            finally:
                view.close()

    def advance_to(self, step: int) -> None:
        self._step = step
        self.refresh()

    def refresh(self) -> None:
        if (view := self._view) and time.monotonic() - self._shown >= view.seconds_apart:
            self._show(view)

    def set_note(self, note: str) -> None:
        self._note = lambda: note

    def _show(self, view: _Lines) -> None:
        self._shown = time.monotonic()
        view.show(*self._status(), self._note())

    def _status_by_steps(self) -> tuple[float, str]:
        speed = (self._step - self._first_step) / max(self._shown - self._started, 1e-9)
        steps_left = max(self._total - self._step, 0)
        left = as_duration(steps_left / speed) if speed else "?"
        status = f"{self._step:,}/{self._total:,} {self._unit}  {speed:,.0f} {self._unit}/s  {left} left"
        return 1 - steps_left / max(self._total, 1), status


def as_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")

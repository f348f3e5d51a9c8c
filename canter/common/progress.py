"""Shows the progress of a long job: a live bar on a terminal, and an occasional plain line elsewhere."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from canter.common.text import show_score

SECONDS_BETWEEN_LINES = 15.0
SECONDS_BETWEEN_REDRAWS = 0.25


class ProgressDisplay:
    def __init__(
        self,
        total_steps: int,
        console: Console | None = None,
        silent: bool = False,
        first_step: int = 0,
        unit: str = "steps",
    ) -> None:
        self._total, self._first_step, self._unit = total_steps, first_step, unit
        self._console = console or Console(quiet=silent)
        self._live = not silent and (self._console.is_interactive or self._console.is_jupyter)
        columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, auto_refresh=False, expand=True, disable=not self._live)
        self._task = self._bar.add_task("", total=total_steps)
        self._note = ""
        self._step = first_step

    def __enter__(self) -> Self:
        self._started = self._shown = time.monotonic()
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._live:
            self._show()
            self._bar.stop()

    def advance_to(self, step: int) -> None:
        self._step = step
        if time.monotonic() - self._shown >= (SECONDS_BETWEEN_REDRAWS if self._live else SECONDS_BETWEEN_LINES):
            self._show()

    def set_scores(
        self, last: float, best: float, held_out_loss: float | None = None, cut: tuple[bool, bool] = (False, False)
    ) -> None:
        """Show the last and the best score. `cut` says for each whether an endless episode was truncated."""
        loss = "" if held_out_loss is None else f"  held-out loss {held_out_loss:.3g}"
        self.set_note(f"last {show_score(last, cut[0])}  best {show_score(best, cut[1])}{loss}")

    def set_note(self, note: str) -> None:
        self._note = f"  {note}"

    def _show(self) -> None:
        self._shown = time.monotonic()
        speed = (self._step - self._first_step) / max(self._shown - self._started, 1e-9)
        steps_left = max(self._total - self._step, 0)
        left = str(timedelta(seconds=round(steps_left / speed))).removeprefix("0:") if speed else "?"
        line = f"{self._step:,}/{self._total:,}  {speed:,.0f} {self._unit}/s  {left} left{self._note}"
        if self._live:
            self._bar.update(self._task, completed=self._step, description=line, refresh=True)
        else:
            self._console.out(line, highlight=False)

"""Shows how many of a benchmark's runs are done, and estimates the time left."""

import collections
import contextlib
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from canter.benchmarking.plan import CellState
from canter.common.errors import CanterError
from canter.common.progress import ProgressDisplay, as_duration
from canter.runs.folder import RECORD
from canter.runs.record import Record

SECONDS_BETWEEN_ESTIMATES = 1.0


class Work(NamedTuple):
    """One run's share of the work."""

    method: str
    task: str
    steps_left: int
    seconds_per_step: float | None  # as measured on this run


def seconds_left(runs: Sequence[Work], workers: int) -> float | None:
    """Estimate the time for all steps that are left, or None before any run has been timed.

    A run that has no speed of its own takes that of its other seeds, or else of its method, its task or all runs.
    """
    paces = collections.defaultdict(list)
    for run in runs:
        for kind in _kinds_of(run) if run.seconds_per_step is not None else ():
            paces[kind].append(run.seconds_per_step or 0.0)
    if not paces:
        return None
    typical = {kind: statistics.median(values) for kind, values in paces.items()}
    times = [
        run.steps_left * (run.seconds_per_step or next(typical[kind] for kind in _kinds_of(run) if kind in typical))
        for run in runs
    ]
    return max(sum(times) / workers, *times)


def _kinds_of(run: Work) -> list[tuple[str | None, str | None]]:
    return [(run.method, run.task), (run.method, None), (None, run.task), (None, None)]


class BenchmarkProgress:
    def __init__(self, states: Sequence[CellState], workers: int, silent: bool = False) -> None:
        self._states, self._workers, self._silent = states, workers, silent
        self._running: set[int] = set()  # the ids of states
        self._paces: dict[int, float] = {}  # from start to score, of the runs that this command trained whole

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Keep a bar up to date on a terminal. Elsewhere, print a line now and then."""
        over = threading.Event()

        def refresh() -> None:
            while not over.wait(SECONDS_BETWEEN_ESTIMATES):
                display.refresh()

        is_idle = all(state.is_done for state in self._states)
        with ProgressDisplay(len(self._states), silent=self._silent or is_idle, status=self.status) as display:
            (thread := threading.Thread(target=refresh, daemon=True)).start()
            try:
                yield
            finally:
                over.set()
                thread.join()

    @contextlib.contextmanager
    def running(self, state: CellState) -> Iterator[None]:
        started, is_new = time.monotonic(), state.result.run is None
        self._running.add(id(state))
        try:
            yield
            state.is_done = True
        finally:
            self._running.remove(id(state))
        if is_new and state.result.scores and state.result.steps:
            self._paces[id(state)] = (time.monotonic() - started) / state.result.steps

    def status(self) -> tuple[float, str]:
        """The share of the runs that is done, and a text such as `3/30 runs, about 12:05 left`."""
        done, total = sum(state.is_done for state in self._states), len(self._states)
        left = seconds_left([self._work(state) for state in self._states], self._workers) if done < total else None
        return done / total, f"{done:,}/{total:,} runs" + ("" if left is None else f", about {as_duration(left)} left")

    def _work(self, state: CellState) -> Work:
        result = state.result
        steps, seconds = result.steps or 0, result.seconds
        if id(state) in self._running and state.path:
            with contextlib.suppress(CanterError):  # it has yet to start
                record = Record.read(state.path / RECORD)
                steps, seconds = record.step, record.seconds
        pace = self._paces.get(id(state), seconds / steps if seconds and steps else None)
        left = 0 if state.is_done or result.is_heuristic else max(state.cell.spec.n_timesteps - steps, 0)
        return Work(result.method, result.task, left, pace)

"""Trains the seeds on a pool, and shows their progress.

A worker makes its run's folder only once the settings have worked and the seed before it has its folder. So the folders
are numbered in the seeds' order, and neither a mistake nor a signal leaves an empty one.
"""

import collections
import contextlib
import dataclasses
import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from canter.common.errors import CanterError, RunError, SettingError
from canter.common.progress import ProgressDisplay
from canter.common.text import show_score
from canter.config.own_code import Digests
from canter.runs.folder import RECORD
from canter.runs.record import Record
from canter.training.options import RunPlan
from canter.training.outputs import Outputs
from canter.training.pools.jobs import with_code_check
from canter.training.pools.pool import JobError, Pool
from canter.training.seeds.job import EARLIER_FOLDER, MAY_MAKE_FOLDER, FinalScore, Started, train_seed


@dataclass
class SeedRun:
    seed: int
    outputs: Outputs
    started: Started | None = None
    step: int = 0
    record: Record | None = None  # as the run left it
    final: FinalScore | None = None
    error: str = ""
    # Set once the run has its folder, or will never get one.
    is_placed: threading.Event = field(default_factory=threading.Event)

    @property
    def folder(self) -> Path | None:
        return self.started.folder if self.started else None

    @property
    def status(self) -> str:
        if self.error:
            return "diverged" if self.record and self.record.diverged else "failed"
        if self.record is None:
            return "not started"
        return "finished" if self.record.status == "finished" else "interrupted"


class SeedRunner:
    """Fills in `runs`. A mistake that shows before any of them has a folder is raised, and the others never start."""

    def __init__(
        self, plan: RunPlan, runs: Sequence[SeedRun], pool: Pool, callbacks: bytes | None, code: Digests
    ) -> None:
        self._plan, self._runs, self._pool, self._callbacks, self._code = plan, runs, pool, callbacks, code
        outputs, self._steps = plan.outputs, plan.spec.n_timesteps
        self._workers_print = outputs.verbose > 1  # SB3's tables, and then their own progress too
        silent = self._workers_print or not (outputs.verbose or outputs.progress)
        self._progress = ProgressDisplay(self._steps * len(runs), silent=silent, note=self._note)
        self._lock = threading.Lock()

    def run(self) -> None:
        with contextlib.ExitStack() as self._cleanup:
            self._pool.each(self._train, range(len(self._runs)))

    def _train(self, index: int) -> None:
        run, plan = self._runs[index], self._plan
        outputs = run.outputs if self._workers_print else dataclasses.replace(run.outputs, verbose=0, progress=False)
        spec = plan.spec.model_copy(update={"seed": run.seed})
        job = functools.partial(train_seed, spec=spec, outputs=outputs, callbacks=self._callbacks, trust=plan.trust)
        answer = functools.partial(self._answer, index)
        try:
            result = self._pool.call(with_code_check(job, self._code, outputs.python_config), None, answer)
            if isinstance(result, SettingError):
                raise result
            run.final = result
        except (JobError, RunError, SettingError) as error:
            self._fail(index, error)
        finally:
            run.is_placed.set()
            if run.started:
                with contextlib.suppress(CanterError):
                    run.record = Record.read(run.started.folder / RECORD)
                    run.record.needs_trust = run.started.needs_trust
        if run.status == "finished":
            score = f": final model {show_score(*run.final)}" if run.final else "."
            self._say(f"Seed {run.seed} finished{score}")
        self._advance(run, self._steps)

    def _fail(self, index: int, error: JobError | RunError | SettingError) -> None:
        run = self._runs[index]
        message = error.message if isinstance(error, JobError) else str(error)
        if index == 0 and not run.started:  # before the seed has played any part, so the others would fail alike
            self._pool.stopping.set()
            if isinstance(error, JobError):
                raise (CanterError if error.kind == "invalid" else RunError)(message) from None
            raise error
        if run.started or self._wait_for_turn(index):
            run.error = message
            with self._lock:
                self._plan.outputs.warn(f"Seed {run.seed} failed: {message}")

    def _answer(self, index: int, question: Any) -> Any:
        run = self._runs[index]
        if question == EARLIER_FOLDER:
            return run.folder
        if question == MAY_MAKE_FOLDER:
            return self._wait_for_turn(index)
        if not isinstance(question, Started):
            self._advance(run, question)
        elif not run.started:
            run.started = question
            if index == 0:
                origin = self._plan.request.entry_origin
                self._say(*([f"Settings: {origin}"] if origin else []), *question.notes)
                self._cleanup.enter_context(self._progress)  # only now, so that starting does not count as training
            self._say(f"Seed {run.seed} is training in {question.folder}")
            run.is_placed.set()
        return None

    def _wait_for_turn(self, index: int) -> bool:
        """Wait until the earlier seeds have their folders. Returns False if the command is stopping."""
        for earlier in self._runs[:index]:
            while not (self._pool.stopping.is_set() or earlier.is_placed.wait(0.1)):
                pass
        return not self._pool.stopping.is_set()

    def _say(self, *lines: str) -> None:
        if not self._workers_print:
            with self._lock:
                self._plan.outputs.say(*lines)

    def _advance(self, run: SeedRun, step: int) -> None:
        with self._lock:
            run.step = min(step, self._steps)
            self._progress.advance_to(sum(each.step for each in self._runs))

    def _note(self) -> str:
        statuses = collections.Counter(run.status for run in self._runs)
        failed = statuses["failed"] + statuses["diverged"]
        return f"{statuses['finished']} of {len(self._runs)} seeds finished{f', {failed} failed' if failed else ''}"

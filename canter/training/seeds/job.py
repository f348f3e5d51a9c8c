"""The job that a worker runs for one seed, and the messages that it sends to the command."""

import dataclasses
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from canter.common.errors import SettingError
from canter.common.processes.signals import handling_stop_signals
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.training.outputs import Outputs, RunObserver
from canter.training.pools.jobs import given_again, prepare_imports
from canter.training.pools.pool import JobChannel, StoppedError

SECONDS_BETWEEN_REPORTS = 0.25
# Questions to the command. A job also sends a `Started`, and from time to time the run's step.
EARLIER_FOLDER = "earlier folder"  # of an attempt whose worker was lost
MAY_MAKE_FOLDER = "may make folder"  # answered once the seeds before this one have theirs


class Started(NamedTuple):
    folder: Path
    notes: list[str]
    needs_trust: bool


class FinalScore(NamedTuple):
    """The final model's mean return on the run's test episodes."""

    mean_return: float
    is_cut: bool


class _Reporter(RunObserver):
    def __init__(self, channel: JobChannel) -> None:
        self._channel, self._reported = channel, time.monotonic()
        self._step: Callable[[], int | None] = lambda: None

    def before_run_folder(self) -> None:
        if not self._channel.ask(MAY_MAKE_FOLDER):
            raise StoppedError

    def on_start(self, run: RunFolder, record: Record, notes: list[str], step: Callable[[], int | None]) -> None:
        self._step = step
        self._channel.ask(Started(run.path, notes, record.needs_trust))

    def on_step(self) -> None:
        # After a signal, the stop may be raised anywhere, and must not come between a question and its answer.
        if time.monotonic() - self._reported > SECONDS_BETWEEN_REPORTS and (step := self._step()) is not None:
            self._channel.ask(step)
            self._reported = time.monotonic()


def train_seed(
    _: Path, channel: JobChannel, *, spec: RunSpec, outputs: Outputs, callbacks: bytes | None, trust: bool
) -> FinalScore | SettingError | None:
    """Train a run as `canter train` does. A bad setting is returned, since only the command knows its origin.

    :param callbacks: The pickled callback objects, or None for those of the Python config.
    """
    from canter.training.resume import resume
    from canter.training.train import train

    of_the_config = prepare_imports(spec, outputs.python_config)
    objects = of_the_config if callbacks is None else pickle.loads(callbacks)
    outputs = dataclasses.replace(outputs, observer=_Reporter(channel), tests_final_model=True)
    # Ignore a signal that comes while the run makes or closes its envs, and has no handler. The pool repeats it.
    with handling_stop_signals(lambda *_: None):
        try:
            if folder := channel.ask(EARLIER_FOLDER):
                trust = trust or is_own_algo(spec.algo)  # whose `save` may use pickles, which this command wrote
                outcome = resume(RunFolder.open(folder), given_again(spec, {}), outputs, objects, trust)
            else:
                outcome = train(spec, outputs, objects, trust)
        except SettingError as error:
            return error
    if outcome.signal and outcome.record.status != "finished":
        raise StoppedError
    return FinalScore(test.mean_return, test.is_cut) if (test := outcome.final_test) else None

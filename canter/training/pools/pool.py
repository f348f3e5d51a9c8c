"""What every pool of workers does: run jobs, retry lost ones, and stop on a signal."""

import contextlib
import math
import sys
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Literal, TypeVar

from canter.common.errors import CanterError, DivergedError, ProcessDiedError, RunError, hide_credentials
from canter.common.processes.signals import handling_stop_signals

T = TypeVar("T")
Answer = Callable[[Any], Any]  # runs in the command's process, and answers what a job asks
MAX_ATTEMPTS = 3
SECONDS_AFTER_SECOND_SIGNAL = 4.0  # until a worker is killed. The command itself has a little longer.


class JobChannel:
    """How a job in a worker talks to the command that started it. `ask` blocks until the command answers."""

    def __init__(self, ask: Answer) -> None:
        self.ask = ask

    def on_step(self) -> None:
        pass

    def on_resume_checkpoint(self) -> None:
        pass


# A job is a module's function, with its other arguments bound by functools.partial. It works in the given folder.
Job = Callable[[Path, JobChannel], T]


class JobError(Exception):
    def __init__(self, kind: Literal["diverged", "invalid", "error", "lost", "changed"], message: str) -> None:
        message = hide_credentials(message)  # an env's error may quote one, and this is printed and stored
        super().__init__(kind, message)
        self.kind, self.message = kind, message


class StoppedError(Exception):
    """A signal ended the job."""


def run_job(job: Job[T], folder: Path, channel: JobChannel) -> T | JobError | StoppedError:
    """Run a job in the worker. An error is returned as a value, in a form that any process can unpickle."""
    try:
        return job(folder, channel)
    except (JobError, StoppedError) as error:
        return error
    except DivergedError as error:
        return JobError("diverged", str(error))
    except CanterError as error:
        return JobError("invalid", str(error))
    except RunError as error:
        return JobError("error", str(error))
    except (Exception, SystemExit):
        return JobError("error", traceback.format_exc().rstrip())


class Pool(ABC):
    def __init__(self, size: int) -> None:
        self.size = size
        self.stopping = threading.Event()
        self.signal: int | None = None
        self._deadline = math.inf  # for the jobs that are under way

    @abstractmethod
    def _attempt(self, job: Job[T], folder: Path | None, answer: Answer) -> T | JobError | StoppedError:
        """Run the job once on a worker. Raises ProcessDiedError if the worker is lost."""

    @abstractmethod
    def close(self) -> None: ...

    def call(self, job: Job[T], folder: Path | None = None, answer: Answer = lambda _: None) -> T:
        """Run a job on a worker and wait for its result, trying again if the worker is lost.

        :param folder: Receives the files that the job writes. Without one, they are thrown away.
        :param answer: Answers the job's `ask`.
        """
        for attempt in range(1, MAX_ATTEMPTS + 1):
            if self.stopping.is_set():
                break
            try:
                result = self._attempt(job, folder, answer)
                if isinstance(result, JobError):
                    raise RunError(result.message) if result.kind == "changed" else result
                if not isinstance(result, StoppedError):
                    return result
                loss = "a worker was stopped by a signal."
            except ProcessDiedError as error:
                loss = str(error)
            if not self.stopping.wait(0.2):  # a signal to the whole job may have reached the worker first
                if attempt == MAX_ATTEMPTS:
                    raise JobError("lost", f"{loss} That was the last of {MAX_ATTEMPTS} attempts.")
                print(f"Trying again, since {loss}", file=sys.stderr, flush=True)
        raise StoppedError

    def each(self, function: Callable[[T], None], items: Iterable[T]) -> None:
        """Apply `function`, which may use `call`, to every item, in one thread for each worker."""

        def guarded(item: T) -> None:
            try:
                with contextlib.suppress(StoppedError):
                    function(item)
            except BaseException:
                self.stopping.set()
                raise

        with ThreadPoolExecutor(self.size) as threads:
            futures = [threads.submit(guarded, item) for item in items]
            # Any thread may receive a signal, but its handler runs only when the main thread wakes.
            while wait(futures, timeout=0.2).not_done:
                pass
        for future in futures:
            future.result()

    def stopping_on_signals(self) -> contextlib.AbstractContextManager[bool]:
        def stop(number: int, frame: object) -> None:
            if self.signal:
                self._deadline = min(self._deadline, time.monotonic() + SECONDS_AFTER_SECOND_SIGNAL)
            else:  # only once: a second handler can interrupt the first while that holds the event's lock
                self.signal = number
                self.stopping.set()

        return handling_stop_signals(stop)

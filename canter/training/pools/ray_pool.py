"""A pool of Ray tasks. No folder is shared: a job's files travel with it, and return with each resume checkpoint."""

import asyncio
import collections
import signal
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

import ray
from ray.actor import ActorHandle

from canter.common.errors import CanterError, ProcessDiedError
from canter.common.files import prepare_output, write_bytes
from canter.config.own_code import cache_sources
from canter.runs.folder import RECORD
from canter.runs.resume_checkpoint import BUFFER_PREFIX
from canter.training.pools.pool import Answer, Job, JobChannel, JobError, Pool, StoppedError, T, run_job

Files = dict[str, bytes]
ON_THE_HEAD = {"node:__internal_head__": 0.001}  # the head node lives as long as the cluster
SECONDS_BETWEEN_CHECKS = 1.0
SECONDS_TO_STOP = 15.0  # until a task that hangs, or has not started, is cancelled


class Mailbox:
    """An actor through which tasks reach the driver."""

    def __init__(self) -> None:
        self._boxes: dict[str, asyncio.Queue[Any]] = collections.defaultdict(asyncio.Queue)

    async def put(self, box: str, message: Any) -> None:
        await self._boxes[box].put(message)

    async def take(self, box: str) -> Any:
        message = await self._boxes[box].get()
        if self._boxes[box].empty():
            del self._boxes[box]
        return message


class RayPool(Pool):
    def __init__(self, size: int | None, cpus: int, gpus: float) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        needs = {name: amount for name, amount in (("CPU", cpus), ("GPU", gpus)) if amount}
        room = sum(int(min(node.get(name, 0) // amount for name, amount in needs.items())) for node in nodes)
        if not room and not size:
            raise CanterError(f"no node has {cpus} CPUs and {gpus:g} GPUs. To wait for one to join, give --n-jobs.")
        super().__init__(size or room)
        # A lost task is retried by `call`, from the files that it last sent.
        self._task: Any = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=0, max_calls=0)(_do_remotely)
        self._mailbox: Any = ray.remote(Mailbox).options(num_cpus=0, resources=ON_THE_HEAD).remote()

    def close(self) -> None:
        self._mailbox = None  # Ray ends an actor that nothing refers to

    def _attempt(self, job: Job[T], folder: Path | None, answer: Answer) -> T | JobError | StoppedError:
        box, mailbox = uuid.uuid4().hex, self._mailbox
        deadline = float("inf")
        task = self._task.remote(job, _pack(folder) if folder else None, mailbox, box)
        message = mailbox.take.remote(box)
        try:
            while time.monotonic() < min(deadline, self._deadline):
                ready, _ = ray.wait([message, task], timeout=SECONDS_BETWEEN_CHECKS)
                if message in ready:
                    question, files = ray.get(message)
                    _unpack(files, folder)
                    reply = None if question is None else answer(question)
                    mailbox.put.remote(f"{box} reply", (reply, self.stopping.is_set()))
                    message = mailbox.take.remote(box)
                elif ready:
                    result: T | JobError | StoppedError
                    result, files = ray.get(task)
                    _unpack(files, folder)
                    return result
                if self.stopping.is_set():
                    deadline = min(deadline, time.monotonic() + SECONDS_TO_STOP)
            ray.cancel(task, force=True)
            return StoppedError()
        except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
            return JobError("error", str(error))
        except ray.exceptions.RayError as error:
            raise ProcessDiedError(f"a Ray task was lost ({type(error).__name__}).") from None
        finally:
            mailbox.put.remote(box, None)  # ends the `take` that is waiting


class _RayChannel(JobChannel):
    def __init__(self, mailbox: ActorHandle, box: str, folder: Path | None) -> None:
        super().__init__(self._exchange)
        self._mailbox, self._box, self._folder = mailbox, box, folder
        self._checked = time.monotonic()
        self._must_stop = False

    def on_step(self) -> None:
        if time.monotonic() - self._checked > SECONDS_BETWEEN_CHECKS:
            self._exchange(None)
        if self._must_stop:
            signal.raise_signal(signal.SIGTERM)  # the run's own handler takes it

    def on_resume_checkpoint(self) -> None:
        if self._folder:
            self._exchange(None, _pack(self._folder))

    def _exchange(self, question: Any, files: Files | None = None) -> Any:
        self._mailbox.put.remote(self._box, (question, files))
        reply, self._must_stop = ray.get(self._mailbox.take.remote(f"{self._box} reply"))
        self._checked = time.monotonic()
        return reply


def _do_remotely(job: Job[Any], files: Files | None, mailbox: ActorHandle, box: str) -> tuple[Any, Files | None]:
    cache_sources()
    with tempfile.TemporaryDirectory(prefix="canter-") as scratch:
        folder, is_wanted = Path(scratch), files is not None
        _unpack(files, folder)
        result = run_job(job, folder, _RayChannel(mailbox, box, folder if is_wanted else None))
        return result, _pack(folder) if is_wanted else None


def _pack(folder: Path) -> Files:
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(files: Files | None, folder: Path | None) -> None:
    """Write the files in the order in which a run does, so that a kill at any moment leaves a run that can resume."""
    if not files or folder is None:
        return
    for name in sorted(files, key=lambda name: (name == RECORD, name.endswith(".zip"))):
        prepare_output(folder / name)
        write_bytes(folder / name, files[name])
    for buffer in folder.glob(f"{BUFFER_PREFIX}*"):
        if buffer.name not in files:
            buffer.unlink()

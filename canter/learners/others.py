"""Learner 0's side: it starts the other learners, fetches their logs and replay buffers, and notices their loss."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from canter.common.errors import ProcessDiedError, RunError
from canter.learners.group import Group, meeting_point
from canter.learners.messages import NEW_LOG_LINES, REPLAY_BUFFER, Failed, Start, receive_file, send_file
from canter.runs.buffer_file import write_buffer
from canter.runs.checkpoint import write_checkpoint
from canter.runs.logs import logged_so_far
from canter.runs.resume_checkpoint import new_buffer_path
from canter.training.callback import TrainingCallback
from canter.training.saving import pack_resume_checkpoint, resume_state
from canter.vec_env.monitor import append_to_file

SECONDS_TO_ANSWER = 3.0  # once the run is ending. Until then a learner may take as long as its env does


class Process(Protocol):
    """A learner's process, on this machine or on a cluster. `recv` raises ProcessDiedError once it is lost."""

    def send(self, message: Any, /) -> None: ...

    def recv(self, while_waiting: Callable[[], None] = ..., /) -> Any: ...

    def can_recv(self) -> bool: ...


class OtherLearners:
    def __init__(self, processes: Sequence[Process], training: TrainingCallback) -> None:
        self._processes, self._training = dict(enumerate(processes, 1)), training
        self._idle: set[int] = set()  # the ranks that have started, and that owe no answer
        self._failure: Exception | None = None
        self.is_ending = False

    def start(self, host: str, callbacks: bytes) -> Group:
        """Give each learner the model as it is now, and connect to them all."""
        training = self._training
        with tempfile.TemporaryDirectory(prefix="canter-") as scratch:
            checkpoint = Path(scratch, "resume.zip")
            state = resume_state(training.model, training.run, training.refill.transitions)
            write_checkpoint(checkpoint, pack_resume_checkpoint(training.context), resume=state.model_dump())
            copy = new_buffer_path(Path(scratch), training.model.num_timesteps)
            for rank, process in self._processes.items():
                buffer = self._buffer_for(rank, copy)
                process.send(self._start_of(rank, buffer, callbacks))
                for path in filter(None, (checkpoint, buffer)):
                    send_file(path, process.send)
        for process in self._processes.values():
            if isinstance(reply := process.recv(training.stop.check), Failed):
                raise reply.error
        with meeting_point(host) as address:
            for process in self._processes.values():
                process.send(address)
            self._idle = set(self._processes)
            group = Group(address, host, 0, len(self._processes) + 1, self._check)
        training.context.cleanup.callback(group.close)
        return group

    def _start_of(self, rank: int, buffer: Path | None, callbacks: bytes) -> Start:
        training, spec = self._training, self._training.context.spec
        numbers = range(rank * spec.n_envs, (rank + 1) * spec.n_envs)
        logs = {number: logged_so_far(training.run, number) for number in numbers}
        if training.context.is_resumed:
            training.record.resumes[-1].episodes += [each.episodes for each in logs.values()]
        # 31 bits leave room for the offsets of envs, as in the run's own seeds.
        seed = int(np.random.SeedSequence(training.seed, spawn_key=[0, rank]).generate_state(1)[0] >> 1)
        recording, is_here = training.context.recording, not training.outputs.ray
        return Start(spec, seed, buffer.name if buffer else None, logs, callbacks, recording, is_here)

    def _buffer_for(self, rank: int, copy: Path) -> Path | None:
        """The learner's own saved replay buffer, or else a copy of learner 0's, unless that is empty."""
        name = self._training.other_buffers.get(rank)
        if name and (path := self._training.run.path / name).exists():
            return path
        if not ((buffer := getattr(self._training.model, "replay_buffer", None)) and buffer.size()):
            return None
        if not copy.exists():
            write_buffer(copy, buffer)
        return copy

    def fetch_logs(self) -> None:
        """Add the episodes that the others have finished to the run's monitor files."""
        asked_at = time.monotonic()

        def give_up_if_ending() -> None:
            if (self.is_ending or self._training.stop.signal) and time.monotonic() > asked_at + SECONDS_TO_ANSWER:
                raise TimeoutError

        for rank in self._ask(NEW_LOG_LINES):
            with contextlib.suppress(TimeoutError, ProcessDiedError):
                lines = self._receive(rank, give_up_if_ending)
                self._idle.add(rank)
                for name, text in lines.items():
                    append_to_file(self._training.run.path / name, text)

    def fetch_buffers(self) -> None:
        """Write the others' replay buffers to the run's folder. A learner that is lost keeps its earlier file."""
        training = self._training
        if not ((buffer := getattr(training.model, "replay_buffer", None)) and buffer.size()):
            return
        for rank in self._ask(REPLAY_BUFFER):
            path = new_buffer_path(training.run.path, training.model.num_timesteps)
            try:
                if problem := self._receive(rank):
                    raise RunError(problem)
                receive_file(path, lambda rank=rank: self._receive(rank))  # type: ignore[misc]
                training.other_buffers[rank] = path.name
            except ProcessDiedError:
                continue
            except RunError as error:
                training.outputs.warn(f"The resume checkpoint was saved without learner {rank}'s buffer: {error}")
            self._idle.add(rank)

    def wait_for_failure(self, seconds: float) -> Exception | None:
        """A closed connection may be noticed before its cause."""
        deadline = time.monotonic() + seconds
        while not self._look_for_failure() and time.monotonic() < deadline:
            time.sleep(0.02)
        return self._failure

    def _check(self) -> None:
        if failure := self._look_for_failure():
            raise failure
        self._training.stop.check()

    def _look_for_failure(self) -> Exception | None:
        for rank in [rank for rank in self._idle if self._processes[rank].can_recv()]:
            try:
                self._failure = self._failure or self._processes[rank].recv().error
            except ProcessDiedError as error:
                self._failure = self._failure or error
                self._idle.remove(rank)
        return self._failure

    def _ask(self, request: str) -> list[int]:
        ranks, self._idle = sorted(self._idle), set()
        for rank in ranks:
            self._processes[rank].send(request)
        return ranks

    def _receive(self, rank: int, while_waiting: Callable[[], None] = lambda: None) -> Any:
        try:
            while isinstance(reply := self._processes[rank].recv(while_waiting), Failed):
                self._failure = self._failure or reply.error
        except ProcessDiedError as error:
            self._failure = self._failure or error
            raise
        return reply

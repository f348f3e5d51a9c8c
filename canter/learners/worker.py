"""The process of each learner but the first. It learns, and answers learner 0 until that closes the pipe."""

import contextlib
import pickle
import tempfile
import time
from pathlib import Path
from typing import Any, Protocol

from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger

from canter.common.errors import RunError
from canter.common.processes.exits import exits_as_errors
from canter.config.python_config import add_cwd_to_path
from canter.learners.cores import on_own_cores
from canter.learners.group import ConnectionLostError, Group
from canter.learners.messages import NEW_LOG_LINES, REPLAY_BUFFER, Failed, Start, receive_file, send_file
from canter.learners.model import join
from canter.runs.buffer_file import write_buffer
from canter.runs.checkpoint import read_checkpoint
from canter.runs.folder import RunFolder
from canter.runs.logs import start_log
from canter.runs.resume_checkpoint import ResumeState
from canter.training.context import RunContext
from canter.training.failures import raise_if_diverged, raise_if_her_had_no_episode, with_step
from canter.training.outputs import Outputs
from canter.training.pools.jobs import prepare_imports
from canter.training.refill import Refill
from canter.training.resume import restore_buffer, restore_model
from canter.training.setup.build import build_run
from canter.vec_env.workers import as_reply

SECONDS_BETWEEN_CHECKS = 0.05


class Pipe(Protocol):
    def send(self, message: Any, /) -> None: ...

    def recv(self) -> Any: ...

    def poll(self) -> bool: ...


class _Dismissed(BaseException):
    """Learner 0 has closed the pipe. This is not an `Exception`, so that an env or a callback does not catch it."""


def serve(pipe: Pipe, rank: int, host: str, python_config: str | None) -> None:
    """:param host: The address at which this learner listens."""
    with contextlib.suppress(_Dismissed), contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="canter-")))
        worker = _Worker(pipe, RunFolder(folder, ""), cleanup)
        try:
            with exits_as_errors():
                add_cwd_to_path()
                worker.learn(rank, host, python_config)
        except ConnectionLostError:
            pass  # learner 0 finds out why
        except Exception as error:
            worker.send(Failed(as_reply(f"learner {rank}", error).error))
        while True:
            worker.answer()


class _Worker:
    def __init__(self, pipe: Pipe, scratch: RunFolder, cleanup: contextlib.ExitStack) -> None:
        self._pipe, self._scratch, self._cleanup = pipe, scratch, cleanup
        self._buffer: Any = None

    def learn(self, rank: int, host: str, python_config: str | None) -> None:
        start: Start = self.receive()
        context, refill = self._build(start, python_config)
        model = context.model
        if start.shares_the_machine:
            self._cleanup.enter_context(on_own_cores(rank, start.spec.n_learners))
        self.send(None)
        group = Group(self.receive(), host, rank, start.spec.n_learners, self.answer_if_asked)
        self._cleanup.callback(group.close)
        join(model, group)
        model.set_logger(Logger(None, []))
        steps, callback = start.spec.n_timesteps - model.num_timesteps, _Callback(context, refill, self)
        try:
            model.learn(max(steps, 0), callback, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        except Exception as error:
            raise_if_diverged(model, error, context.callbacks)
            raise_if_her_had_no_episode(model, error)
            raise with_step(model, error) from None

    def _build(self, start: Start, python_config: str | None) -> tuple[RunContext, Refill]:
        """Resume the run from learner 0's checkpoint, with this learner's seed and replay buffer."""
        receive_file(self._scratch.resume_checkpoint, self.receive)
        if start.buffer_name:
            receive_file(self._scratch.path / start.buffer_name, self.receive)
        prepare_imports(start.spec, python_config)
        spec = start.spec.model_copy(update={"learners": None, "callback": [], "n_eval_envs": 1})
        outputs = Outputs(verbose=0)
        context = RunContext(spec, outputs, self._cleanup, start.recording, keeps_policy=True, is_resumed=True)
        build_run(context, pickle.loads(start.callbacks))
        checkpoint = read_checkpoint(self._scratch.resume_checkpoint)
        state = ResumeState.model_validate(checkpoint.notes["resume"] | {"buffer": start.buffer_name})
        restore_model(context, checkpoint, state, start.seed)
        refill = Refill(context.model, restore_buffer(context.model, checkpoint, state))
        for path in self._scratch.path.iterdir():
            path.unlink()
        for index, (number, so_far) in enumerate(start.logs.items()):
            start_log(self._scratch, number, context.envs, index, so_far)
        self._buffer = getattr(context.model, "replay_buffer", None)
        return context, refill

    def answer_if_asked(self) -> None:
        while self._pipe.poll():
            self.answer()

    def answer(self) -> None:
        request = self.receive()  # after a failed start, it may be the rest of that start
        if request == NEW_LOG_LINES:
            self.send(self._take_logs())
        elif request == REPLAY_BUFFER:
            self._send_buffer()

    def _send_buffer(self) -> None:
        path = self._scratch.path / "buffer.npz"
        try:
            write_buffer(path, self._buffer)
        except RunError as error:
            self.send(str(error))
        else:
            self.send(None)
            send_file(path, self.send)
            path.unlink()

    def _take_logs(self) -> dict[str, str]:
        paths = [*self._scratch.path.glob("*.csv"), *self._scratch.path.glob("*.jsonl")]
        lines = {path.name: path.read_bytes().decode() for path in paths}
        for path in paths:
            path.unlink()
        return lines

    def send(self, message: Any) -> None:
        try:
            self._pipe.send(message)
        except OSError:
            raise _Dismissed from None

    def receive(self) -> Any:
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            raise _Dismissed from None


class _Callback(CallbackList):
    def __init__(self, context: RunContext, refill: Refill, worker: _Worker) -> None:
        super().__init__(context.callbacks)
        self._refill, self._worker, self._checked = refill, worker, time.monotonic()

    def _on_rollout_start(self) -> None:
        self._refill.restore_settings()
        super()._on_rollout_start()

    def _on_step(self) -> bool:
        if time.monotonic() - self._checked > SECONDS_BETWEEN_CHECKS:
            self._worker.answer_if_asked()
            self._checked = time.monotonic()
        return super()._on_step()

    def _on_rollout_end(self) -> None:
        super()._on_rollout_end()
        self._refill.hold_updates()

"""`--vec-env ray`: each env in an actor on the cluster."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ray
from stable_baselines3.common.vec_env import subproc_vec_env

from canter.errors import ProcessDiedError
from canter.pipeline.monitor import append_to_file, monitor_of
from canter.pipeline.workers import as_reply, run_loop
from canter.processes import SECONDS_TO_CLOSE, Raised


class _Host:
    """The actor. To SB3's loop it is a pipe that holds one message."""

    def __init__(self, rank: int, make_env: Callable[[], Any]) -> None:
        self._rank, self._make_env, self._env = rank, make_env, None

    def answer(self, message: Any) -> tuple[Any, list[tuple[Path, str]]]:
        """With the reply go the lines for the run's logs, which are on the driver's disk."""
        self._messages = [message]
        self._reply: Any = None
        lines: list[tuple[Path, str]] = []
        try:
            self._env = env = self._env or self._make_env()
            monitor_of(env).append = lambda path, text: lines.append((path, text))
            run_loop(subproc_vec_env._worker, self, env)
        except Exception as error:
            self._reply = as_reply(self._rank, error)
        return self._reply, lines

    def recv(self) -> Any:
        if not self._messages:
            raise EOFError
        return self._messages.pop()

    def send(self, reply: Any) -> None:
        self._reply = reply

    def close(self) -> None:
        if self._env:
            self._env.close()


class RayWorker:
    def __init__(self, rank: int, make_env: Callable[[], Any], cpus: float) -> None:
        self._rank = rank
        self.actor: Any = ray.remote(_Host).options(num_cpus=cpus, scheduling_strategy="SPREAD").remote(rank, make_env)

    def send(self, message: Any) -> None:
        self._reply = self.actor.answer.remote(message)

    def recv(self) -> Any:
        try:
            reply, lines = ray.get(self._reply)
        except ray.exceptions.RayError as error:
            raise ProcessDiedError(f"env worker {self._rank} was lost: {error}") from None
        for path, text in lines:
            append_to_file(path, text)
        if isinstance(reply, Raised):
            raise reply.error
        return reply


def close_ray_workers(workers: Sequence[RayWorker]) -> None:
    with contextlib.suppress(ray.exceptions.RayError):
        closing = [worker.actor.close.remote() for worker in workers]
        ray.wait(closing, num_returns=len(closing), timeout=SECONDS_TO_CLOSE)
    for worker in workers:
        ray.kill(worker.actor)

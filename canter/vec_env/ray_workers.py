"""`--vec-env ray`: each env in an actor on the cluster."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ray

from canter.common.errors import ProcessDiedError
from canter.common.processes import SECONDS_TO_CLOSE, Raised
from canter.vec_env.env_groups import Call, WorkersGroup
from canter.vec_env.monitor import append_to_file, monitor_of
from canter.vec_env.workers import as_reply


class _Host:
    """The actor."""

    def __init__(self, rank: int, make_env: Callable[[], Any]) -> None:
        self._rank, self._make_env = rank, make_env
        self._group: WorkersGroup | None = None

    def answer(self, call: Call) -> tuple[Any, list[tuple[Path, str]]]:
        """With the reply go the lines for the run's logs, which are on the driver's disk."""
        lines: list[tuple[Path, str]] = []
        try:
            self._group = self._group or WorkersGroup(self._make_env, 1)
            monitor_of(self._group.envs[0]).append = lambda path, text: lines.append((path, text))
            return self._group.answer(call), lines
        except Exception as error:
            return as_reply(f"env worker {self._rank}", error), lines

    def close(self) -> None:
        if self._group:
            self._group.close()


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

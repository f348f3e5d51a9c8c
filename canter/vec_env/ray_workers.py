"""Runs each env in an actor on a Ray cluster, for `--vec-env ray`."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray

from canter.common.errors import ProcessDiedError
from canter.common.processes.children import SECONDS_TO_CLOSE, Raised
from canter.vec_env.env_groups import Call, MakeEnv, WorkerEnvGroup
from canter.vec_env.monitor import append_to_file, monitor_of
from canter.vec_env.workers import as_reply


class _EnvActor:
    def __init__(self, rank: int, make_env: MakeEnv) -> None:
        self._rank, self._make_env = rank, make_env
        self._group: WorkerEnvGroup | None = None

    def answer(self, call: Call) -> tuple[Any, list[tuple[Path, str]]]:
        """Return the reply, and the lines for the run's logs, which are on the driver's disk."""
        lines: list[tuple[Path, str]] = []
        try:
            self._group = self._group or WorkerEnvGroup(self._make_env, 1)
            monitor_of(self._group.envs[0]).append = lambda path, text: lines.append((path, text))
            return self._group.answer(call), lines
        except Exception as error:
            return as_reply(f"env worker {self._rank}", error), lines

    def close(self) -> None:
        if self._group:
            self._group.close()


class RayWorker:
    def __init__(self, rank: int, make_env: MakeEnv, cpus: float) -> None:
        self._rank = rank
        actor_class = ray.remote(_EnvActor).options(num_cpus=cpus, scheduling_strategy="SPREAD")
        self.actor: Any = actor_class.remote(rank, make_env)

    def send(self, message: Call) -> None:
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


def start_ray_workers(make_env: MakeEnv, count: int, cleanup: contextlib.ExitStack) -> list[RayWorker]:
    # Ask for a CPU each only if there are enough, since an actor that finds none would wait for ever.
    cpus = 1.0 if ray.available_resources().get("CPU", 0) >= count else 0.0
    workers: list[RayWorker] = []
    cleanup.callback(_close, workers)
    workers.extend(RayWorker(rank, make_env, cpus) for rank in range(count))
    return workers


def _close(workers: Sequence[RayWorker]) -> None:
    with contextlib.suppress(ray.exceptions.RayError):
        closing = [worker.actor.close.remote() for worker in workers]
        ray.wait(closing, num_returns=len(closing), timeout=SECONDS_TO_CLOSE)
    for worker in workers:
        ray.kill(worker.actor)

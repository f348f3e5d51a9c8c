"""`--vec-env ray`: each env in an actor on the cluster."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import ray
from stable_baselines3.common.vec_env import subproc_vec_env

from canter.errors import ProcessDiedError
from canter.pipeline.workers import as_reply, run_loop
from canter.processes import SECONDS_TO_CLOSE, Raised


class _Host:
    """The actor. To SB3's loop it is a pipe that holds one message."""

    def __init__(self, rank: int, make_env: Callable[[], Any]) -> None:
        self._rank, self._make_env, self._env = rank, make_env, None

    def answer(self, message: Any) -> Any:
        self._messages, self._reply = [message], None
        try:
            self._env = self._env or self._make_env()
            run_loop(subproc_vec_env._worker, self, self._env)
        except Exception as error:
            return as_reply(self._rank, error)
        return self._reply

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
            reply = ray.get(self._reply)
        except ray.exceptions.RayError as error:
            raise ProcessDiedError(f"env worker {self._rank} was lost: {error}") from None
        if isinstance(reply, Raised):
            raise reply.error
        return reply


def close_ray_workers(workers: Sequence[RayWorker]) -> None:
    with contextlib.suppress(ray.exceptions.RayError):
        closing = [worker.actor.close.remote() for worker in workers]
        ray.wait(closing, num_returns=len(closing), timeout=SECONDS_TO_CLOSE)
    for worker in workers:
        ray.kill(worker.actor)

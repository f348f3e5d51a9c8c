"""Runs each learner but the first as a task on a Ray cluster."""

import contextlib
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from canter.common.errors import ProcessDiedError, SettingError
from canter.common.processes.children import SECONDS_TO_CLOSE
from canter.learners.worker import serve
from canter.training.pools.ray_pool import Mailbox


class _Pipe:
    """One end of a pipe that leads through a mailbox. Messages travel as bytes, so the mailbox imports nothing."""

    def __init__(self, mailbox: Any, inbox: str, outbox: str) -> None:
        self._mailbox, self._inbox, self._outbox = mailbox, inbox, outbox
        self._next = mailbox.take.remote(inbox)

    def send(self, message: Any) -> None:
        ray.get(self._mailbox.put.remote(self._outbox, pickle.dumps(message)))  # waiting keeps them in order

    def poll(self) -> bool:
        return bool(ray.wait([self._next], timeout=0)[0])

    def recv(self) -> Any:
        if (message := ray.get(self._next)) is None:
            raise EOFError
        self._next = self._mailbox.take.remote(self._inbox)
        return pickle.loads(message)


def _serve_remotely(mailbox: Any, rank: int, python_config: str | None) -> None:
    serve(_Pipe(mailbox, f"to {rank}", f"from {rank}"), rank, own_address(), python_config)


class RayLearner(_Pipe):
    def __init__(self, mailbox: Any, rank: int, cpus: int, python_config: str | None) -> None:
        super().__init__(mailbox, f"from {rank}", f"to {rank}")
        self._rank = rank
        # Its process is not used again, since Gloo may still be waiting in it.
        self.task = ray.remote(num_cpus=cpus, max_retries=0, max_calls=1)(_serve_remotely).remote(
            mailbox, rank, python_config
        )

    def can_recv(self) -> bool:
        return bool(ray.wait([self._next, self.task], timeout=0)[0])

    def recv(self, while_waiting: Callable[[], None] = lambda: None) -> Any:
        while not ray.wait([self._next, self.task], timeout=0.2)[0]:
            while_waiting()
        if self.poll():
            return super().recv()
        try:
            ray.get(self.task)
        except ray.exceptions.RayError as error:
            raise ProcessDiedError(f"learner {self._rank} was lost: {error}") from None
        raise ProcessDiedError(f"learner {self._rank} has ended.")

    def dismiss(self) -> None:
        self._mailbox.put.remote(self._outbox, None)


def own_address() -> str:
    return str(ray.util.get_node_ip_address())


def start_ray_learners(
    count: int, cpus: int, python_config: str | None, cleanup: contextlib.ExitStack
) -> list[RayLearner]:
    """Start learners 1 to `count` - 1, each with `cpus`."""
    here = ray.get_runtime_context().get_node_id()
    room = {node["NodeID"]: int(node["Resources"].get("CPU", 0) // cpus) for node in ray.nodes() if node["Alive"]}
    has_room_here = room[here] > 0  # a head node often offers no CPUs, and learner 0 runs on it all the same
    if count > (most := sum(room.values()) + (not has_room_here)):
        raise SettingError("learners", f"learners: the cluster has room for {most}, with {cpus} CPUs for each.")
    # The mailbox holds learner 0's CPUs, so that Ray puts no other learner on them.
    placed = NodeAffinitySchedulingStrategy(here, soft=False)
    mailbox: Any = ray.remote(Mailbox).options(num_cpus=cpus * has_room_here, scheduling_strategy=placed).remote()
    cleanup.callback(ray.kill, mailbox)
    ray.get(mailbox.put.remote("started", None))
    learners = [RayLearner(mailbox, rank, cpus, python_config) for rank in range(1, count)]
    cleanup.callback(_close, learners)
    return learners


def _close(learners: Sequence[RayLearner]) -> None:
    with contextlib.suppress(ray.exceptions.RayError):
        for learner in learners:
            learner.dismiss()
        tasks = [learner.task for learner in learners]
        for task in ray.wait(tasks, num_returns=len(tasks), timeout=SECONDS_TO_CLOSE)[1]:
            ray.cancel(task, force=True)

"""A process that plays an asynchronous learner's weights, so that nobody waits for its evaluations."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import cloudpickle
import torch

from canter.agent.agent import Agent
from canter.agent.evaluation import Evaluation, evaluate_as_in_training
from canter.common.processes import close_children
from canter.config.spec import RunSpec
from canter.vec_env.training_envs import portable_env_factory
from canter.vec_env.workers import start_process

MOST_WAITING = 8  # agents. With so many, the next evaluation is put off.
T = TypeVar("T")


class EvaluatorProcess(Generic[T]):
    """Agents are played in the order in which they came. Each has a ticket, which comes back with its result."""

    def __init__(self, spec: RunSpec) -> None:
        def serve(pipe: Any, env: Any) -> None:
            torch.set_num_threads(1)
            pipe.send(None)
            while True:
                make_agent, longest_seen = cloudpickle.loads(pipe.recv())
                seed = spec.seeds.evaluation
                pipe.send(evaluate_as_in_training(make_agent(), [env], spec, seed, longest_seen=longest_seen))

        self._child = start_process("the evaluator", serve, portable_env_factory(spec.for_evaluation()))
        self._waiting: deque[tuple[bytes, T]] = deque()
        self._is_idle = False  # only then is it written to, since a full pipe would block

    @property
    def has_room(self) -> bool:
        return len(self._waiting) < MOST_WAITING

    def add(self, make_agent: Callable[[], Agent], longest_seen: int, ticket: T) -> None:
        self._waiting.append((cloudpickle.dumps((make_agent, longest_seen)), ticket))

    def results(self, while_waiting: Callable[[], None] | None = None) -> Iterator[tuple[T, Evaluation]]:
        """Those that are there. With `while_waiting`, all of them."""
        while True:
            if self._is_idle and self._waiting:
                self._child.send(self._waiting[0][0])
                self._is_idle = False
            if not (self._child.has_news() or (while_waiting and self._waiting)):
                return
            result, self._is_idle = self._child.recv(while_waiting or (lambda: None)), True
            if result:
                yield self._waiting.popleft()[1], result

    def close(self) -> None:
        close_children([self._child], waits=self._is_idle)

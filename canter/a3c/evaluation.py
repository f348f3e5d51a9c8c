"""Evaluates A3C's weights in another process, so that learning never waits for an evaluation."""

import contextlib
import functools
from collections import deque
from collections.abc import Iterator
from multiprocessing.connection import Connection

import cloudpickle
import torch
from stable_baselines3.common.callbacks import BaseCallback

from canter.agent.evaluation import evaluate_as_in_training
from canter.common.processes.children import close_workers
from canter.config.spec import RunSpec
from canter.training.callback import TrainingCallback
from canter.training.evaluation.evaluator import PendingEvaluation
from canter.training.saving import pack_checkpoint
from canter.training.signals import StopLearning
from canter.vec_env.training_envs import portable_env_factory
from canter.vec_env.workers import start_process
from canter.wrappers.base import Env

MAX_WAITING = 8  # with this many evaluations in the queue, the next one is put off


class BackgroundEvaluation(BaseCallback):
    """Sends a run's evaluations to a child process, one at a time, and reports each result when it arrives."""

    def __init__(self, training: TrainingCallback) -> None:
        super().__init__()
        self._training = training
        spec = training.context.spec
        make_env = portable_env_factory(spec.for_evaluation())
        self._child = start_process("the evaluator", functools.partial(_serve, spec), make_env)
        self._waiting: deque[tuple[bytes, PendingEvaluation]] = deque()
        self._is_idle = False  # the child is written to only while it is idle, since a full pipe would block

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Take over the run's evaluations. After an error, the pending ones are dropped."""
        self._training.callbacks.insert(0, self)
        self._training.on_evaluation_due = self._submit
        try:
            yield
            self._wait_for_results()
        except StopLearning:
            self._wait_for_results()
            raise
        finally:
            close_workers([self._child], waits=self._is_idle)

    def _submit(self) -> None:
        if len(self._waiting) < MAX_WAITING:
            training = self._training
            pending = training.evaluator.begin(training.seconds)._replace(checkpoint=pack_checkpoint(training.context))
            make_agent = training.evaluator.snapshots.agent_factory()
            self._waiting.append((cloudpickle.dumps((make_agent, pending.longest_episode)), pending))

    def _wait_for_results(self) -> None:
        """Finish the pending evaluations at the end of learning, since one of them may be the best."""
        training = self._training
        training.stop.is_updating = False
        if not (training.stop.signal or training.is_called_off):
            with contextlib.suppress(StopLearning):
                self._report_results(wait=True)

    def _on_rollout_start(self) -> None:
        self._report_results(wait=False)

    def _on_step(self) -> bool:
        return True

    def _report_results(self, wait: bool) -> None:
        while True:
            if self._is_idle and self._waiting:
                self._child.send(self._waiting[0][0])
                self._is_idle = False
            if not (self._child.can_recv() or (wait and self._waiting)):
                return
            result = self._child.recv(self._training.stop.check) if wait else self._child.recv()
            self._is_idle = True
            if result:
                _, pending = self._waiting.popleft()
                self._training.evaluator.finish(pending, result)
                self._training.report_evaluation(result)


def _serve(spec: RunSpec, pipe: Connection, env: Env) -> None:
    torch.set_num_threads(1)
    pipe.send(None)  # ready
    while True:
        make_agent, longest_seen = cloudpickle.loads(pipe.recv())
        pipe.send(evaluate_as_in_training(make_agent(), [env], spec, spec.seeds.evaluation, longest_seen=longest_seen))

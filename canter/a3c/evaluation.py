"""A process that plays an asynchronous learner's weights, so that nobody waits for its evaluations."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import torch
from stable_baselines3.common.callbacks import BaseCallback

from canter.agent.agent import Agent
from canter.agent.evaluation import Evaluation, evaluate_as_in_training
from canter.common.processes import close_children
from canter.config.spec import RunSpec
from canter.training.callback import TrainingCallback
from canter.training.evaluation.evaluator import PendingEvaluation
from canter.training.saving import pack_checkpoint
from canter.training.signals import StopLearning
from canter.vec_env.training_envs import portable_env_factory
from canter.vec_env.workers import start_process

MOST_WAITING = 8  # agents. With so many, the next evaluation is put off.


class EvaluatorProcess:
    """Plays agents in the order in which they were added."""

    def __init__(self, spec: RunSpec) -> None:
        def serve(pipe: Any, env: Any) -> None:
            torch.set_num_threads(1)
            pipe.send(None)
            while True:
                make_agent, longest_seen = cloudpickle.loads(pipe.recv())
                seed = spec.seeds.evaluation
                pipe.send(evaluate_as_in_training(make_agent(), [env], spec, seed, longest_seen=longest_seen))

        self._child = start_process("the evaluator", serve, portable_env_factory(spec.for_evaluation()))
        self._waiting: deque[tuple[bytes, PendingEvaluation]] = deque()
        self._is_idle = False  # only then is it written to, since a full pipe would block

    @property
    def has_room(self) -> bool:
        return len(self._waiting) < MOST_WAITING

    def add(self, make_agent: Callable[[], Agent], pending: PendingEvaluation) -> None:
        self._waiting.append((cloudpickle.dumps((make_agent, pending.longest_episode)), pending))

    def results(
        self, while_waiting: Callable[[], None] | None = None
    ) -> Iterator[tuple[PendingEvaluation, Evaluation]]:
        """The results that are ready. With `while_waiting` it waits for all, and calls that meanwhile."""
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


class BackgroundEvaluation(BaseCallback):
    """Hands a run's evaluations to an `EvaluatorProcess`, and reports their results when they come in."""

    def __init__(self, training: TrainingCallback, process: EvaluatorProcess) -> None:
        super().__init__()
        self._training, self._process = training, process

    def submit(self) -> None:
        if self._process.has_room:
            training = self._training
            pending = training.evaluator.begin(training.seconds)._replace(checkpoint=pack_checkpoint(training.context))
            self._process.add(training.evaluator.snapshots.agent_factory(), pending)

    def wait_for_results(self) -> None:
        """At the end of learning, since one of them may be the best."""
        training = self._training
        training.stop.is_updating = False
        if not (training.stop.signal or training.is_called_off):
            with contextlib.suppress(StopLearning):
                self._report(training.stop.check)

    def _on_rollout_start(self) -> None:
        self._report(None)

    def _on_step(self) -> bool:
        return True

    def _report(self, while_waiting: Callable[[], None] | None) -> None:
        for pending, result in self._process.results(while_waiting):
            self._training.evaluator.finish(pending, result)
            self._training.report_evaluation(result)


@contextlib.contextmanager
def evaluating_in_the_background(training: TrainingCallback) -> Iterator[None]:
    """Meanwhile the run's evaluations are played in another process. After an error, pending ones are dropped."""
    with contextlib.closing(EvaluatorProcess(training.context.spec)) as process:
        background = BackgroundEvaluation(training, process)
        training.callbacks.insert(0, background)
        training.on_evaluation_due = background.submit
        try:
            yield
        except StopLearning:
            background.wait_for_results()
            raise
        background.wait_for_results()

"""Watches a model learn: evaluates it, saves it and keeps its run's record."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from canter.agent.agent import Agent, load
from canter.agent.evaluation import Evaluation, evaluate, is_scored_deterministically
from canter.pipeline.statistics import copy_statistics
from canter.pipeline.vector import RawSpaces
from canter.runs import zoo_files
from canter.runs.checkpoint import save_checkpoint
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.replay_buffer import write_replay_buffer
from canter.training.progress import ProgressDisplay
from canter.training.signals import StopRequest

SECONDS_BETWEEN_RECORDS = 15.0


class StopLearning(Exception):  # noqa: N818 (it is no error)
    pass


class StopOnFalse(CallbackList):
    """Ends `learn` by an exception, since ARS ignores a callback that returns False."""

    def __init__(self, callbacks: list[BaseCallback], stop: StopRequest) -> None:
        super().__init__(callbacks)
        self._stop = stop

    def _on_step(self) -> bool:
        if not super()._on_step() or self._stop.signal is not None:
            raise StopLearning
        return True


class Supervisor(BaseCallback):
    def __init__(
        self, run: RunFolder, record: Record, eval_envs: Sequence[gym.Env[Any, Any]], progress: ProgressDisplay
    ) -> None:
        super().__init__()
        self.run, self.record, self.progress = run, record, progress
        self._spec = record.spec
        self._eval_envs = eval_envs
        self._spaces = RawSpaces(eval_envs[0].observation_space, eval_envs[0].action_space)
        self._history: dict[str, list[Any]] = defaultdict(list)
        self._any_success_reported = False
        self._started = self._recorded = time.monotonic()

    def _on_step(self) -> bool:
        step = self.num_timesteps
        if self._is_due(self._spec.save_freq):
            save_checkpoint(self.run.periodic_model(step), self.model, self._spec, self._spaces)
        # The last evaluation waits for the last update.
        if self._is_due(self._spec.eval_freq) and step < self._spec.n_timesteps:
            self.evaluate()
        if time.monotonic() - self._recorded > SECONDS_BETWEEN_RECORDS:
            self.write_record()
        self.progress.advance_to(step)
        return True

    def _is_due(self, frequency: int) -> bool:
        """Like RL Zoo, round a frequency down to whole steps of all envs."""
        n_envs = self._spec.n_envs
        return frequency > 0 and self.num_timesteps % (max(frequency // n_envs, 1) * n_envs) == 0

    def evaluate(self) -> None:
        """Score the model as it is now, on the same episodes each time, and keep it if it is the best yet."""
        spec, record, step = self._spec, self.record, self.model.num_timesteps
        if step in self._history["timesteps"][-1:]:
            return
        exploration_rate = getattr(self.model, "exploration_rate", 0.0)
        agent = Agent(spec, self._spaces, self.model, copy_statistics(self.training_env), exploration_rate)
        result = self._score(agent, spec.seeds.evaluation)
        if result.mean_return > (-math.inf if record.best_score is None else record.best_score):
            save_checkpoint(self.run.best_model, self.model, spec, self._spaces)
            record.best_score, record.best_step = result.mean_return, step
        self._keep(result, step)

    def test_best_model(self) -> Evaluation:
        result = self._score(load(self.run.checkpoint(None)), self._spec.seeds.test)
        self.record.test_score = result.mean_return
        return result

    def _score(self, agent: Agent, seed: int) -> Evaluation:
        return evaluate(agent, self._eval_envs, self._spec.eval_episodes, seed, is_scored_deterministically(self._spec))

    def _keep(self, result: Evaluation, step: int) -> None:
        record = self.record
        self.logger.record("eval/mean_reward", result.mean_return)
        self.logger.record("eval/mean_ep_length", statistics.mean(result.lengths))
        if result.success_rate is not None:
            self.logger.record("eval/success_rate", result.success_rate)
        self.logger.record("time/total_timesteps", step, exclude="tensorboard")
        self.logger.dump(step)

        row = {
            "timesteps": step,
            "results": result.returns,
            "ep_lengths": result.lengths,
            "successes": result.successes,
        }
        for column, value in row.items():
            self._history[column].append(value)
        self._any_success_reported |= result.success_rate is not None
        shown = {
            name: rows for name, rows in self._history.items() if name != "successes" or self._any_success_reported
        }
        zoo_files.write_evaluations(self.run, shown)
        self.write_record()
        self.progress.set_scores(result.mean_return, math.nan if record.best_score is None else record.best_score)

    def save_final_model(self) -> None:
        save_checkpoint(self.run.final_model, self.model, self._spec, self._spaces)
        zoo_files.write_normalizer(self.run, self.training_env)
        if self._spec.save_replay_buffer and (buffer := getattr(self.model, "replay_buffer", None)):
            write_replay_buffer(self.run.replay_buffer, buffer)

    def write_record(self) -> None:
        self._recorded = time.monotonic()
        self.record.step, self.record.seconds = self.num_timesteps, round(self._recorded - self._started, 1)
        self.record.write(self.run.record)

"""Watches a model learn: evaluates it, saves it and keeps its run's record."""

import math
import time
from collections import defaultdict
from typing import Any

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback

from canter.agent.agent import Agent
from canter.agent.evaluation import evaluate
from canter.pipeline.statistics import copy_statistics
from canter.pipeline.vector import RawSpaces
from canter.runs import zoo_files
from canter.runs.checkpoint import save_checkpoint
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.training.progress import ProgressDisplay
from canter.training.signals import StopRequest

SECONDS_BETWEEN_RECORDS = 15.0


class Supervisor(BaseCallback):
    def __init__(
        self,
        run: RunFolder,
        record: Record,
        spaces: RawSpaces,
        eval_env: gym.Env[Any, Any],
        progress: ProgressDisplay,
        stop: StopRequest,
    ) -> None:
        super().__init__()
        self._run = run
        self._record = record
        self._spec = record.spec
        self._spaces = spaces
        self._eval_env = eval_env
        self._progress = progress
        self._stop = stop
        self._history: dict[str, list[Any]] = defaultdict(list)
        self._any_success_reported = False
        self._started = self._recorded = time.monotonic()

    def _on_step(self) -> bool:
        step = self.num_timesteps
        if self._is_due(self._spec.save_freq):
            save_checkpoint(self._run.periodic_model(step), self.model, self._spec, self._spaces)
        # The last evaluation waits for the last update.
        if self._is_due(self._spec.eval_freq) and step < self._spec.n_timesteps:
            self.evaluate()
        if time.monotonic() - self._recorded > SECONDS_BETWEEN_RECORDS:
            self.write_record()
        self._progress.advance_to(step)
        return self._stop.signal is None

    def _is_due(self, frequency: int) -> bool:
        """Like RL Zoo, round a frequency down to whole steps of all envs."""
        n_envs = self._spec.n_envs
        return frequency > 0 and self.num_timesteps % (max(frequency // n_envs, 1) * n_envs) == 0

    def evaluate(self) -> None:
        """Score the model as it is now, on the same episodes each time, and keep it if it is the best yet."""
        spec, record, step = self._spec, self._record, self.model.num_timesteps
        if step in self._history["timesteps"][-1:]:
            return
        agent = Agent(spec, self._spaces, self.model, copy_statistics(self.training_env))
        result = evaluate(agent, self._eval_env, spec.eval_episodes, spec.seeds.evaluation)
        if result.mean_return > (-math.inf if record.best_score is None else record.best_score):
            save_checkpoint(self._run.best_model, self.model, spec, self._spaces)
            record.best_score, record.best_step = result.mean_return, step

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
        zoo_files.write_evaluations(self._run, shown)
        self.write_record()
        self._progress.set_scores(result.mean_return, math.nan if record.best_score is None else record.best_score)

    def save_final_model(self) -> None:
        save_checkpoint(self._run.final_model, self.model, self._spec, self._spaces)
        zoo_files.write_normalizer(self._run, self.training_env)

    def write_record(self) -> None:
        self._recorded = time.monotonic()
        self._record.step, self._record.seconds = self.num_timesteps, round(self._recorded - self._started, 1)
        self._record.write(self._run.record)

"""Runs an A3C worker in each env process, and pools the workers' normalisation statistics."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from canter.a3c.shared import Shared
from canter.a3c.worker import Orders, Report, Worker
from canter.config.spec import RunSpec
from canter.vec_env.env_groups import GroupedVecEnv, WorkerEnvGroup
from canter.vec_env.layers import add_vector_layers
from canter.vec_env.statistics import Statistics, copy_statistics, restore_statistics, running_statistics
from canter.vec_env.training_envs import FiniteChecks

Moments = dict[str, tuple[np.ndarray, np.ndarray, int]]  # a mean, a variance and a count, by the statistic's name


class Workers:
    """The run's handle on its workers. `envs` is never stepped here, but holds the pooled statistics."""

    def __init__(self, spec: RunSpec, envs: VecEnv) -> None:
        assert isinstance(envs.unwrapped, GroupedVecEnv)
        self._spec, self._envs, self._groups = spec, envs, envs.unwrapped

    def start(self, orders: Orders, shared: Shared) -> None:
        # A pipe shares the tensors that it is given. The orders must be copied, so they are pickled beforehand.
        pickled_orders = CloudpickleWrapper(orders)
        statistics = copy_statistics(self._envs)
        ranks = range(self._groups.num_envs)
        self._groups.ask(("start_worker", (self._spec, pickled_orders, shared, rank, statistics)) for rank in ranks)

    def reports(self) -> list[Report]:
        statistics, running = copy_statistics(self._envs), running_statistics(self._envs)
        replies = self._groups.ask(("report", (statistics,)) for _ in self._groups.remotes)
        for _, moments in replies:
            for name, each in moments.items():
                running[name].update_from_moments(*each)
        return [report for report, _ in replies]


class LearningGroup(FiniteChecks, WorkerEnvGroup):
    """The env of one process, with the worker that steps it and learns between calls from the run's process."""

    _worker: Worker | None = None

    def start_worker(
        self, spec: RunSpec, orders: CloudpickleWrapper, shared: Shared, rank: int, statistics: Statistics
    ) -> None:
        torch.set_num_threads(spec.num_threads or 1)
        torch.set_flush_denormal(True)  # Adam's moments decay into denormals behind an idle ReLU, which is slow
        self._layers = add_vector_layers(spec, self)
        restore_statistics(self._layers, statistics, frozen=False)
        self._seen: dict[str, list[np.ndarray]] = {}
        for name, running in running_statistics(self._layers).items():
            seen = self._seen[name] = []
            running.update = functools.partial(_defer_update, seen, running)  # type: ignore[method-assign]
        self._worker = Worker(orders.var, shared, rank, self._layers)

    def work_until(self, is_called: Callable[[], bool]) -> None:
        while self._worker and not is_called():
            if not self._worker.work():
                time.sleep(0.005)

    def report(self, statistics: Statistics) -> tuple[Report, Moments]:
        """Adopt the pooled statistics, and return the moments of what this worker has seen since its last report."""
        assert self._worker is not None
        restore_statistics(self._layers, statistics, frozen=False)
        moments: Moments = {}
        for name, running in running_statistics(self._layers).items():
            if self._seen[name]:
                rows = np.concatenate(self._seen[name], dtype=float)
                moments[name] = rows.mean(axis=0), rows.var(axis=0), len(rows)
                running.update_from_moments(*moments[name])
                self._seen[name].clear()
        return self._worker.report(), moments


def _defer_update(seen: list[np.ndarray], running: RunningMeanStd, batch: Any) -> None:
    """Replaces `running.update`. A batch waits for the next report, but the first samples also count at once."""
    seen.append(np.array(batch))
    if running.count < 100:
        RunningMeanStd.update(running, batch)

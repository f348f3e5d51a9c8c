"""Puts an asynchronous learner's workers into the processes that hold its envs, and pools their statistics."""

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
from canter.vec_env.env_groups import Groups, WorkersGroup
from canter.vec_env.layers import add_vector_layers
from canter.vec_env.statistics import Statistics, copy_statistics, restore_statistics, running_statistics
from canter.vec_env.training_envs import FiniteChecks

Moments = dict[str, tuple[np.ndarray, np.ndarray, int]]  # a mean, a variance and a count, by the statistic's name


class BusyGroup(FiniteChecks, WorkersGroup):
    """Its envs are stepped from within its own process, by a chore that goes on between calls."""

    _chore: Any = None

    def employ(self, make_chore: Callable[..., Any], *arguments: Any) -> None:
        """The chore's `work()` does a little, and says whether there is more to do."""
        self._chore = make_chore(self, *arguments)

    def ask_chore(self, method: str, *arguments: Any) -> Any:
        return getattr(self._chore, method)(*arguments)

    def work_until(self, is_called: Callable[[], bool]) -> None:
        while self._chore and not is_called():
            if not self._chore.work():
                time.sleep(0.005)


class Workers:
    """`envs` is never stepped, but its statistics are those of all workers together."""

    def __init__(self, spec: RunSpec, envs: VecEnv) -> None:
        assert isinstance(envs.unwrapped, Groups)
        self._spec, self._envs, self._groups = spec, envs, envs.unwrapped

    def start(self, orders: Orders, shared: Shared) -> None:
        # A pipe shares the tensors that it is given. Those that are pickled beforehand are copied.
        parcel, statistics = CloudpickleWrapper(orders), copy_statistics(self._envs)
        ranks = range(self._groups.num_envs)
        self._groups.ask(("employ", (_Hand, self._spec, parcel, shared, rank, statistics)) for rank in ranks)

    def reports(self) -> list[Report]:
        statistics, running = copy_statistics(self._envs), running_statistics(self._envs)
        replies = self._groups.ask(("ask_chore", ("report", statistics)) for _ in self._groups.remotes)
        for _, moments in replies:
            for name, each in moments.items():
                running[name].update_from_moments(*each)
        return [report for report, _ in replies]


class _Hand:
    """A worker in its process, behind vector layers of its own."""

    def __init__(
        self,
        group: BusyGroup,
        spec: RunSpec,
        orders: CloudpickleWrapper,
        shared: Shared,
        rank: int,
        statistics: Statistics,
    ) -> None:
        torch.set_num_threads(spec.num_threads or 1)
        torch.set_flush_denormal(True)  # Adam's moments decay into them behind each idle ReLU, and they are slow
        self._layers = add_vector_layers(spec, group)
        restore_statistics(self._layers, statistics, frozen=False)
        self._seen: dict[str, list[np.ndarray]] = {}
        for name, running in running_statistics(self._layers).items():
            self._seen[name] = []
            running.update = functools.partial(_keep, self._seen[name], running)  # type: ignore[method-assign]
        self._worker = Worker(orders.var, shared, rank, self._layers)

    def work(self) -> bool:
        return self._worker.work()

    def report(self, statistics: Statistics) -> tuple[Report, Moments]:
        restore_statistics(self._layers, statistics, frozen=False)
        moments: Moments = {}
        for name, running in running_statistics(self._layers).items():
            if self._seen[name]:
                rows = np.concatenate(self._seen[name], dtype=float)
                moments[name] = rows.mean(axis=0), rows.var(axis=0), len(rows)
                running.update_from_moments(*moments[name])
                self._seen[name].clear()
        return self._worker.report(), moments


def _keep(seen: list[np.ndarray], running: RunningMeanStd, batch: Any) -> None:
    """In the place of an update, which waits for the next report unless the statistics are still young."""
    seen.append(np.array(batch))
    if running.count < 100:
        RunningMeanStd.update(running, batch)

"""SB3's PPO and A2C, each tied to its compiled update."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import stable_baselines3 as sb3

from canter.algos.jax.on_policy import OnPolicyEngine
from canter.engine import a2c, ppo
from canter.engine.actor_critic import Batch
from canter.engine.burst import Table, capacity_for, padded, read_tables, run_burst

MOST_ROWS_SHUFFLED_AT_ONCE = 2**22


class A2C(OnPolicyEngine, sb3.A2C):
    def train(self) -> None:
        if not self._can_learn():
            super().train()
            return
        batches = Batch(*(column[None] for column in self._whole_rollout()))
        with self._updating():
            rates = a2c.Rates(self._next_learning_rate(), self.max_grad_norm, self.ent_coef, self.vf_coef)
            self._learners, table = run_burst(a2c.update, self._design, rates, self._learners, batches, 1, 0)
        self._n_updates += 1
        self._act_on_latest_weights()
        self._log({name: values[0] for name, values in read_tables([(table, 1)]).items()})


class PPO(OnPolicyEngine, sb3.PPO):
    clip_range: Any
    clip_range_vf: Any

    def train(self) -> None:
        if not self._can_learn():
            super().train()
            return
        progress = self._current_progress_remaining
        clip_ranges = {"clip_range": self.clip_range(progress)}
        if self.clip_range_vf is not None:
            clip_ranges["clip_range_vf"] = self.clip_range_vf(progress)
        with self._updating():
            rates = ppo.Rates(
                *(self._next_learning_rate(), self.max_grad_norm, self.ent_coef, self.vf_coef),
                clip_range=clip_ranges["clip_range"],
                clip_range_vf=clip_ranges.get("clip_range_vf", math.inf),
                target_kl=math.inf if self.target_kl is None else self.target_kl,
            )
            metrics = self._run_epochs(rates)
        self._act_on_latest_weights()

        stops = metrics.pop("stops")
        done = int(stops.argmax()) + 1 if stops.any() else len(stops)
        per_epoch = math.ceil(self._rollout_size() / (self.batch_size or self._rollout_size()))
        epochs = math.ceil(done / per_epoch)
        self._n_updates += epochs
        # SB3 logs the last loss, the last epoch's KL, and the means of the rest.
        first = {"loss": done - 1, "approx_kl": (epochs - 1) * per_epoch}
        self._log({name: values[first.get(name, 0) : done].mean() for name, values in metrics.items()} | clip_ranges)

    def _run_epochs(self, rates: ppo.Rates) -> dict[str, np.ndarray]:
        rollout, tables = self._whole_rollout(), list[tuple[Table, int]]()
        for rows, capacity in self._minibatches():
            batches = padded(Batch(*(column.take(rows, axis=0) for column in rollout)), capacity)
            if tables:
                self._between_calls()
                if read_tables(tables[-1:])["stops"].any():
                    break
            self._learners, table = run_burst(ppo.update, self._design, rates, self._learners, batches, len(rows), 0)
            tables.append((table, len(rows)))
        return read_tables(tables)

    def _rollout_size(self) -> int:
        return self.rollout_buffer.buffer_size * self.n_envs

    def _minibatches(self) -> Iterator[tuple[np.ndarray, int]]:
        """For each compiled call, its minibatches' row numbers and its capacity."""
        size = self._rollout_size()
        batch_size = min(self.batch_size or size, size)
        for stretch in self._stretches(size, size - size % batch_size):
            rows = stretch.reshape(-1, min(batch_size, stretch.size))
            capacity = capacity_for(len(rows), batch_size)
            yield from ((rows[first : first + capacity], capacity) for first in range(0, len(rows), capacity))

    def _stretches(self, size: int, whole: int) -> Iterator[np.ndarray]:
        """Shuffled row numbers. The first `whole` of an epoch fill their minibatches."""
        by_env = np.arange(size).reshape(-1, self.n_envs).T.ravel()  # the order that SB3 shuffles
        at_once = max(MOST_ROWS_SHUFFLED_AT_ONCE // size, 1)
        for first in range(0, self.n_epochs, at_once):
            epochs = np.stack([np.random.permutation(by_env) for _ in range(min(at_once, self.n_epochs - first))])
            # Where batches do not divide the rollout, each epoch ends with a short one, which is a program of its own.
            yield from [epochs] if whole == size else (part for epoch in epochs for part in np.split(epoch, [whole]))

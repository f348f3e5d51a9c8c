"""The updates of the on-policy adapter: the rollout is cut into batches, and bursts learn from them."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import explained_variance

from canter.algos.jax.adapter import Adapter, EngineState, UpdateSchedule
from canter.engine.algorithm import Metrics, RolloutBatch
from canter.engine.burst import Table, capacity_for, each_array, narrowed, padded, read_tables, run_burst

MAX_ROWS_SHUFFLED_AT_ONCE = 2**22


class OnPolicyModel(Adapter, OnPolicyAlgorithm):
    """What the sampler and the schedule read of their model."""

    engine: EngineState["RolloutSampler", "OnPolicySchedule"]
    n_epochs: int  # these two only where the algorithm `uses_minibatches`
    batch_size: int | None


class RolloutSampler:
    """Cuts the rollout buffer into the batches of bursts."""

    def __init__(self, model: OnPolicyModel) -> None:
        self._model = model

    def by_step(self, column: np.ndarray) -> np.ndarray:
        """Return one of the buffer's arrays as rows, with the envs of each step in consecutive rows."""
        buffer = self._model.rollout_buffer
        if buffer.generator_ready:  # its `get` has put each env's steps together
            column = column.reshape(buffer.n_envs, buffer.buffer_size, *column.shape[1:]).swapaxes(0, 1)
        return column.reshape(-1, *column.shape[2:])

    def masks(self) -> np.ndarray | None:
        masks = getattr(self._model.rollout_buffer, "action_masks", None)
        return None if masks is None else self.by_step(masks).astype(bool)

    def rollout(self) -> RolloutBatch:
        """Return the whole buffer, in the rows of `by_step`."""
        model, buffer = self._model, self._model.rollout_buffer
        if model.engine.has_callbacks:  # they find the buffer as SB3's update leaves it
            state = np.random.get_state()
            next(buffer.get(1))
            np.random.set_state(state)
        numbers = buffer.log_probs, buffer.values, buffer.advantages, buffer.returns
        columns = self.by_step(buffer.actions), *(self.by_step(np.asarray(column)).ravel() for column in numbers)
        observations = each_array(lambda column: narrowed(self.by_step(column)), buffer.observations)
        floats = (column.astype(np.float32, copy=False) for column in columns)
        return RolloutBatch(observations, *floats)._replace(masks=self.masks())

    def bursts(self) -> Iterator[tuple[RolloutBatch, int]]:
        """Yield each burst's batches, padded to its capacity, and their count."""
        model, rollout = self._model, self.rollout()
        if not model.engine.algorithm.uses_minibatches:
            yield jax.tree.map(lambda column: column[None], rollout), 1
            return
        for minibatches in self._shuffled_minibatches():
            capacity = capacity_for(len(minibatches), self.batch_size)
            for rows in np.split(minibatches, range(capacity, len(minibatches), capacity)):
                yield padded(self._batches(rollout, rows), len(rows), capacity), len(rows)

    @property
    def size(self) -> int:
        return self._model.rollout_buffer.rewards.size

    @property
    def batch_size(self) -> int:
        return min(self._model.batch_size or self.size, self.size)

    @property
    def n_epochs(self) -> int:
        return self._model.n_epochs

    def _batches(self, rollout: RolloutBatch, rows: np.ndarray) -> Any:
        return jax.tree.map(lambda column: column.take(rows, axis=0), rollout)

    def _by_env(self) -> np.ndarray:
        """Return the row numbers in the order that SB3 shuffles."""
        return np.arange(self.size).reshape(-1, self._model.n_envs).T.ravel()

    def _shuffle(self, rows: np.ndarray) -> np.ndarray:
        return np.random.permutation(rows)

    def _shuffled_minibatches(self) -> Iterator[np.ndarray]:
        """Yield arrays of row numbers, with a minibatch of one size in each line."""
        size, batch_size, n_epochs, by_env = self.size, self.batch_size, self.n_epochs, self._by_env()
        at_once, rest = max(MAX_ROWS_SHUFFLED_AT_ONCE // size, 1), size % batch_size
        for first in range(0, n_epochs, at_once):
            epochs = np.stack([self._shuffle(by_env) for _ in range(min(at_once, n_epochs - first))])
            if not rest:
                yield epochs.reshape(-1, batch_size)
                continue
            for epoch in epochs:  # each ends with a short minibatch, which is a program of its own
                yield from (epoch[:-rest].reshape(-1, batch_size), epoch[None, -rest:])


class OnPolicySchedule(UpdateSchedule):
    _model: OnPolicyModel

    def train(self) -> None:
        """Run the updates on the rollout, and log them as SB3 does."""
        model, weights = self._model, self._model.engine.weights
        with weights.updating():
            hyperparams = self._next_hyperparams()
            metrics, epochs = self._update(hyperparams)
        self._act_on_result()
        model._n_updates += epochs
        self._log(metrics, hyperparams)
        explained = explained_variance(np.ravel(model.rollout_buffer.values), np.ravel(model.rollout_buffer.returns))
        model.logger.record("train/explained_variance", explained)
        if "log_std" in weights.acting_params:
            model.logger.record("train/std", float(np.exp(weights.acting_params["log_std"]).mean()))
        model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")

    def _act_on_result(self) -> None:
        self._model.engine.weights.act_on_latest()

    def _update(self, hyperparams: Any) -> tuple[Metrics, int]:
        """Return each metric's value at every update, and the number that SB3 adds to `n_updates`."""
        engine, metrics = self._model.engine, read_tables(self._run_bursts(hyperparams))
        if (stops := metrics.pop("stops", None)) is not None and stops.any():
            metrics = {name: values[: stops.argmax() + 1] for name, values in metrics.items()}
        if not engine.algorithm.uses_minibatches:
            return metrics, 1
        done = len(next(iter(metrics.values())))
        per_epoch = math.ceil(engine.sampler.size / engine.sampler.batch_size)
        return metrics | {"epoch": np.arange(done) // per_epoch}, math.ceil(done / per_epoch)

    def _run_bursts(self, hyperparams: Any) -> list[tuple[Table, int]]:
        """Start all of the sampler's bursts, or those up to an update that `stops`."""
        engine, weights = self._model.engine, self._model.engine.weights
        tables: list[tuple[Table, int]] = []
        for batches, count in engine.sampler.bursts():
            if tables:
                self._wait_between_bursts()
                if np.any(read_tables(tables[-1:]).get("stops", False)):
                    break
            weights.states, table = run_burst(engine.algorithm, weights.states, hyperparams, batches, count)
            tables.append((table, count))
        return tables

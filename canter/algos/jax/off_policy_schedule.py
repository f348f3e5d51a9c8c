"""Decides when an off-policy model's bursts start, what they hold, and when their results are awaited."""

from collections.abc import Iterator
from typing import Any

import jax
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from canter.algos.buffers.prioritized import Prioritizing
from canter.algos.jax.adapter import UpdateSchedule
from canter.algos.jax.gather import can_gather
from canter.algos.jax.priority_burst import PriorityBatches, priority_batches, repays_copying, run_priority_burst
from canter.algos.jax.td_targets import UPDATES_PER_SHORT_BURST, TdTargets
from canter.algos.jax.torch_random import normal
from canter.config.sb3_objects import is_one_gaussian
from canter.engine.algorithm import ReplayBatch
from canter.engine.burst import MAX_UPDATES_PER_CALL, Table, capacity_for, padded, read_tables, run_burst
from canter.engine.train_state import TrainState

_polyak_update = jax.jit(TrainState.polyak_update, donate_argnums=0)


class OffPolicySchedule(UpdateSchedule):
    _model: Any  # an `OffPolicyAdapter`
    overlap = False  # a burst computes while the envs collect the next rollout, which acts without those updates
    may_start_early = True  # not if something reads the weights after env steps without saying so

    def start(self) -> None:
        self.pending: list[tuple[Table, int]] = []  # bursts that have not been awaited, with their counts
        self.has_started_early = False
        self.has_one_gaussian = is_one_gaussian(self._model.action_noise)
        self.was_written = False  # by a callback, to the acting weights, since the last burst
        self._copied_at: int | None = None  # the count of updates when the targets last became copies

    def train(self, gradient_steps: int, batch_size: int) -> None:
        if not self.has_started_early:
            self._start_updates(gradient_steps, batch_size)
        self.has_started_early = self.was_written = False
        if not self.overlap:
            self.finish()
        self._model.logger.record("train/n_updates", self._model._n_updates, exclude="tensorboard")

    def start_early(self) -> None:
        """Start the next updates before a rollout's last env step, if that step can change nothing about them."""
        model, engine = self._model, self._model.engine
        if self.overlap or engine.weights.is_shared or not (self.may_start_early and engine.algorithm.may_start_early):
            return
        step, (frequency, unit) = model.num_timesteps + model.n_envs, model.train_freq
        if unit is not TrainFrequencyUnit.STEP or step <= model.learning_starts:
            return
        count = model.gradient_steps if model.gradient_steps >= 0 else frequency * model.n_envs
        is_one_burst = count == capacity_for(count, model.batch_size)
        if is_one_burst and engine.sampler.draw_ahead(count, model.batch_size) and not self.reads_weights_at(step):
            model._update_current_progress_remaining(step, model._total_timesteps)
            self._start_updates(count, model.batch_size)
            self.has_started_early = True

    def finish(self) -> None:
        """Wait for the updates under way, act with their result from now on, and log their losses."""
        self._model.engine.weights.act_on_latest()
        if self.pending:
            self._log(read_tables(self.pending), self._hyperparams)
        self.pending = []

    def update_targets(self) -> None:
        model, weights = self._model, self._model.engine.weights
        if weights.is_shared or self._copied_at != model._n_updates:
            with weights.updating():
                weights.states = {name: _polyak_update(state, model.tau) for name, state in weights.states.items()}
            self._copied_at = model._n_updates if model.tau == 1 else None

    def _start_updates(self, gradient_steps: int, batch_size: int) -> None:
        model, weights = self._model, self._model.engine.weights
        with weights.updating():
            hyperparams = self._next_hyperparams()
            sample = self._by_priority if isinstance(model, Prioritizing) else self._uniformly
            first = 0
            for batches, count in sample(gradient_steps, batch_size):
                if first and getattr(batches, "target", None) is not None:
                    jax.block_until_ready(self.pending[-2:-1])  # one short burst may queue, so that no gap opens
                    self.between_bursts()
                elif first:
                    self._wait_between_bursts()
                elif self.overlap:
                    self.finish()
                algorithm = model.engine.algorithm
                step = algorithm.first_step(hyperparams, model._n_updates, first)
                run: Any = run_priority_burst if isinstance(batches, PriorityBatches) else run_burst
                weights.states, table = run(algorithm, weights.states, hyperparams, batches, count, step)
                model._n_updates, first, self._hyperparams = model._n_updates + count, first + count, hyperparams
                self.pending.append((table, count))

    def _uniformly(self, gradient_steps: int, batch_size: int) -> Iterator[tuple[ReplayBatch, int]]:
        """Yield each burst's batches and their count. They are made while the burst before runs."""
        engine, capacity = self._model.engine, self._capacity(gradient_steps, batch_size)
        is_long_q_learning = engine.algorithm.is_q_learning and capacity >= 2 * UPDATES_PER_SHORT_BURST
        if is_long_q_learning and self._is_on_the_cpu():
            yield from self._with_targets(gradient_steps, batch_size, capacity)
            return
        for first in range(0, gradient_steps, capacity):
            count = min(capacity, gradient_steps - first)
            batches = engine.sampler.sample(count, capacity, batch_size)
            if shape := engine.algorithm.noise_shape(batch_size, batches.action.shape[-1]):
                batches = batches._replace(noise=padded(normal(count, *shape), count, capacity))
            yield batches, count

    def _with_targets(self, gradient_steps: int, batch_size: int, capacity: int) -> Iterator[tuple[ReplayBatch, int]]:
        """Yield short bursts that have their TD targets. They grow, since nothing runs while the first one is made."""
        engine, buffer = self._model.engine, self._model.replay_buffer
        n_rows = buffer.size() * buffer.n_envs if can_gather(buffer, self._model._vec_normalize_env) else 0
        targets = TdTargets(engine.algorithm, engine.weights.acting_state, n_rows)
        size = 2
        for first in range(0, gradient_steps, capacity):
            start, count = 0, min(capacity, gradient_steps - first)
            batches, rows = engine.sampler.sample(count, count, batch_size), engine.sampler.rows
            while start < count:
                size = min(2 * size, UPDATES_PER_SHORT_BURST)
                stop = min(start + size, count)
                yield targets.burst(batches, rows, start, stop), stop - start
                start = stop

    def _by_priority(self, gradient_steps: int, batch_size: int) -> Iterator[tuple[Any, int]]:
        """Yield bursts that draw their own batches, or else have one. Each update changes what the next one samples."""
        model, buffer = self._model, self._model.replay_buffer
        beta, capacity = buffer.beta_at(model._current_progress_remaining), self._capacity(gradient_steps, batch_size)
        if repays_copying(buffer, model._vec_normalize_env, min(capacity, gradient_steps)):
            for first in range(0, gradient_steps, capacity):
                count = min(capacity, gradient_steps - first)
                yield priority_batches(model, beta, count, capacity, batch_size), count
                metrics = read_tables(self.pending[-1:])
                buffer.prioritize(metrics["numbers"].ravel().astype(int), metrics["td_error"].ravel())
        else:
            for _ in range(gradient_steps):
                numbers, batch = model.engine.sampler.sample_by_priority(batch_size, beta)
                yield batch, 1
                buffer.prioritize(numbers, read_tables(self.pending[-1:])["td_error"][0])
        model.logger.record("train/prioritized_beta", beta)

    def _capacity(self, gradient_steps: int, batch_size: int) -> int:
        is_steady = self._model.train_freq.unit is TrainFrequencyUnit.STEP  # after an episode the count may differ
        return capacity_for(gradient_steps if is_steady else MAX_UPDATES_PER_CALL, batch_size)

    def _is_on_the_cpu(self) -> bool:
        engine = self._model.engine
        return not engine.sampler.on_device and engine.weights.acting_state.flat.device.platform == "cpu"

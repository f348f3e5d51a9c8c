"""The on-policy adapter: a lean rollout, whose values are computed at its end, and then bursts of updates."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.jax.adapter import Adapter, EngineState, UpdateSchedule
from canter.algos.jax.stock_loop import StandIn, run_stock_loop
from canter.algos.jax.torch_random import TorchRandom
from canter.algos.jax.weight_sync import WeightSync
from canter.algos.numpy_policy import in_env_units
from canter.engine.advantages import generalized_advantages
from canter.engine.algorithm import RolloutBatch
from canter.engine.burst import Table, capacity_for, each_array, narrowed, padded, read_tables, run_burst
from canter.engine.networks import ActorCritic

MAX_ROWS_SHUFFLED_AT_ONCE = 2**22


class OnPolicyAdapter(Adapter, OnPolicyAlgorithm):
    """Its algorithm has an `ActorCritic` as its `policy`."""

    engine: EngineState["RolloutSampler", "OnPolicySchedule"]
    n_epochs: int  # these two only where the algorithm `uses_minibatches`
    batch_size: int | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.engine = EngineState(WeightSync(), RolloutSampler(self), OnPolicySchedule(self))
        super().__init__(*args, **kwargs)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        stock_loop, buffer = super().collect_rollouts, rollout_buffer
        if not self._can_act():
            return stock_loop(env, callback, buffer, n_rollout_steps)
        if self.engine.has_callbacks:
            return run_stock_loop(stock_loop, _NumpyPolicy(self, "policy"), env, callback, buffer, n_rollout_steps)
        buffer.reset()
        callback.on_rollout_start()
        act, weights, random = self.engine.algorithm.act, self.engine.weights, TorchRandom(n_rollout_steps)
        space, is_squashed = self.action_space, _network(self).is_squashed
        box, truncations = space if isinstance(space, spaces.Box) else None, []
        for step in range(n_rollout_steps):
            if self.use_sde:
                self._renew_sde_matrices(random, step)
            actions = act(weights.acting_params, weights.acting_stats, self._last_obs, random)
            for_env = actions
            if box is not None:
                for_env = actions if len(box.shape) == 1 else actions.reshape(-1, *box.shape)
                for_env = in_env_units(box, for_env) if is_squashed else for_env.clip(box.low, box.high)
            new_obs, rewards, dones, infos = env.step(for_env)
            self.num_timesteps += env.num_envs
            if not callback.on_step():
                return False
            self._update_info_buffer(infos, dones)
            for index in dones.nonzero()[0].tolist():
                if infos[index].get("TimeLimit.truncated") and infos[index].get("terminal_observation") is not None:
                    # A copy, since the env may go on to change its array.
                    truncations.append((step, index, each_array(np.array, infos[index]["terminal_observation"])))
            _store(buffer.observations, step, self._last_obs)
            _store(buffer.actions, step, actions)
            buffer.rewards[step], buffer.episode_starts[step] = rewards, self._last_episode_starts
            buffer.pos += 1
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        self._complete(buffer, truncations)
        callback.on_rollout_end()
        return True

    def train(self) -> None:
        if self._can_learn():
            self.engine.schedule.train()
        else:
            super().train()

    def _obstacle(self) -> str | None:
        if type(self.rollout_buffer) not in (RolloutBuffer, DictRolloutBuffer):
            return f"a {type(self.rollout_buffer).__name__}"
        return super()._obstacle() if self.rollout_buffer.full else "a rollout buffer that is not full"

    def _complete(self, buffer: RolloutBuffer, truncations: list[tuple[int, int, Any]]) -> None:
        """Fill in the buffer's log probabilities, values, advantages and returns."""
        network, arrays = _network(self), (self.engine.weights.acting_params, self.engine.weights.acting_stats)
        by_step, size = self.engine.sampler.by_step, buffer.rewards.size
        observations, actions = each_array(by_step, buffer.observations), by_step(buffer.actions).astype(np.float32)
        buffer.log_probs = network.distribution(*arrays, observations).log_prob(actions).reshape(-1, self.n_envs)

        def join(rows: np.ndarray, *more: np.ndarray) -> np.ndarray:
            return np.concatenate([rows, *(each.reshape(-1, *rows.shape[1:]) for each in more)])

        everything = each_array(join, observations, self._last_obs, *(last for *_, last in truncations))
        values = network.value(*arrays, everything)
        values, last_values = values[: size + self.n_envs].reshape(-1, self.n_envs), values[size + self.n_envs :]
        # A time limit ends an episode, but not what it would have earned.
        for (step, index, _), value in zip(truncations, last_values, strict=True):
            buffer.rewards[step, index] += self.gamma * value

        dones = np.vstack([buffer.episode_starts[1:], self._last_episode_starts]).astype(bool)  # type: ignore[list-item]
        buffer.advantages = generalized_advantages(buffer.rewards, values, dones, buffer.gamma, buffer.gae_lambda)
        buffer.values, buffer.returns, buffer.full = values[:-1], buffer.advantages + values[:-1], True


class RolloutSampler:
    """Cuts the rollout buffer into the batches of bursts."""

    def __init__(self, model: OnPolicyAdapter) -> None:
        self._model = model

    def by_step(self, column: np.ndarray) -> np.ndarray:
        """Return one of the buffer's arrays as rows, with the envs of each step in consecutive rows."""
        buffer = self._model.rollout_buffer
        if buffer.generator_ready:  # its `get` has put each env's steps together
            column = column.reshape(buffer.n_envs, buffer.buffer_size, *column.shape[1:]).swapaxes(0, 1)
        return column.reshape(-1, *column.shape[2:])

    def bursts(self) -> Iterator[tuple[RolloutBatch, int]]:
        """Yield each burst's batches, padded to its capacity, and their count."""
        model, buffer = self._model, self._model.rollout_buffer
        if model.engine.has_callbacks:  # they find the buffer as SB3's update leaves it
            state = np.random.get_state()
            next(buffer.get(1))
            np.random.set_state(state)
        numbers = buffer.log_probs, buffer.values, buffer.advantages, buffer.returns
        columns = self.by_step(buffer.actions), *(self.by_step(np.asarray(column)).ravel() for column in numbers)
        observations = each_array(lambda column: narrowed(self.by_step(column)), buffer.observations)
        rollout = RolloutBatch(observations, *(column.astype(np.float32, copy=False) for column in columns))
        if not model.engine.algorithm.uses_minibatches:
            yield jax.tree.map(lambda column: column[None], rollout), 1
            return
        for minibatches in self._shuffled_minibatches():
            capacity = capacity_for(len(minibatches), self.batch_size)
            for rows in np.split(minibatches, range(capacity, len(minibatches), capacity)):
                batches = jax.tree.map(lambda column, rows=rows: column.take(rows, axis=0), rollout)
                yield padded(batches, len(rows), capacity), len(rows)

    @property
    def size(self) -> int:
        return self._model.rollout_buffer.rewards.size

    @property
    def batch_size(self) -> int:
        return min(self._model.batch_size or self.size, self.size)

    def _shuffled_minibatches(self) -> Iterator[np.ndarray]:
        """Yield arrays of row numbers, with a minibatch of one size in each line."""
        size, batch_size, n_epochs = self.size, self.batch_size, self._model.n_epochs
        by_env = np.arange(size).reshape(-1, self._model.n_envs).T.ravel()  # the order that SB3 shuffles
        at_once, rest = max(MAX_ROWS_SHUFFLED_AT_ONCE // size, 1), size % batch_size
        for first in range(0, n_epochs, at_once):
            epochs = np.stack([np.random.permutation(by_env) for _ in range(min(at_once, n_epochs - first))])
            if not rest:
                yield epochs.reshape(-1, batch_size)
                continue
            for epoch in epochs:  # each ends with a short minibatch, which is a program of its own
                yield from (epoch[:-rest].reshape(-1, batch_size), epoch[None, -rest:])


class OnPolicySchedule(UpdateSchedule):
    _model: OnPolicyAdapter

    def train(self) -> None:
        """Run all updates on the rollout, or those up to one that `stops`, and log them as SB3 does."""
        model, engine, weights = self._model, self._model.engine, self._model.engine.weights
        tables: list[tuple[Table, int]] = []
        with weights.updating():
            hyperparams = self._next_hyperparams()
            for batches, count in engine.sampler.bursts():
                if tables:
                    self._wait_between_bursts()
                    if np.any(read_tables(tables[-1:]).get("stops", False)):
                        break
                weights.states, table = run_burst(engine.algorithm, weights.states, hyperparams, batches, count)
                tables.append((table, count))
        weights.act_on_latest()

        metrics, epochs = read_tables(tables), 1
        if (stops := metrics.pop("stops", None)) is not None and stops.any():
            metrics = {name: values[: stops.argmax() + 1] for name, values in metrics.items()}
        if engine.algorithm.uses_minibatches:
            done = len(next(iter(metrics.values())))
            per_epoch = math.ceil(engine.sampler.size / engine.sampler.batch_size)
            metrics["epoch"], epochs = np.arange(done) // per_epoch, math.ceil(done / per_epoch)
        model._n_updates += epochs
        self._log(metrics, hyperparams)
        explained = explained_variance(np.ravel(model.rollout_buffer.values), np.ravel(model.rollout_buffer.returns))
        model.logger.record("train/explained_variance", explained)
        if "log_std" in weights.acting_params:
            model.logger.record("train/std", float(np.exp(weights.acting_params["log_std"]).mean()))
        model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")


class _NumpyPolicy(StandIn):
    """Answers what SB3's loop asks of a policy, one step at a time."""

    def __call__(self, observation: Any) -> Any:
        model, engine = self._model, self._model.engine
        if not model._can_act():
            return model.policy(observation)
        network, inputs = _network(model), self._inputs(observation)
        distribution = network.distribution(*inputs)
        actions = distribution.sample(engine.random)
        log_probs = distribution.log_prob(actions.reshape(len(actions), -1))
        results = actions.reshape(-1, *self.action_space.shape), network.value(*inputs)[:, None], log_probs
        return tuple(map(torch.from_numpy, results))

    def predict_values(self, observation: Any) -> Any:
        if not self._model._can_act():
            return self._model.policy.predict_values(observation)
        return torch.from_numpy(_network(self._model).value(*self._inputs(observation))[:, None])

    def _inputs(self, observation: Any) -> tuple[Any, Any, Any]:
        weights = self._model.engine.weights
        return weights.acting_params, weights.acting_stats, each_array(torch.Tensor.numpy, observation)


def _network(model: Adapter) -> ActorCritic:
    return model.engine.algorithm.policy  # type: ignore[attr-defined]


def _store(column: Any, step: int, value: Any) -> None:
    if isinstance(column, dict):
        for key, part in column.items():
            _store(part, step, value[key])
    else:
        column[step] = value if value.ndim > 1 else value[:, None]

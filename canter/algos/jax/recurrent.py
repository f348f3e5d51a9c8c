"""The on-policy adapter for RecurrentPPO: it carries the LSTMs' memory along, and learns from sequences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.buffers import RolloutBuffer

from canter.algos.buffers.maskable_recurrent import MaskableRecurrentDictRolloutBuffer, MaskableRecurrentRolloutBuffer
from canter.algos.jax.masks import as_flags
from canter.algos.jax.on_policy import NumpyPolicy, OnPolicyAdapter
from canter.algos.jax.on_policy_updates import RolloutSampler
from canter.algos.jax.torch_random import TorchRandom
from canter.engine.algorithm import RolloutBatch
from canter.engine.burst import each_array
from canter.engine.distributions import Distribution
from canter.engine.recurrent_networks import Memory, RecurrentActorCritic
from canter.engine.recurrent_ppo import SequenceBatch
from canter.engine.sequences import count_lanes, pack


class SequenceSampler(RolloutSampler):
    """RecurrentPPO's minibatches. An epoch takes the envs' steps in order, from a random place, and wraps around.

    A sequence starts with a minibatch, an env or an episode. It starts from the memory that the rollout had there.
    """

    def _shuffle(self, rows: np.ndarray) -> np.ndarray:
        return np.roll(rows, -np.random.randint(len(rows)))

    def _batches(self, rollout: RolloutBatch, rows: np.ndarray) -> Any:
        buffer = self._model.rollout_buffer
        new_episode = self.by_step(buffer.episode_starts).ravel()[rows] != 0
        starts = new_episode | (rows < buffer.n_envs)
        starts[:, 0] = True
        order, packing = pack(starts, count_lanes(starts, buffer.buffer_size))

        remembers = starts & ~new_episode
        index = (remembers.cumsum(axis=1) * remembers).astype(np.int32)
        # A place for the zeros, and one for each env that a minibatch can reach into.
        sources = np.zeros((len(rows), 2 - (1 - rows.shape[1]) // buffer.buffer_size), int)
        sources[remembers.nonzero()[0], index[remembers]] = rows[remembers]
        actor, critic = (tuple(self._memories(part, sources) for part in pair) for pair in _stored_memories(buffer))
        batches = super()._batches(rollout, np.take_along_axis(rows, order, axis=1))
        return SequenceBatch(*batches, packing, (actor, critic), np.take_along_axis(index, order, axis=1))  # type: ignore[call-arg]

    def _memories(self, stored: np.ndarray, rows: np.ndarray) -> np.ndarray:
        buffer = self._model.rollout_buffer
        step, env = np.divmod(rows, buffer.n_envs)
        memories = stored[env * buffer.buffer_size + step] if buffer.generator_ready else stored[step, :, env]
        memories[:, 0] = 0
        return np.asarray(memories)


class RecurrentNumpyPolicy(NumpyPolicy):
    """Answers what RecurrentPPO's loop asks of a policy, one step at a time."""

    def __call__(self, observation: Any, states: RNNStates, starts: torch.Tensor, **masks: Any) -> Any:  # type: ignore[override]
        model = self._model
        if not model._can_act():
            return model.policy(observation, states, starts, **masks)
        network, (params, stats, arrays) = _network(model), self._inputs(observation)
        for_actor, for_critic, memories = network.step(params, stats, arrays, _in_numpy(states), starts.numpy())
        distribution = network.distribution(params, stats, for_actor, as_flags(masks.get("action_masks"), model.n_envs))
        actions = distribution.sample(model.engine.random)
        log_probs = distribution.log_prob(actions.reshape(len(actions), -1))
        values = network.value(params, stats, for_critic)[:, None]
        results = actions.reshape(-1, *self.action_space.shape), values, log_probs
        return *map(torch.from_numpy, results), _in_torch(memories)

    def predict_values(self, observation: Any, memory: tuple[torch.Tensor, ...], starts: torch.Tensor) -> Any:  # type: ignore[override]
        if not self._model._can_act():
            return self._model.policy.predict_values(observation, memory, starts)
        values = _network(self._model).value_after(*self._inputs(observation), *_in_numpy([memory]), starts.numpy())  # type: ignore[call-arg]
        return torch.from_numpy(values[:, None])


class RecurrentAdapter(OnPolicyAdapter):
    """Its algorithm has a `RecurrentActorCritic` as its `policy`."""

    sampler_class = SequenceSampler
    stand_in_class = RecurrentNumpyPolicy
    buffer_classes = (
        *(RecurrentRolloutBuffer, RecurrentDictRolloutBuffer),
        *(MaskableRecurrentRolloutBuffer, MaskableRecurrentDictRolloutBuffer),
    )
    _last_lstm_states: RNNStates

    def _actor(self, random: TorchRandom) -> Callable[[Any, np.ndarray | None], np.ndarray]:
        self._recorder = _Recorder(self, random)
        return self._recorder.act

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_recorder"]

    def _unscales_actions(self) -> bool:
        return False  # RecurrentPPO's loop only clips, even with squash_output

    def _evaluate_rollout(self, buffer: RolloutBuffer, truncations: list[Any]) -> tuple[Distribution, np.ndarray]:
        recorder = vars(self).pop("_recorder")
        network, arrays = _network(self), (self.engine.weights.acting_params, self.engine.weights.acting_stats)
        for_actor, for_critic = map(np.concatenate, zip(*recorder.outputs, strict=True))
        self._last_lstm_states = _in_torch(recorder.memories)
        last: Any = self._last_obs, recorder.memories[1], self._last_episode_starts
        values = [network.value(*arrays, for_critic), network.value_after(*arrays, *last)]
        if truncations:  # each episode's last observation follows the memory of its last step
            steps, envs, observations = zip(*truncations, strict=True)
            observations = each_array(lambda *each: np.stack(each), *observations)
            memory = recorder.critic_memory_after(np.array(steps), np.array(envs))
            values.append(network.value_after(*arrays, observations, memory, np.zeros(len(envs))))
        return network.distribution(*arrays, for_actor, self.engine.sampler.masks()), np.concatenate(values)


class _Recorder:
    """Acts during one lean rollout. It stores the memories, and keeps the LSTMs' outputs for the rollout's end."""

    def __init__(self, model: RecurrentAdapter, random: TorchRandom) -> None:
        self._model, self._random, self._network = model, random, _network(model)
        self._arrays = model.engine.weights.acting_params, model.engine.weights.acting_stats
        self._stored = _stored_memories(model.rollout_buffer)
        self.memories = _in_numpy(model._last_lstm_states)
        self.outputs: list[tuple[np.ndarray, np.ndarray]] = []

    def act(self, observations: Any, masks: np.ndarray | None) -> np.ndarray:
        step, starts = len(self.outputs), np.asarray(self._model._last_episode_starts)
        for (hiddens, cells), memory in zip(self._stored, self.memories, strict=True):
            hiddens[step], cells[step] = memory
        for_actor, for_critic, self.memories = self._network.step(*self._arrays, observations, self.memories, starts)
        self.outputs.append((for_actor, for_critic))
        return np.asarray(self._network.distribution(*self._arrays, for_actor, masks).sample(self._random))

    def critic_memory_after(self, steps: np.ndarray, envs: np.ndarray) -> Any:
        is_last = (steps + 1 == len(self.outputs))[:, None]
        return tuple(
            np.where(is_last, latest[:, envs], stored[(steps + 1) % len(stored), :, envs].swapaxes(0, 1))
            for stored, latest in zip(self._stored[1], self.memories[1], strict=True)
        )


def _network(model: Any) -> RecurrentActorCritic:
    network: RecurrentActorCritic = model.engine.algorithm.policy
    return network


def _stored_memories(buffer: Any) -> tuple[Memory, Memory]:
    return (buffer.hidden_states_pi, buffer.cell_states_pi), (buffer.hidden_states_vf, buffer.cell_states_vf)


def _in_numpy(states: Sequence[Sequence[torch.Tensor]]) -> Any:
    return tuple(tuple(part.detach().numpy() for part in memory) for memory in states)


def _in_torch(memories: tuple[Memory, Memory]) -> RNNStates:
    return RNNStates(*(tuple(map(torch.from_numpy, memory)) for memory in memories))

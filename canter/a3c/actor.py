"""An A3C policy's actions, in NumPy. For one row, torch would spend several times as long on dispatching."""

import functools
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs

from canter.algos.alterations import acts_as_stock
from canter.algos.numpy_policy import in_numpy, only_flattens
from canter.engine.features import features, unreadable

Memory = tuple[np.ndarray, np.ndarray]  # the LSTM's output and its cell, each of shape (1, batch, size)


class Actor:
    """It reads the policy's own weights, which must be on the CPU. A subclass of the user's acts by its own methods."""

    def __init__(self, policy: Any) -> None:
        self._policy, embedding, space = policy, policy.features_extractor, policy.observation_space
        is_plain = only_flattens(embedding.inner) and not unreadable(space)
        self.is_stock = acts_as_stock(policy, apart_from=None if is_plain else embedding.inner)
        self._read = functools.partial(features, space) if is_plain else self._read_with_torch
        self._embed = in_numpy([embedding.linear, embedding.activation])
        self._head = in_numpy([policy.mlp_extractor.policy_net, policy.action_net])
        self._lstm = [weight.detach().numpy() for weight in policy.lstm_actor.all_weights[0]]
        self._log_std = policy.log_std.detach().numpy() if isinstance(policy.action_space, spaces.Box) else None
        self.blank_memory: Memory = (np.zeros(policy.lstm_hidden_state_shape, np.float32),) * 2

    def step(self, observation: Any, memory: Memory, deterministic: bool = False) -> tuple[np.ndarray, Memory]:
        """For a batch of one. The action is flat, and not yet clipped."""
        if not self.is_stock:
            return self._step_with_torch(observation, memory, deterministic)
        input_weight, hidden_weight, input_bias, hidden_bias = self._lstm
        x = self._embed(self._read(observation))[0]
        gates = input_weight.dot(x) + hidden_weight.dot(memory[0].ravel()) + input_bias + hidden_bias
        admit, keep, _, emit = (0.5 + 0.5 * np.tanh(0.5 * gates)).reshape(4, -1)  # a sigmoid that cannot overflow
        cell = keep * memory[1] + admit * np.tanh(gates.reshape(4, -1)[2])
        memory = emit * np.tanh(cell), cell
        output = self._head(memory[0][0])
        if self._log_std is None:
            return (output if deterministic else output + np.random.gumbel(size=output.shape)).argmax(1), memory
        noise = 0 if deterministic else np.random.standard_normal(output.shape).astype(np.float32)
        return output + noise * np.exp(self._log_std), memory

    def for_the_env(self, action: np.ndarray) -> np.ndarray:
        space = self._policy.action_space
        return action if self._log_std is None else action.reshape(1, *space.shape).clip(space.low, space.high)

    def predict(
        self, observation: Any, memory: Memory | None, starts: np.ndarray, deterministic: bool
    ) -> tuple[np.ndarray, Memory]:
        """As the policy's own, for a batch of one."""
        if not self.is_stock:
            own: tuple[np.ndarray, Memory] = self._policy.predict(observation, memory, starts, deterministic)
            return own
        action, memory = self.step(observation, self.blank_memory if starts[0] or not memory else memory, deterministic)
        return self.for_the_env(action), memory

    @torch.no_grad()
    def _step_with_torch(self, observation: Any, memory: Memory, deterministic: bool) -> tuple[np.ndarray, Memory]:
        seen, states = self._policy.obs_to_tensor(observation)[0], tuple(map(torch.from_numpy, memory))
        distribution, (output, cell) = self._policy.get_distribution(seen, states, torch.zeros(1))
        return distribution.get_actions(deterministic).numpy(), (output.numpy(), cell.numpy())

    @torch.no_grad()
    def _read_with_torch(self, observation: Any) -> np.ndarray:
        policy = self._policy
        policy.set_training_mode(False)
        seen = preprocess_obs(policy.obs_to_tensor(observation)[0], policy.observation_space, policy.normalize_images)
        return np.asarray(policy.features_extractor.inner(seen).numpy())

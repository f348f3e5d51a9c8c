"""sb3-contrib's recurrent actor and critic. Nothing here imports JAX, so agents act with it too."""

import functools
from dataclasses import dataclass

import numpy as np

from canter.engine.layers import Array, Arrays, Layer, lstm_step
from canter.engine.networks import ActorCritic

Memory = tuple[np.ndarray, np.ndarray]  # the hidden states and the cells, each (layers, envs, units) as in torch


@dataclass(frozen=True)
class Trunk:
    """The way from the observations to the hidden layers: the features, and then an LSTM or a plain layer."""

    features: Layer
    lstm: tuple[tuple[str, ...], ...] = ()  # the names of each layer's weights
    plain: Layer | None = None

    def step(
        self, params: Arrays, stats: Arrays, observation: Array, memory: Memory, starts: np.ndarray
    ) -> tuple[np.ndarray, Memory]:
        """Take one step in NumPy, and return the output and the new memory. `starts` clears a memory first."""
        return self.step_on_features(params, stats, self.features.apply(params, stats, observation), memory, starts)

    def step_on_features(
        self, params: Arrays, stats: Arrays, x: np.ndarray, memory: Memory, starts: np.ndarray
    ) -> tuple[np.ndarray, Memory]:
        if self.plain:
            return self.plain.apply(params, stats, x), memory
        if starts.any():
            kept = (1 - starts.astype(np.float32))[:, None]
            memory = kept * memory[0], kept * memory[1]
        hidden, cell = np.empty_like(memory[0]), np.empty_like(memory[1])
        for layer, names in enumerate(self.lstm):
            x, cell[layer] = lstm_step(np, [params[name] for name in names], x, memory[0][layer], memory[1][layer])
            hidden[layer] = x
        return x, (hidden, cell)


@dataclass(frozen=True, kw_only=True)
class RecurrentActorCritic(ActorCritic):
    """`distribution` and `value` take the outputs of the trunks, and not the observations."""

    actor: Trunk
    critic: Trunk | None  # without one, the critic reads the actor's LSTM, and sends it no gradient

    @functools.cached_property
    def _shares_features(self) -> bool:
        return self.critic is None or self.critic.features == self.actor.features

    def features(self, params: Arrays, stats: Arrays, observation: Array) -> tuple[Array, Array]:
        """Give the actor's features and the critic's. An extractor that they share runs once."""
        own = self.actor.features.apply(params, stats, observation)
        return own, own if self._shares_features else self.critic.features.apply(params, stats, observation)  # type: ignore[union-attr]

    def step(
        self, params: Arrays, stats: Arrays, observation: Array, memories: tuple[Memory, Memory], starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, tuple[Memory, Memory]]:
        """Step both trunks, and return their outputs and their new memories. A critic without one has the actor's."""
        for_actor, for_critic = self.features(params, stats, observation)
        for_actor, memory = self.actor.step_on_features(params, stats, for_actor, memories[0], starts)
        if self.critic is None:
            return for_actor, for_actor, (memory, memory)
        own = memories[1] if self.critic.lstm else memory
        for_critic, own = self.critic.step_on_features(params, stats, for_critic, own, starts)
        return for_actor, for_critic, (memory, own)

    def value_after(
        self, params: Arrays, stats: Arrays, observation: Array, memory: Memory, starts: np.ndarray
    ) -> np.ndarray:
        """Give the values of the observations that follow the critic's `memory`."""
        output, _ = (self.critic or self.actor).step(params, stats, observation, memory, starts)
        return np.asarray(self.value(params, stats, output))

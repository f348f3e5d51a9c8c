"""An A3C policy's actions, in NumPy. For one row, torch would spend several times as long on dispatching."""

import contextlib
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import nn

from canter.a3c.policy import A3CPolicy, Embedding, Memory
from canter.algos.alterations import classes_of, is_from_a_library, is_unaltered
from canter.algos.translate.table import LAYERS
from canter.algos.translate.tracing.samples import Inputs
from canter.algos.translate.tracing.traces import Traces
from canter.algos.translate.translator import NotCoveredError, Translator, views_of
from canter.engine.layers import Array, Arrays, Carry, Layer, as_rows, chain

CARRY = "lstm_actor.weight_ih_l0"


class _InTorch(Layer):
    """A module that the table lacks. With a `policy`, it is that policy's extractor, and takes raw observations."""

    def __init__(self, module: nn.Module, policy: BasePolicy | None = None) -> None:
        self._module, self._policy = module, policy

    @torch.no_grad()
    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        if (policy := self._policy) is None:
            return self._module(torch.from_numpy(x)).numpy()
        policy.set_training_mode(False)
        seen = preprocess_obs(policy.obs_to_tensor(x)[0], policy.observation_space, policy.normalize_images)
        return self._module(seen).numpy()


class _LenientTranslator(Translator):
    def layer_or_trace(self, part: Any, inputs: Inputs | None) -> tuple[Layer, int | None]:
        try:
            return super().layer_or_trace(part, inputs)
        except NotCoveredError:
            return _InTorch(part), None


class Actor:
    """It reads the policy's own weights, which must be on the CPU. A subclass of the user's acts by its own methods."""

    def __init__(self, policy: A3CPolicy) -> None:
        self._policy, self._space, embedding = policy, policy.action_space, policy.features_extractor
        assert isinstance(embedding, Embedding)
        others = set(policy.modules()) - set(embedding.inner.modules())
        self.is_stock = is_unaltered(others) and all(map(is_from_a_library, classes_of([*others, policy.action_dist])))
        self._translate(Traces())
        self._log_std = policy.log_std.detach().numpy()[None] if isinstance(self._space, spaces.Box) else None
        self.blank_memory: Memory = (np.zeros(policy.lstm_hidden_state_shape, np.float32),) * 2

    def _translate(self, traces: Traces | None) -> None:
        policy, self._traces = self._policy, traces
        embedding: Any = policy.features_extractor
        strict, lenient = Translator(policy, LAYERS, traces), _LenientTranslator(policy, LAYERS, traces)
        features: Layer = _InTorch(embedding.inner, policy)
        if is_unaltered(embedding.inner.modules()):
            with contextlib.suppress(NotCoveredError):
                features = strict.features(policy, embedding.inner)
        hidden = embedding.linear, embedding.activation, policy.lstm_actor, policy.mlp_extractor.policy_net
        self._network = chain(features, lenient.chain(*hidden, policy.action_net))
        self._params = as_rows(views_of(strict.params | lenient.params))

    def step(self, observation: Any, memory: Memory, deterministic: bool = False) -> tuple[np.ndarray, Memory]:
        """Act on a batch of one. The action is flat, and not yet clipped."""
        if self._traces and self._traces.change():
            self._translate(None)
        if not self.is_stock:
            return self._step_with_torch(observation, memory, deterministic)
        carry = {CARRY: (memory[0][0], memory[1][0])}
        output = self._network.apply(self._params, {}, observation, carry)
        memory = carry[CARRY][0][None], carry[CARRY][1][None]
        if self._log_std is None:
            return (output if deterministic else output + np.random.gumbel(size=output.shape)).argmax(1), memory
        noise = 0 if deterministic else np.random.standard_normal(output.shape).astype(np.float32)
        return output + noise * np.exp(self._log_std), memory

    def for_the_env(self, action: np.ndarray) -> np.ndarray:
        space = self._space
        return action.reshape(1, *space.shape).clip(space.low, space.high) if isinstance(space, spaces.Box) else action

    def predict(
        self, observation: Any, memory: Memory | None, starts: np.ndarray, deterministic: bool
    ) -> tuple[np.ndarray, Memory]:
        """Do as the policy's own `predict` does, for a batch of one."""
        if not self.is_stock:
            return self._policy.predict(observation, memory, starts, deterministic)  # type: ignore[return-value]
        action, memory = self.step(observation, self.blank_memory if starts[0] or not memory else memory, deterministic)
        return self.for_the_env(action), memory

    @torch.no_grad()
    def _step_with_torch(self, observation: Any, memory: Memory, deterministic: bool) -> tuple[np.ndarray, Memory]:
        seen, states = self._policy.obs_to_tensor(observation)[0], tuple(map(torch.from_numpy, memory))
        distribution, (output, cell) = self._policy.get_distribution(seen, states, torch.zeros(1))  # type: ignore[arg-type]
        return distribution.get_actions(deterministic).numpy(), (output.numpy(), cell.numpy())

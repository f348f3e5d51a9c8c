"""An agent as one torch module, from raw observations to env actions, in a form that ONNX can hold."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.vec_env import (
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)
from torch import Tensor

from canter.agent.agent import policy_of
from canter.agent.onnx_encoding import EncoderGraph
from canter.algos.heads import OwnDistribution
from canter.algos.joint import JointPolicy
from canter.algos.registry import find_algo
from canter.algos.selector import SelectorActions
from canter.errors import CanterError
from canter.nesting import flat_observations, leaves_of
from canter.pipeline.preprocessor import Preprocessor
from canter.pipeline.statistics import restore_statistics
from canter.pipeline.vector import LAYERS_THAT_ONLY_WATCH, innermost_first
from canter.runs.checkpoint import Checkpoint

MASKS = "action_masks"
OBSERVATION = "observation"
# An observation by the name of its input: OBSERVATION, or the keys of a Dict.
Parts = dict[str, Tensor]


def parts_of(value: Any) -> dict[str, Any]:
    """Of an observation, a space, or anything else that SB3 keeps per key of a Dict."""
    return dict(value.items()) if isinstance(value, dict | spaces.Dict) else {OBSERVATION: value}


def input_dtype(space: spaces.Space[Any]) -> Any:
    return np.float32 if np.issubdtype(space.dtype, np.floating) else space.dtype


class AgentGraph(torch.nn.Module):
    """Inputs: the observation, any masks, then the state. Outputs: each leaf of the action, then the next state.

    The state is all zeros at the start of an episode.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        if checkpoint.spec.chooses_skills:
            raise CanterError("an agent that chooses skills cannot be exported, since their maps are Python functions.")
        self._algo = find_algo(checkpoint.spec.algo)
        policy: Any = policy_of(checkpoint)
        policy.set_training_mode(False)
        self.policy: Any = policy
        layers = Preprocessor(checkpoint.spec, checkpoint.spaces).layers
        restore_statistics(layers, checkpoint.statistics, frozen=True)

        # Each with a batch of one.
        self.encoder = EncoderGraph(checkpoint.spec, checkpoint.spaces.action) if checkpoint.spec.encoder else None
        self.input_space = (
            self.encoder.input_space if self.encoder else flat_observations(checkpoint.spaces.observation)
        )
        self.action_leaves = leaves_of(checkpoint.spaces.action)
        raw = parts_of(self.input_space)
        self.observations = {name: np.zeros((1, *space.shape), input_dtype(space)) for name, space in raw.items()}
        self.masks = {MASKS: np.ones((1, policy.action_net.out_features), bool)} if self._algo.masked else {}
        self.state: dict[str, np.ndarray] = {}
        self._steps = [
            self._step_for(layer) for layer in innermost_first(layers) if not isinstance(layer, LAYERS_THAT_ONLY_WATCH)
        ]
        if self._algo.recurrent:
            shape = (1, policy.lstm_actor.num_layers, policy.lstm_actor.hidden_size)
            self.state |= {"lstm_hidden": np.zeros(shape, np.float32), "lstm_cell": np.zeros(shape, np.float32)}
        self.state |= self.encoder.state if self.encoder else {}

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        return self.observations | self.masks | self.state

    @property
    def output_names(self) -> list[str]:
        actions = ["/".join(["action", *map(str, leaf.path)]) for leaf in self.action_leaves]
        return [*actions, *(f"next_{name}" for name in self.state)]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self.inputs, inputs, strict=True))
        parts, state = ({name: named[name] for name in names} for names in (self.observations, self.state))
        if self.encoder:
            is_dict = isinstance(self.input_space, spaces.Dict)
            encoded = self.encoder.observe(parts if is_dict else {None: parts[OBSERVATION]}, state)
            parts = parts_of(encoded.get(None, encoded))
        for step in self._steps:
            parts = step(parts, state)
        observation = parts if isinstance(self.policy.observation_space, spaces.Dict) else parts[OBSERVATION]
        action = self._in_env_units(self._choose(observation, named.get(MASKS), state))
        if self.encoder:
            self.encoder.remember(action, state)
        if isinstance(space := self.policy.action_space, SelectorActions):
            return *self._by_leaf(_selected(action, space)), *state.values()
        return *(self._by_leaf(action) if isinstance(self.policy, JointPolicy) else [action]), *state.values()

    def _by_leaf(self, action: Tensor) -> list[Tensor]:
        pieces = action.split([leaf.size for leaf in self.action_leaves], 1)
        return [
            (piece.long() if leaf.is_whole else piece).reshape(-1, *leaf.space.shape)
            for leaf, piece in zip(self.action_leaves, pieces, strict=True)
        ]

    def _step_for(self, layer: VecEnvWrapper) -> Callable[[Parts, Parts], Parts]:
        if isinstance(layer, VecNormalize):
            return lambda parts, _: (
                parts | {name: _normalize(parts[name], layer, name) for name in _normalized_parts(layer)}
            )
        if isinstance(layer, VecTransposeImage):
            images = getattr(layer, "image_space_keys", [OBSERVATION])
            return lambda parts, _: parts | {name: parts[name].permute(0, 3, 1, 2) for name in images}
        if isinstance(layer, VecFrameStack):
            return self._stacking_step(layer)
        raise CanterError(f"the vec_env_wrapper {type(layer).__name__} cannot be put into an ONNX graph.")

    def _stacking_step(self, layer: VecFrameStack) -> Callable[[Parts, Parts], Parts]:
        stacks = parts_of(getattr(layer.stacked_obs, "sub_stacked_observations", layer.stacked_obs))
        prefix = "stack" if not self.state else f"stack{len(self.state)}"
        names = {name: prefix if name == OBSERVATION and len(stacks) == 1 else f"{prefix}_{name}" for name in stacks}
        for name, stack in stacks.items():
            self.state[names[name]] = np.zeros(stack.stacked_obs.shape, input_dtype(stack.observation_space))

        def step(parts: Parts, state: Parts) -> Parts:
            for name, stack in stacks.items():
                old, axis, frame = state[names[name]], stack.stack_dimension, parts[name]
                kept = old.narrow(axis, frame.shape[axis], old.shape[axis] - frame.shape[axis])
                state[names[name]] = torch.cat([kept, frame.to(old.dtype)], axis)
            return {name: state[names[name]] for name in stacks}

        return step

    def _choose(self, observation: Any, masks: Tensor | None, state: Parts) -> Tensor:
        """The deterministic action. torch's distributions branch on data, so their modes are written out."""
        policy = self.policy
        if hasattr(policy, "mlp_extractor"):
            features = policy.pi_features_extractor(
                preprocess_obs(observation, policy.observation_space, policy.normalize_images)
            )
            features = _lstm_step(policy.lstm_actor, features, state) if self._algo.recurrent else features
            return self._mode(policy.action_net(policy.mlp_extractor.forward_actor(features)), masks)
        if hasattr(getattr(policy, "actor", None), "get_action_dist_params"):
            return torch.tanh(policy.actor.get_action_dist_params(observation)[0])
        action: Tensor = policy._predict(observation, deterministic=True)
        return action

    def _mode(self, output: Tensor, masks: Tensor | None) -> Tensor:
        space, distribution = self.policy.action_space, self.policy.action_dist
        if isinstance(distribution, OwnDistribution):
            return distribution.mode_of(output)
        if isinstance(space, spaces.Box):
            is_squashed = isinstance(distribution, StateDependentNoiseDistribution) and distribution.bijector
            return torch.tanh(output) if is_squashed else output
        if isinstance(space, spaces.MultiBinary) and masks is None:
            return (output > 0).float()
        logits = output if masks is None else torch.where(masks, output, -1e8)
        if isinstance(space, spaces.Discrete):
            return logits.argmax(1)
        sizes = space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else [2] * int(space.n)
        return torch.stack([choice.argmax(1) for choice in logits.split(sizes, 1)], 1)

    def _in_env_units(self, action: Tensor) -> Tensor:
        space = self.policy.action_space
        if not isinstance(space, spaces.Box):
            return action
        action, low, high = (
            action.reshape(-1, *space.shape),
            torch.tensor(space.low).float(),
            torch.tensor(space.high).float(),
        )
        return (
            low + 0.5 * (action + 1) * (high - low) if self.policy.squash_output else action.maximum(low).minimum(high)
        )


def _selected(action: Tensor, space: SelectorActions) -> Tensor:
    """The leaves side by side, in the env's units."""
    selector, *pieces = action.split([space.choices, *(leaf.size for leaf in space.parameters)], 1)
    columns = {space.choice.path: (selector.argmax(1, keepdim=True) + int(space.choice.space.start)).float()}
    for leaf, piece in zip(space.parameters, pieces, strict=True):
        low, high = (torch.tensor(bound.ravel()).float() for bound in leaf.bounds)
        columns[leaf.path] = low + (piece + 1) / 2 * (high - low)
    return torch.cat([columns[leaf.path] for leaf in leaves_of(space.nested)], 1)


def _normalized_parts(layer: VecNormalize) -> dict[str, Any]:
    return parts_of(layer.obs_rms) if layer.norm_obs else {}


def _normalize(part: Tensor, layer: VecNormalize, name: str) -> Tensor:
    running = _normalized_parts(layer)[name]
    # SB3 subtracts in float64, which many runtimes lack. Two float32 halves of the mean lose as little.
    coarse = np.asarray(running.mean, np.float32)
    fine, scale = (
        torch.tensor(np.asarray(value, np.float32))
        for value in (running.mean - coarse, np.sqrt(running.var + layer.epsilon))
    )
    return ((part.float() - torch.tensor(coarse) - fine) / scale).clamp(-layer.clip_obs, layer.clip_obs)


def _lstm_step(lstm: torch.nn.LSTM, x: Tensor, state: Parts) -> Tensor:
    """One step in plain operations, with the batch first in the state too."""
    hiddens, cells = [], []
    for layer, weights in enumerate(lstm.all_weights):
        input_weight, hidden_weight, *biases = weights
        gates = x @ input_weight.T + state["lstm_hidden"][:, layer] @ hidden_weight.T + sum(biases)
        admit, keep, candidate, emit = gates.chunk(4, 1)
        cells.append(keep.sigmoid() * state["lstm_cell"][:, layer] + admit.sigmoid() * candidate.tanh())
        x = emit.sigmoid() * cells[-1].tanh()
        hiddens.append(x)
    state["lstm_hidden"], state["lstm_cell"] = torch.stack(hiddens, 1), torch.stack(cells, 1)
    return x

"""Checks an ONNX file against the actions that the torch policy sends to the bare env through the real wrappers."""

import copy
import itertools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch
from gymnasium import spaces

from canter.agent.agent import Agent, policy_of, spaces_of
from canter.agent.export.graph import AgentGraph
from canter.agent.export.stand_in import Wrapped
from canter.agent.export.step import MASKS, NOISE
from canter.agent.export.tensors import graph_dtype
from canter.common.errors import CanterError
from canter.common.spaces import Leaf, is_nested, leaves_of, nest
from canter.runs.checkpoint import Checkpoint

# A file that is wrong in 1 decision of 200 passes less than once in 20,000 times.
DECISIONS, PER_EPISODE = 2000, 50
PERTURBATIONS = 16
WIDEST = 1e6  # an env may write "unbounded" as the largest number of its type
Inputs = dict[str, np.ndarray]


class Checked(NamedTuple):
    actions: int
    largest_difference: float  # relative, for actions beyond 1
    ties: int  # actions that differed, but no more than rounding the agent's own weights can make them


def check(content: bytes, graph: AgentGraph, wrapped: Wrapped, checkpoint: Checkpoint) -> Checked:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # its idle threads would spin while torch works
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    reference = _Reference(graph, wrapped, checkpoint)
    tolerance = wrapped.plan.tolerance
    differences, ties, seeds = [0.0], 0, itertools.count()
    decisions_left = DECISIONS
    while decisions_left > 0:
        seed, state = next(seeds), graph.layout.state
        steps, decisions = reference.play(seed)
        decisions_left -= decisions
        for index, (inputs, expected) in enumerate(steps):
            outputs = session.run(None, inputs | state)
            state = dict(zip(state, outputs[len(graph.actions) :], strict=True))
            difference = _difference(np.concatenate(outputs[: len(graph.actions)], axis=None), expected)
            if difference <= tolerance:
                differences.append(difference)
                continue
            perturbed = reference.perturbed_actions(seed, index, tolerance / 10)
            if not any(difference <= _difference(action, expected) for action in perturbed):
                raise CanterError(f"the exported actions differ from the agent's by {difference:.2g}")
            ties += 1
            if state:
                break  # the file's state and the agent's differ from here on
    return Checked(len(differences) - 1, max(differences), ties)


def _difference(action: np.ndarray, expected: np.ndarray) -> float:
    return float(np.max(np.abs(action - expected) / np.maximum(np.abs(expected), 1)))


class _Reference:
    """Plays the agent in the wrapped stand-in env, on random observations, and records the actions."""

    def __init__(self, graph: AgentGraph, wrapped: Wrapped, checkpoint: Checkpoint) -> None:
        self._graph, self._wrapped, self._policy = graph, wrapped, policy_of(checkpoint)
        # The agent gets only the policy's `predict`, so that it cannot act in NumPy instead.
        predictor: Any = SimpleNamespace(predict=self._policy.predict)
        self._agent = Agent(checkpoint.spec, spaces_of(checkpoint), predictor, checkpoint.statistics, 0.0)
        self._samplers = {name: _Sampler(leaf, checkpoint) for name, leaf in graph.observations.items()}

    def perturbed_actions(self, seed: int, index: int, size: float) -> Iterator[np.ndarray]:
        """Yield the action of step `index` with noise of `size` on the weights. Near a tie, some will differ."""
        weights, generator = copy.deepcopy(self._policy.state_dict()), torch.Generator().manual_seed(seed)
        for _ in range(PERTURBATIONS):
            for weight in self._policy.parameters():
                weight.data += size * torch.randn(weight.shape, generator=generator)
            steps, _ = self.play(seed, index + 1)
            self._policy.load_state_dict(weights)
            yield steps[index][1]

    def play(self, seed: int, enough_steps: float = np.inf) -> tuple[list[tuple[Inputs, np.ndarray]], int]:
        """Return the file's inputs and the flat action for each step of the bare env, and the number of decisions."""
        graph, env, stand_in = self._graph, self._wrapped.env, self._wrapped.stand_in
        rng = np.random.default_rng(seed)
        steps: list[tuple[Inputs, np.ndarray]] = []
        inputs: Inputs = {}

        def respond(action: Any) -> Any:
            if action is not None:
                flat = np.concatenate([np.ravel(leaf.of(action)) for leaf in graph.actions.values()], dtype=float)
                steps.append((dict(inputs), flat))
            inputs.update({name: sampler.draw(rng)[None] for name, sampler in self._samplers.items()})
            for name, example in graph.layout.given.items():
                draws = rng.standard_normal(example.shape, np.float32)
                inputs[name] = draws > -0.5 if name == MASKS else draws
            seen = {leaf.path: inputs[name].astype(leaf.space.dtype)[0] for name, leaf in graph.observations.items()}
            space = stand_in.spaces.observation
            return nest(space, (seen.get(leaf.path) for leaf in leaves_of(space)))

        # An ActionNoiseWrapper draws from the env's generator. It gets the draws that the file is given.
        noise: Any = SimpleNamespace(normal=lambda mean, deviation: mean + np.multiply(deviation, inputs[NOISE][0]))
        stand_in.respond, stand_in.np_random = respond, noise
        self._agent.reset()
        observation, decisions, ended = env.reset()[0], 0, False
        while decisions < PER_EPISODE and len(steps) < enough_steps and not ended:
            action = self._agent.act(observation, action_masks=inputs.get(MASKS))
            observation, _, terminated, truncated, _ = env.step(action)
            decisions, ended = decisions + 1, terminated or truncated
        return steps, decisions


class _Sampler:
    """Draws random values for one leaf of the bare env's observation space."""

    def __init__(self, leaf: Leaf, checkpoint: Checkpoint) -> None:
        self._leaf, self._bounds = leaf, leaf.bounds
        low, high = self._bounds
        is_bounded = (low > -WIDEST) & (high < WIDEST)
        low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
        # Means and deviations. Far from the statistics, clipping would hide every mistake.
        self._normals = [((low + high) / 2, (high - low) / 2), *_statistics(leaf, checkpoint)]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        space, (low, high) = self._leaf.space, self._bounds
        if not isinstance(space, spaces.Box):
            return np.asarray(rng.integers(low, high, space.shape, endpoint=True), space.dtype)
        mean, deviation = self._normals[rng.integers(len(self._normals))]
        # All entries share an offset, or every image would average to the same gray.
        scores = 0.5 * rng.normal() + rng.choice([0.1, 0.5, 1, 3]) * rng.standard_normal(space.shape, np.float32)
        value = np.clip(mean + deviation * scores, low, high)
        value = np.asarray(np.round(value) if self._leaf.is_integer_valued else value, space.dtype)
        return value.astype(graph_dtype(space.dtype))


def _statistics(leaf: Leaf, checkpoint: Checkpoint) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return VecNormalize's mean and deviation for the leaf, if any. Wrappers append, and the newest frame is last."""
    space = spaces_of(checkpoint).observation
    key = f"observation/{leaf.name}" if is_nested(space) else "observation"
    frames = [each.space.shape for each in leaves_of(space) if each.path == leaf.path]
    if f"{key}/mean" not in checkpoint.statistics or not (frames and frames[0] and leaf.space.shape):
        return []
    mean, variance = (
        checkpoint.statistics[f"{key}/{field}"][..., -frames[0][-1] :][..., : leaf.space.shape[-1]]
        for field in ("mean", "var")
    )
    return [(mean, np.sqrt(variance))] if mean.shape == leaf.space.shape else []

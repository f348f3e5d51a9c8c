"""Writes an agent as an ONNX file, and proves that the file acts as the agent does."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
from gymnasium import spaces

from canter.agent.agent import agent_of
from canter.agent.onnx_graph import MASKS, OBSERVATION, AgentGraph, parts_of
from canter.errors import CanterError
from canter.runs.checkpoint import Checkpoint
from canter.runs.files import write_bytes

FORMAT_VERSION = 1
TOLERANCE = 1e-5
CHECKED_EPISODES, CHECKED_STEPS = 5, 20


class Exported(NamedTuple):
    inputs: dict[str, np.ndarray]  # an example of each, with a batch of one
    outputs: list[str]
    largest_difference: float


def export(checkpoint: Checkpoint, path: Path) -> Exported:
    graph = AgentGraph(checkpoint)
    model = _to_onnx(graph)
    wrappers = [call.model_dump() for call in checkpoint.spec.env_wrapper]
    about = {
        "format_version": FORMAT_VERSION,
        "algo": checkpoint.spec.algo,
        "env": checkpoint.spec.env_id,
        "env_wrapper": wrappers,
    }
    onnx.helper.set_model_props(model, {"canter": json.dumps(about)})
    content = model.SerializeToString()
    difference = _compare(content, graph, checkpoint)
    if not difference <= TOLERANCE:
        raise CanterError(
            f"the exported actions differ from the agent's by {difference:.2g}, so {path} was not written."
        )
    write_bytes(path, content)
    return Exported(graph.inputs, graph.output_names, difference)


def _to_onnx(graph: AgentGraph) -> onnx.ModelProto:
    # With a batch of one, the exporter would take its size to be fixed.
    examples = tuple(torch.tensor(example.repeat(2, axis=0)) for example in graph.inputs.values())
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            graph.eval(),
            examples,
            input_names=list(graph.inputs),
            output_names=graph.output_names,
            dynamic_shapes=(tuple({0: batch} for _ in examples),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _compare(content: bytes, graph: AgentGraph, checkpoint: Checkpoint) -> float:
    """On made-up observations, since exporting should not move a robot. Relative for actions beyond 1."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    agent, rng, largest = agent_of(checkpoint), np.random.default_rng(0), 0.0
    is_dict = isinstance(agent.observation_space, spaces.Dict)
    for _ in range(CHECKED_EPISODES):
        agent.reset()
        state = dict(graph.state)
        for _ in range(CHECKED_STEPS):
            parts = {
                name: _likely_value(checkpoint, name, example, rng) for name, example in graph.observations.items()
            }
            masks = {name: rng.random(example.shape) < 0.7 for name, example in graph.masks.items()}
            expected = agent.act(parts if is_dict else parts[OBSERVATION], action_masks=masks.get(MASKS))
            action, *next_state = session.run(None, {name: part[None] for name, part in parts.items()} | masks | state)
            state = dict(zip(state, next_state, strict=True))
            largest = np.maximum(largest, np.max(np.abs(action[0] - expected) / np.maximum(np.abs(expected), 1)))
    return float(largest)


def _likely_value(checkpoint: Checkpoint, name: str, example: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Near the statistics where there are some: far from them, clipping would hide every mistake."""
    space = parts_of(checkpoint.spaces.observation)[name]
    if example.dtype != np.float32:
        space.seed(int(rng.integers(2**31)))
        return np.asarray(space.sample(), example.dtype)
    key = f"observation/{name}" if isinstance(checkpoint.spaces.observation, spaces.Dict) else "observation"

    def newest_frame(field: str, default: float) -> Any:
        stacked = checkpoint.statistics.get(f"{key}/{field}")
        return default if stacked is None or not space.shape else stacked[..., -space.shape[-1] :]

    value = rng.normal(newest_frame("mean", 0), np.sqrt(newest_frame("var", 1)), space.shape)
    return np.asarray(np.clip(value, space.low, space.high), np.float32)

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
from canter.config.spec import ClassCall
from canter.errors import CanterError
from canter.nesting import is_nested, leaves_of, nest
from canter.pipeline.encoding import around_encoder
from canter.runs.checkpoint import Checkpoint
from canter.runs.files import write_bytes

FORMAT_VERSION = 1
TOLERANCE, TOLERANCE_WITH_ENCODER = 1e-5, 1e-3  # normalising magnifies the rounding of a code's idle entries
CHECKED_EPISODES, CHECKED_STEPS = 5, 20


class Exported(NamedTuple):
    inputs: dict[str, np.ndarray]  # an example of each, with a batch of one
    outputs: list[str]
    largest_difference: float
    wrappers: list[ClassCall]  # that are not in the graph


def export(checkpoint: Checkpoint, path: Path) -> Exported:
    graph = AgentGraph(checkpoint)
    model = _to_onnx(graph)
    wrappers = around_encoder(checkpoint.spec)[0] if graph.encoder else checkpoint.spec.env_wrapper
    about = {
        "format_version": FORMAT_VERSION,
        "algo": checkpoint.spec.algo,
        "env": checkpoint.spec.env_id,
        "env_wrapper": [call.model_dump() for call in wrappers],
    }
    onnx.helper.set_model_props(model, {"canter": json.dumps(about)})
    content = model.SerializeToString()
    difference = _compare(content, graph, checkpoint)
    if not difference <= (TOLERANCE_WITH_ENCODER if graph.encoder else TOLERANCE):
        raise CanterError(
            f"the exported actions differ from the agent's by {difference:.2g}, so {path} was not written."
        )
    write_bytes(path, content)
    return Exported(graph.inputs, graph.output_names, difference, wrappers)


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
    is_dict, observations = isinstance(graph.input_space, spaces.Dict), checkpoint.spaces.observation
    for _ in range(CHECKED_EPISODES):
        agent.reset()
        state, expected = dict(graph.state), None
        for _ in range(CHECKED_STEPS):
            parts = {name: _likely_value(graph, checkpoint, name, rng) for name in graph.observations}
            masks = {name: rng.random(example.shape) < 0.7 for name, example in graph.masks.items()}
            raw = parts if is_dict else parts[OBSERVATION]
            if encoder := graph.encoder:
                encoder.relay.observation = raw
                raw = (encoder.wrapped.reset() if expected is None else encoder.wrapped.step(expected))[0]
            elif graph.input_space is not observations:
                raw = nest(observations, (parts[leaf.name] for leaf in leaves_of(observations)))
            expected = agent.act(raw, action_masks=masks.get(MASKS))
            outputs = session.run(None, {name: part[None] for name, part in parts.items()} | masks | state)
            state = dict(zip(state, outputs[len(graph.action_leaves) :], strict=True))
            for leaf, action in zip(graph.action_leaves, outputs, strict=False):
                wanted = leaf.of(expected)
                largest = np.maximum(largest, np.max(np.abs(action[0] - wanted) / np.maximum(np.abs(wanted), 1)))
    return float(largest)


def _likely_value(graph: AgentGraph, checkpoint: Checkpoint, name: str, rng: np.random.Generator) -> np.ndarray:
    """Near the statistics where there are some: far from them, clipping would hide every mistake."""
    space, example = parts_of(graph.input_space)[name], graph.observations[name]
    if graph.encoder or example.dtype != np.float32:
        space.seed(int(rng.integers(2**31)))
        return np.asarray(space.sample(), example.dtype)
    key = f"observation/{name}" if is_nested(checkpoint.spaces.observation) else "observation"

    def newest_frame(field: str, default: float) -> Any:
        stacked = checkpoint.statistics.get(f"{key}/{field}")
        return default if stacked is None or not space.shape else stacked[..., -space.shape[-1] :]

    value = rng.normal(newest_frame("mean", 0), np.sqrt(newest_frame("var", 1)), space.shape)
    return np.asarray(np.clip(value, space.low, space.high), np.float32)

"""Writes an agent as an ONNX file, once a check has shown that the file acts as the agent does."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch

from canter.agent.export.check import Checked, check
from canter.agent.export.graph import AgentGraph
from canter.agent.export.stages import PASSIVE
from canter.agent.export.stand_in import wrap_stand_in
from canter.agent.hooks import AgentHooks
from canter.common.errors import CanterError
from canter.common.files import write_bytes
from canter.config.features import features_of
from canter.config.settings import ClassCall
from canter.runs.checkpoint import Checkpoint
from canter.vec_env.single import wrapper_chain

FORMAT_VERSION = 2


class Exported(NamedTuple):
    inputs: dict[str, np.ndarray]  # an example of each, with a batch of one
    outputs: list[str]
    inside: list[str]  # the names of the wrappers that are in the graph
    left_out: list[ClassCall]
    checked: Checked


def export(checkpoint: Checkpoint, path: Path, policy_only: bool = False) -> Exported:
    """Write the agent to `path`. With `policy_only`, the graph leaves out the run's wrappers, but keeps an encoder."""
    wrapped = wrap_stand_in(checkpoint, policy_only)
    graph = AgentGraph(checkpoint, wrapped)
    model = _to_onnx(graph)
    inside = [type(wrapper).__name__ for wrapper in wrapper_chain(wrapped.env)[1:] if type(wrapper) not in PASSIVE]
    about = {
        "format_version": FORMAT_VERSION,
        "algo": checkpoint.spec.algo,
        "env": checkpoint.spec.env_id,
        "wrappers_inside": inside,
        "env_wrapper": [call.model_dump() for call in wrapped.left_out],
    }
    for feature in features_of(checkpoint.spec, AgentHooks):
        about |= feature.export_metadata(checkpoint.spec)
    onnx.helper.set_model_props(model, {"canter": json.dumps(about)})
    content = model.SerializeToString()
    try:
        checked = check(content, graph, wrapped, checkpoint)
    except CanterError as error:
        raise CanterError(f"{str(error).rstrip('.')}, so {path} was not written.") from None
    write_bytes(path, content)
    return Exported(graph.inputs, graph.output_names, inside, wrapped.left_out, checked)


def _to_onnx(graph: AgentGraph) -> onnx.ModelProto:
    # With a batch of one, the exporter would take its size to be fixed.
    examples = tuple(torch.tensor(example.repeat(2, axis=0)) for example in graph.inputs.values())
    batch = torch.export.Dim("batch")
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                graph,
                examples,
                input_names=list(graph.inputs),
                output_names=graph.output_names,
                dynamic_shapes=(tuple({0: batch} for _ in examples),),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise CanterError(
            "torch cannot turn the policy into an ONNX graph, as happens where its code uses NumPy or branches on a "
            f"tensor's values: {reason}"
        ) from error
    assert program is not None
    # The exporter names values after their operations, even where an input is called `stack` or `linear` too.
    for value in (value for node in program.model.graph for value in node.outputs):
        if value.name in graph.inputs:
            value.name = f"{value.name}/computed"
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporter, which logs its internals and prints whole graphs when it fails."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)

"""Compares the outputs and gradients that JAX computes from a traced module with torch's, before learning starts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import torch

from canter.algos.translate.errors import Untraceable
from canter.algos.translate.tracing.samples import each_tensor
from canter.algos.translate.tracing.trace import Trace, as_in_training, differs, naming
from canter.engine.layers import Array, Arrays

SIZES = 1, 6
TOLERANCE = 2e-3  # as a share of a parameter's largest gradient


def check_gradients(traces: Iterable[Trace]) -> None:
    """Raise `NotCoveredError` on any difference. Modules with equal graphs, such as a target's, are checked once."""
    for trace in {each.graph: each for each in traces}.values():
        with naming(trace.module), as_in_training(trace.module):
            _check(trace)
            if any(step.operation == "astype" and "int" in step.arguments[1] for step in trace.graph.steps):
                _check_integers(trace)


def _check(trace: Trace) -> None:
    def compute(params: Arrays, batch: Any, direction: Array) -> Any:
        output, backward = jax.vjp(lambda params, x: trace.graph.apply(params, {}, x), params, batch)
        gradients, of_input = backward(direction)
        return output, gradients | ({"its input": of_input} if trace.inputs.is_hidden else {})

    batches = [trace.inputs.sample(size) for size in SIZES]
    directions = [np.random.default_rng(0).standard_normal((size, trace.width), np.float32) for size in SIZES]
    params = {name: each.detach().numpy() for name, each in trace.parameters.items()}
    arrays = [each_tensor(torch.Tensor.numpy, batch) for batch in batches]
    # One program for all sizes, since compiling is what takes the time. A GPU would round products more coarsely.
    with jax.default_matmul_precision("highest"):
        program = jax.jit(lambda params, *cases: [compute(params, *case) for case in cases])
        results = jax.device_get(program(params, *zip(arrays, directions, strict=True)))
    for batch, direction, (output, gradients) in zip(batches, directions, results, strict=True):
        expected_output, expected = _in_torch(trace, batch, direction)
        if differs(output, expected_output):
            raise Untraceable("gives other outputs in JAX than in torch")
        # A gradient that is zero in theory, as for the bias of attention's keys, is all rounding error.
        floor = 1e-5 * max(
            (np.abs(np.nan_to_num(each, posinf=0, neginf=0)).max() for each in expected.values()), default=0
        )
        for name, ours in gradients.items():
            theirs, learns = (
                expected.get(name),
                name not in trace.parameters or trace.parameters[name] in trace.learners,
            )
            if learns != (theirs is not None) or (learns and _differ_where_finite(ours, theirs, floor)):
                raise Untraceable(f"gives {name} another gradient in JAX than in torch")


def _check_integers(trace: Trace) -> None:
    """JAX's have 32 bits, so compare the outputs up to the bounds of the space."""
    batch = replace(trace.inputs, reaches_far=True).sample(SIZES[-1])
    params = {name: each.detach().numpy() for name, each in trace.parameters.items()}
    try:
        expected = trace.function(each_tensor(torch.clone, batch)).detach().numpy()
    except (IndexError, RuntimeError):  # the env's values are fewer than its space's
        return
    with jax.default_matmul_precision("highest"):
        output = jax.jit(trace.graph.apply)(params, {}, each_tensor(torch.Tensor.numpy, batch))
    if differs(np.asarray(output), expected):
        raise Untraceable("gives other outputs in JAX, whose integers have 32 bits, than in torch")


def _differ_where_finite(ours: np.ndarray, theirs: Any, floor: float) -> bool:
    is_finite = np.isfinite(theirs)
    return differs(ours[is_finite], theirs[is_finite], TOLERANCE, floor)


def _in_torch(trace: Trace, batch: Any, direction: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the output, and the gradients that there are. `.grad` stays as it is."""
    tensors = dict(trace.parameters)
    if trace.inputs.is_hidden:
        tensors["its input"] = batch = batch.detach().requires_grad_()
    output = trace.function(each_tensor(torch.clone, batch))
    if not output.requires_grad:
        return output.numpy(), {}
    loss = (output * torch.from_numpy(direction)).sum()
    gradients = zip(tensors, torch.autograd.grad(loss, list(tensors.values()), allow_unused=True), strict=True)
    return output.detach().numpy(), {name: each.numpy() for name, each in gradients if each is not None}

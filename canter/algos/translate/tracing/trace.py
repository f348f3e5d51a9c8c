"""Traces a module at several batch sizes and in both modes, and checks the graph against torch's outputs."""

import contextlib
import math
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

from canter.algos.alterations import alteration_of, has_global_hooks
from canter.algos.translate.errors import NotCoveredError, Untraceable
from canter.algos.translate.tracing.functions import FunctionWatch
from canter.algos.translate.tracing.nodes import DEPENDS_ON_THE_BATCH_SIZE, Node, ancestors, for_any_batch, steps_to
from canter.algos.translate.tracing.purity import is_library
from canter.algos.translate.tracing.python_state import PythonState
from canter.algos.translate.tracing.recorder import Recorder
from canter.algos.translate.tracing.samples import Inputs, each_tensor
from canter.common.random_state import keeping_random_state
from canter.engine.graph import Graph, Rows

SIZES = 5, 7, 67  # primes, so that no reshaping fits them by chance
MAX_ELEMENTS = 10**8  # of all results in one run
TOLERANCE = 2e-4  # as a share of the largest value
MIXES_ROWS = "mixes the rows of a batch"  # the engine's batches are not always SB3's


@dataclass(frozen=True, eq=False)
class Trace:
    graph: Graph
    width: int  # of the output
    module: nn.Module
    function: Callable[[Any], Any]
    inputs: Inputs
    parameters: dict[str, Tensor]  # those that the graph reads, by their names in the module
    learners: set[Tensor]  # those of them that get a gradient
    state: PythonState


class _Run(NamedTuple):
    graph: Graph
    batch: Any  # as arrays
    output: np.ndarray
    shapes: tuple[Any, ...]
    parameters: dict[str, Tensor]
    learners: set[Tensor]


def trace(module: nn.Module, function: Callable[[Any], Any], inputs: Inputs, state: PythonState | None = None) -> Trace:
    """Trace a module, or raise `NotCoveredError`. The module, its state and all random generators stay as they are.

    :param module: The module.
    :param function: Calls the module, or one of its methods, on a batch.
    :param inputs: What it is called with.
    :param state: That of an earlier trace of the module, to add to.
    """
    with naming(module):
        _check_modules(module)
        tracer = _Tracer(module, function, state or PythonState(module, SIZES[-1]))
        with as_in_training(module):
            try:
                return tracer.trace(inputs)
            except NotCoveredError:
                raise
            except Exception:  # the env's values may be fewer than its space's, as with the rows of a table
                return tracer.trace(replace(inputs, is_tame=True))


def trace_half(module: nn.Module, method: str, place: int, inputs: Inputs) -> Trace:
    """Trace one method of an `mlp_extractor`. SB3 also calls `forward`, which must give the same at this place."""
    alone = trace(module, lambda x: getattr(module, method)(x), inputs)
    if trace(module, lambda x: module(x)[place], inputs, alone.state).graph != alone.graph:
        raise NotCoveredError(f"{type(module).__name__}, whose forward differs from its {method}", type(module))
    return alone


@contextlib.contextmanager
def naming(module: nn.Module) -> Iterator[None]:
    """Turn whatever goes wrong into a `NotCoveredError` that names the module."""
    kind = type(module)
    try:
        yield
    except Untraceable as reason:
        raise NotCoveredError(f"{kind.__name__}, which {reason}{_place_of(reason)}", kind) from None
    except NotCoveredError:
        raise
    except Exception as error:
        text = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise NotCoveredError(f"{kind.__name__}, which fails on a sample of its inputs ({text})", kind) from None


def _place_of(error: BaseException) -> str:
    """Name the line of the user's code that was running, if any was."""
    frames = [
        each for each in traceback.walk_tb(error.__traceback__) if not is_library(each[0].f_globals.get("__name__"))
    ]
    return f" (line {frames[-1][1]} of {Path(frames[-1][0].f_code.co_filename).name})" if frames else ""


@contextlib.contextmanager
def as_in_training(module: nn.Module) -> Iterator[None]:
    """Let every parameter have a gradient, since a frozen one may be thawed later. Restore all flags afterwards."""
    modes = {each: each.training for each in module.modules()}
    frozen = [each for each in module.parameters() if not each.requires_grad and each.is_floating_point()]
    with keeping_random_state(), torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            for parameter in frozen:
                parameter.requires_grad_(True)
            module.train()
            yield
        finally:
            for parameter in frozen:
                parameter.requires_grad_(False)
            for each, mode in modes.items():
                each.training = mode


def differs(ours: Any, theirs: Any, tolerance: float = TOLERANCE, floor: float = 1e-6) -> bool:
    """Compare arrays to float32 tolerance, of which the largest value sets the scale."""
    scale = np.abs(theirs).max(initial=0)
    return ours.shape != theirs.shape or not (np.abs(ours - theirs) <= tolerance * scale + floor).all()


def _check_modules(module: nn.Module) -> None:
    if has_global_hooks():
        raise NotCoveredError("a hook on all modules")
    for each in module.modules():
        if alteration := alteration_of(each):
            raise NotCoveredError(alteration)
        if is_parametrized(each) or isinstance(each, torch.jit.ScriptModule):
            raise NotCoveredError(type(each).__name__, type(each))
        if type(each).train is not nn.Module.train:
            raise NotCoveredError(f"{type(each).__name__}, which overrides train", type(each))
        if isinstance(each, nn.modules.batchnorm._BatchNorm):
            raise Untraceable(f"has a {type(each).__name__}")
    tensors = [*module.parameters(), *module.buffers()]
    if any(map(nn.parameter.is_lazy, tensors)) or not all(each.is_cpu for each in tensors):
        raise NotCoveredError("a weight that is not a float32 parameter on the CPU")
    if any(each._backward_hooks for each in tensors):
        raise NotCoveredError("a hook on a parameter")


class _Tracer:
    def __init__(self, module: nn.Module, function: Callable[[Any], Any], state: PythonState) -> None:
        self._module, self._function, self._state = module, function, state
        self._names: dict[Tensor, str] = {each: name for name, each in module.named_parameters()}

    def trace(self, inputs: Inputs) -> Trace:
        self._inputs = inputs
        runs = {size: self._run(inputs.sample(size)) for size in SIZES}
        first = runs[SIZES[0]]
        if self._run(inputs.sample(SIZES[0]), is_training=False).graph != first.graph:
            raise Untraceable("computes differently in training mode")
        # A trace does not see a branch on the batch size, so it runs on both sides of each number it is compared with.
        edges = {size + step for size in self._state.compared_integers for step in (0, 1)} - runs.keys()
        elements = sum(math.prod(shape) for *_, results in runs[SIZES[-1]].shapes for shape in results) / SIZES[-1]
        if max(edges, default=0) * max(elements, 1) > MAX_ELEMENTS:
            raise Untraceable(f"may compute differently for batches of {max(edges)}")
        runs |= {size: self._run(inputs.sample(size)) for size in edges if size > 1}
        if any(run.graph.weights != first.graph.weights for run in runs.values()):
            raise Untraceable(DEPENDS_ON_THE_BATCH_SIZE)
        _check_rows([runs[size].shapes for size in SIZES])
        graph = replace(first.graph, steps=for_any_batch([run.graph.steps for run in runs.values()], list(runs)))
        self._check_outputs(graph, [runs[size] for size in SIZES])
        parts = self._module, self._function, inputs, first.parameters, first.learners, self._state
        return Trace(graph, first.output.shape[1], *parts)

    def _check_outputs(self, graph: Graph, runs: list[_Run]) -> None:
        first = runs[0]
        arrays = {name: each.detach().numpy() for name, each in first.parameters.items()}
        for run in runs:
            output = graph.apply(arrays, {}, run.batch)
            if output.dtype != run.output.dtype or differs(output, run.output):
                raise Untraceable("gives other outputs on the engine than in torch")
        batch = self._inputs.sample(SIZES[0])
        for row, is_training in ((0, True), (4, False)):  # torch takes other paths for one row, so only outputs count
            alone = self._run(each_tensor(lambda x, row=row: x[row : row + 1], batch), is_training)
            if differs(graph.apply(arrays, {}, alone.batch), alone.output) or alone.learners != first.learners:
                raise Untraceable("computes differently for a batch of one")
            if differs(np.vstack([first.output[:row], alone.output, first.output[row + 1 :]]), first.output):
                raise Untraceable(MIXES_ROWS)
        with torch.no_grad():  # as SB3 acts, for which torch has fused paths that a recording turns off
            if differs(self._function(each_tensor(torch.clone, batch)).numpy(), first.output):
                raise Untraceable("computes differently without gradients")
        stored = self._inputs.sample(SIZES[0], as_stored=True)
        is_alike = each_tensor(np.shape, stored) == each_tensor(np.shape, batch)
        if not is_alike and differs(self._run(stored).output, first.output):
            raise Untraceable("computes differently for the Discrete observations of SB3's buffers")

    def _run(self, batch: Any, is_training: bool = True) -> _Run:
        inputs, recorder = self._inputs, Recorder(self._state.snapshot)
        given = each_tensor(lambda x: x.detach().requires_grad_(inputs.is_hidden).clone(), batch)
        keys = tuple(given) if isinstance(given, dict) else None
        leaves = [recorder.add_input(x, inputs.may_be_written) for x in (given.values() if keys else [given])]
        self._module.train(is_training)
        with self._state.watching(), recorder, FunctionWatch(recorder):
            result = self._function(given)
        if not (type(result) is Tensor and result.ndim == 2 and result.dtype is torch.float32):
            raise Untraceable("does not return one float32 vector for each row")
        if not result.isfinite().all():
            raise FloatingPointError("an output is not finite")
        output = recorder.node_of(result)
        learning = ancestors(output, through_gradients=True)
        if inputs.is_hidden and leaves[0] not in learning:
            raise Untraceable("passes no gradient to the layers before it")
        if checks := [each for each in recorder.range_checks if not each.is_constant]:
            output = Node("nan_unless", output, *checks)
        needed = ancestors(output)
        used = {each: node for each, node in recorder.parameters.items() if node in needed}
        if used.keys() - self._names.keys():
            raise Untraceable("uses a parameter that is not its own")
        parameters = {self._names[each]: each for each in used}
        graph = Graph(keys, tuple(parameters), steps_to(output, [*leaves, *used.values()]))
        learners = {each for each, node in used.items() if node in learning}
        arrays = each_tensor(Tensor.numpy, batch)
        return _Run(graph, arrays, result.detach().numpy(), tuple(recorder.shapes), parameters, learners)


def _check_rows(versions: list[tuple[Any, ...]]) -> None:
    """Refuse an operator whose results lose the batch's axis, as a mean over it does, or have it twice."""
    for name, arguments, results in for_any_batch(versions, SIZES):
        counts = [[sum(isinstance(size, Rows) for size in shape) for shape in each] for each in (arguments, results)]
        if any(counts[0]) and any(count != 1 for count in counts[1]):
            raise Untraceable(f"{MIXES_ROWS}, in {name}")

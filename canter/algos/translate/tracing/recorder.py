"""Records the operators that torch runs, as nodes. It refuses an operator before that can change anything."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from canter.algos.translate.errors import Untraceable
from canter.algos.translate.tracing.calls import Arguments, Call, dtype_name
from canter.algos.translate.tracing.computing import COMPUTING
from canter.algos.translate.tracing.moving import FACTORIES, MOVING, VIEWS
from canter.algos.translate.tracing.nodes import Node, simplified
from canter.algos.translate.tracing.snapshot import Snapshot, unrecorded

OPERATORS = MOVING | COMPUTING
DTYPES = torch.float32, torch.int64, torch.int32, torch.bool
MAX_OPERATORS = 600  # loops are unrolled, and each hundred takes over a second to compile
READS_VALUES = "reads a tensor's values in Python, as `if`, `item()` and `numpy()` do"
KNOWN_AS = {"native_batch_norm": "batch normalisation", "convolution": "a convolution"}
KNOWN_AS["_nested_tensor_from_mask_left_aligned"] = (
    "a padding mask in a TransformerEncoder without enable_nested_tensor=False"
)


@dataclass(eq=False)
class _Memory:
    """What a tensor and its views share. A write replaces its node."""

    node: Node
    shape: tuple[int, ...]
    owner: str | None = None  # what it is, if it must not be written to
    buffer: Tensor | None = None  # the tensor, if it was there before and is no parameter


class _Place(NamedTuple):
    memory: _Memory
    views: tuple[tuple[Any, ...], ...] = ()  # the operations that lead from the memory's shape to the tensor

    def view_of(self, node: Node) -> Node:
        for view in self.views:
            if view not in node.views:
                node.views[view] = simplified(view[0], node, *view[1:])
            node = node.views[view]
        return node


class Recorder(TorchDispatchMode):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._snapshot = snapshot
        self.parameters: dict[Tensor, Node] = {}
        self.shapes: list[tuple[Any, ...]] = []  # each operator's name, and the shapes of its arguments and results
        self.range_checks: list[Node] = []
        self._places: dict[int, tuple[Tensor, _Place]] = {}  # the tensor is kept, so that its id is not used again

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes seconds

    def add_input(self, tensor: Tensor, may_be_written: bool) -> Node:
        return self._add(tensor, Node(), None if may_be_written else "its input").memory.node

    def node_of(self, tensor: Tensor) -> Node:
        place = self._place_of(tensor)
        if place.memory.buffer is not None:
            self._snapshot.add_values(place.memory.buffer, tensor)
        return place.view_of(place.memory.node)

    def require_constant(self, tensor: Tensor, reason: str = READS_VALUES) -> None:
        if not self.node_of(tensor).is_constant:
            raise Untraceable(reason)

    def record(self, result: Tensor, call: Any, arguments: list[Tensor], in_place: bool = False) -> None:
        node = self._node(call)
        if not node.is_constant and result.dtype not in DTYPES:
            raise Untraceable(f"computes in {dtype_name(result.dtype)}")
        if not result.is_floating_point():
            node = Node("identity", node) if node.operation is None or not isinstance(call, Call) else node
            node.passes_gradients = False
        elif _drops_gradients(arguments):
            node = Node("stop_gradient", node)
        if in_place:
            self._write(self._place_of(result), node)
        else:
            self._add(result, node)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if name in ("_local_scalar_dense", "equal", "allclose", "is_nonzero"):
            for tensor in tensors:
                self.require_constant(tensor)
            return func(*args, **kwargs)
        in_place, name = name.endswith("_"), name.removesuffix("_")
        a = Arguments({each.name: each.default_value for each in func._schema.arguments})
        a.update(zip(list(a), args, strict=False), **kwargs)
        self._check(func, name, a)
        if in_place:
            self._check_write(args[0], tensors, name in VIEWS)
        # An operator in place may change its argument's shape, so the entry needs both versions.
        a["x"], a["out"] = a.get("self"), func(args[0].detach(), *args[1:]) if in_place and name in VIEWS else None
        calls = None if a.out is None else OPERATORS[name](a)
        a["out"] = func(*args, **kwargs)
        calls = OPERATORS[name](a) if calls is None else calls
        pairs = list(zip(a.out, calls, strict=False)) if isinstance(calls, list) else [(a.out, calls)]
        for kept in a.out[len(pairs) :] if isinstance(calls, list) else ():  # by torch, for its own gradients
            self._add(kept, Node(f"a further result of {name}", Node()))
        for result, call in pairs:
            if name in VIEWS:
                memory, views = self._place_of(a.x)
                views += ((call.operation, *call.arguments[1:]), *[("stop_gradient",)] * _drops_gradients(tensors))
                self._places[id(result)] = result, _Place(memory, views)
            else:
                self.record(result, call, tensors, in_place)
        if name not in FACTORIES and name != "detach":
            self.shapes.append((name, *(tuple(tuple(x.shape) for x in xs) for xs in (tensors, [p[0] for p in pairs]))))
        return a.out

    def _check(self, func: Any, name: str, a: Arguments) -> None:
        if a.dropout_p or (name not in OPERATORS and torch.Tag.nondeterministic_seeded in func.tags):
            is_dropout = a.dropout_p or name in ("bernoulli", "native_dropout")
            raise Untraceable(f"draws random numbers, {'as dropout does' if is_dropout else f'with {name}'}")
        if func.namespace != "aten" or name not in OPERATORS:
            raise Untraceable(f"uses {KNOWN_AS.get(name, f'the operation {name}')}")
        if len(self.shapes) >= MAX_OPERATORS:
            raise Untraceable(f"takes over {MAX_OPERATORS} operations, too many to compile")
        if any(each.is_out for each in func._schema.arguments):
            raise Untraceable(f"calls {name} with out=")
        for index in a.indices if name == "index" else ():
            if index is not None and index.dtype is torch.bool:
                self.require_constant(index, "picks elements with a mask, so that a shape depends on the data")

    def _check_write(self, tensor: Tensor, arguments: list[Tensor], is_shape_only: bool) -> None:
        memory, views = self._place_of(tensor)
        if memory.owner and not (is_shape_only and views):
            raise Untraceable(f"writes to {memory.owner} in place")
        if not is_shape_only and (
            ("stop_gradient",) in views or (tensor.requires_grad and _drops_gradients(arguments))
        ):
            raise Untraceable("changes a tensor in place, hidden from its gradient")

    def _write(self, place: _Place, node: Node) -> None:
        memory = place.memory
        if any(view[0] not in ("reshape", "identity") for view in place.views):
            memory.node = Node("write", memory.node, place.view_of(Node("positions", memory.shape)), node)
        else:
            memory.node = simplified("reshape", node, memory.shape) if place.views else node

    def _add(self, tensor: Tensor, node: Node, owner: str | None = None) -> _Place:
        place = _Place(_Memory(node, tuple(tensor.shape), owner))
        self._places[id(tensor)] = tensor, place
        return place

    def _place_of(self, tensor: Tensor) -> _Place:
        if known := self._places.get(id(tensor)):
            return known[1]
        if type(tensor) is nn.Parameter:
            self.parameters[tensor] = node = Node()
            # To act, the engine keeps each vector as one row.
            return self._add(tensor, Node("reshape", node, (len(tensor),)) if tensor.ndim == 1 else node, "a parameter")
        if (
            type(tensor) is not Tensor
            or tensor.requires_grad
            or tensor.layout is not torch.strided
            or not tensor.is_cpu
        ):
            raise Untraceable("uses a tensor that is neither a parameter nor a plain constant on the CPU")
        with unrecorded():
            place = self._add(tensor, Node("identity", tensor.numpy()), "a buffer")
        place.memory.buffer = tensor
        return place

    def _node(self, call: Any) -> Node:
        if isinstance(call, np.ndarray):
            return Node("identity", call)
        if isinstance(call, Tensor):
            return self.node_of(call)
        arguments = [self._node(each) if isinstance(each, Call | Tensor) else each for each in call.arguments]
        if call.operation == "checked":
            self.range_checks.append(Node("is_in_range", *arguments))
            return arguments[0]
        if call.operation == "vector_or_row":
            return self.parameters.get(call.arguments[0], arguments[0])
        return simplified(call.operation, *arguments)


def _drops_gradients(arguments: list[Tensor]) -> bool:
    return not torch.is_grad_enabled() and any(each.requires_grad for each in arguments)

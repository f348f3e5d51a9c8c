"""The operations of one run of a `forward`, and how they become a `Graph` for batches of any size."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from canter.algos.translate.errors import Untraceable
from canter.engine.graph import Constant, Rows, Step, Value

DEPENDS_ON_THE_BATCH_SIZE = "computes differently for each batch size"
_numbers = itertools.count()


class Node:
    """An operation on other nodes and plain data. Without an operation, it is an input or a parameter."""

    def __init__(self, operation: str | None = None, *arguments: Any) -> None:
        self.operation, self.number = operation, next(_numbers)
        is_array = np.ndarray | np.generic
        self.arguments = tuple(Constant.of(each) if isinstance(each, is_array) else each for each in arguments)
        self.sources = [each for each in arguments if isinstance(each, Node)]
        self.is_constant: bool = operation is not None and all(each.is_constant for each in self.sources)
        self.passes_gradients = operation != "stop_gradient"  # nor do integers, as the recorder notes
        self.views: dict[tuple[Any, ...], Node] = {}  # by their operations, so that each is computed once


def simplified(operation: str, *arguments: Any) -> Node:
    """Return a node for the operation, without the steps that would only cost time."""
    first = arguments[0]
    inner = first.operation if isinstance(first, Node) else None
    if operation == "identity" and isinstance(first, Node):
        return first
    if operation == inner == "swapaxes" and arguments[1:] == first.arguments[1:]:
        return simplified("identity", first.arguments[0])
    if operation == inner == "reshape":
        return Node(operation, first.arguments[0], arguments[1])
    return Node(operation, *arguments)


def ancestors(output: Node, through_gradients: bool = False) -> set[Node]:
    """Return the nodes that the output is computed from, or only those that its gradient reaches."""
    found, waiting = set[Node](), [output]
    while waiting:
        node = waiting.pop()
        if node not in found and (node.passes_gradients or not through_gradients):
            found.add(node)
            waiting += node.sources
    return found


def steps_to(output: Node, given: Iterable[Node]) -> tuple[Step, ...]:
    """List the steps from the inputs and the parameters to the output."""
    output = output if output.operation else Node("identity", output)
    nodes = sorted((node for node in ancestors(output) if node.operation), key=lambda node: node.number)
    places = {node: Value(index) for index, node in enumerate([*given, *nodes])}
    return tuple(
        Step(str(node.operation), tuple(places[each] if isinstance(each, Node) else each for each in node.arguments))
        for node in nodes
    )


def for_any_batch(versions: Sequence[Any], sizes: Sequence[int]) -> Any:
    """Merge what was recorded at several batch sizes. It may differ only in integers that are multiples of those."""
    first = versions[0]
    if all(each is first or each == first for each in versions):
        return first
    if all(isinstance(each, tuple) and len(each) == len(first) for each in versions if isinstance(first, tuple)):
        if isinstance(first, tuple):
            parts = [for_any_batch(each, sizes) for each in zip(*versions, strict=True)]
            return Step(*parts) if isinstance(first, Step) else tuple(parts)
        if type(first) is int and list(versions) == [first // sizes[0] * size for size in sizes]:
            return Rows(first // sizes[0])
    raise Untraceable(DEPENDS_ON_THE_BATCH_SIZE)

"""Lets a compiled update exchange numbers with the other learners of its run."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

Tree = TypeVar("Tree")


class Learners(Protocol):
    """Both methods work in place, and wait until every learner has called them."""

    def average(self, arrays: Sequence[np.ndarray]) -> None: ...

    def standardize(self, values: np.ndarray) -> None: ...


def changed_by(function: Callable[[list[np.ndarray]], None], tree: Tree) -> Tree:
    """Have a Python function change the tree's arrays in XLA's own memory, which `jax.pure_callback` would copy twice.

    XLA orders such calls only by their data. So within an update, each must depend on the result of the one before.
    """
    leaves, structure = jax.tree.flatten(tree)

    def call(_context: Any, outputs: list[Any], *_inputs: Any) -> None:
        function([np.asarray(each) for each in outputs])

    same_memory = {index: index for index in range(len(leaves))}
    changed: Tree = jax.tree.unflatten(
        structure, buffer_callback(call, leaves, input_output_aliases=same_memory)(*leaves)
    )
    return changed

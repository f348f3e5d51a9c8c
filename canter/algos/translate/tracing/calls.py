"""What the entries for ATen's operators take and give. torch breaks all its modules and functions into those operators.

An entry takes the operator's arguments, and gives a `Call` for its result, or a list with one for each result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Call:
    """One of the engine's operations, with arguments that may be tensors and other calls."""

    def __init__(self, operation: str, *arguments: Any) -> None:
        self.operation, self.arguments = operation, arguments


class Arguments(dict[str, Any]):
    """By their names in the operator's schema, with `x` for `self` and the result as `out`. The rest are None."""

    def __getattr__(self, name: str) -> Any:
        return self.get(name)


Entry = Callable[[Arguments], Any]


def for_each(names: str, entry: Entry) -> dict[str, Entry]:
    return dict.fromkeys(names.split(), entry)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def cast(value: Any, dtype: torch.dtype) -> Any:
    """NumPy, JAX and torch each promote types in their own way, so every operand gets torch's choice beforehand."""
    if isinstance(value, Tensor):
        return value if value.dtype is dtype else Call("astype", value, dtype_name(dtype))
    return np.array(value).astype(dtype_name(dtype))


def axis_of(a: Arguments) -> int:
    return int(a.dim % max(a.x.ndim, 1))


def checked(index: Tensor, size: int, may_be_negative: bool = False) -> Call:
    """An index that must be in range, as torch insists."""
    return Call("checked", index, -size if may_be_negative else 0, size)

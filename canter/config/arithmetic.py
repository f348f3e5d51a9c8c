"""Computes the arithmetic in a setting's text, and refuses a result that is too large before making it."""

import ast
import math
import operator
from typing import Any

import numpy as np

from canter.config.sb3_objects import Sb3Call
from canter.config.typed_values import Scientific

MAX_COMPUTED_VALUES = 100_000  # in all lists and arrays that one text computes
MAX_BITS = 1024  # of an integer, so that it also fits a float
OPERATORS: dict[type[ast.operator], Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}


class Calculator:
    """It computes one text, and counts the values that it makes. Its errors are ValueError and ArithmeticError."""

    def __init__(self) -> None:
        self._values_left = MAX_COMPUTED_VALUES

    def apply(self, kind: type[ast.operator], left: Any, right: Any) -> Any:
        if kind is ast.Mult and type(left) is int and isinstance(right, list | tuple):
            left, right = right, left
        if kind is ast.Mult and isinstance(left, list | tuple) and type(right) is int:
            self._spend(_size(left) * max(right, 0))
        elif kind is ast.Add and isinstance(left, list | tuple) and type(right) is type(left):
            self._spend(_size(left) + _size(right))
        elif not (is_numeric(left) and is_numeric(right)):
            raise ValueError("arithmetic takes numbers, and a list can be added to a list or repeated. Quote text")
        elif isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            self._spend(math.prod(np.broadcast_shapes(np.shape(left), np.shape(right))))
        elif kind is ast.Pow and type(left) is type(right) is int and (abs(left).bit_length() - 1) * right > MAX_BITS:
            raise ValueError("the result is too large")
        with np.errstate(all="raise", under="ignore"):
            return _checked(OPERATORS[kind](left, right), left, right)

    def filled(self, shape: Any, fill_value: Any, dtype: np.dtype[Any] | None) -> np.ndarray:
        """Like `np.full`."""
        sizes = shape if isinstance(shape, list | tuple) else [shape]
        if not all(type(size) is int and size > 0 for size in sizes) or not is_numeric(fill_value):
            raise ValueError("an array takes a shape of whole numbers above 0, and is filled with a number")
        self._spend(math.prod(sizes))
        return np.full(sizes, fill_value, dtype)

    def array(self, values: Any, dtype: np.dtype[Any] | None) -> np.ndarray:
        """Like `np.array`, which pads every text to the longest."""
        parts = np.array(values, object).ravel()
        self._spend(len(parts) * max((len(part) for part in parts if isinstance(part, str | bytes)), default=0))
        return np.array(values, dtype)

    def _spend(self, values: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            raise ValueError(f"it computes more than the limit of {MAX_COMPUTED_VALUES:,} values")


def is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iuf"
    return isinstance(value, int | float) and not isinstance(value, bool)


def _checked(result: Any, *operands: Any) -> Any:
    if isinstance(result, complex):
        raise ValueError("the result is not a real number")
    has_overflowed = type(result) is float and math.isinf(result) and all(map(math.isfinite, operands))
    if has_overflowed or (type(result) is int and result.bit_length() > MAX_BITS):
        raise ValueError("the result is too large")
    is_count = type(result) is float and result.is_integer() and Scientific in map(type, operands)
    return Scientific(result) if is_count else result  # 2*1e5 may be meant as an integer, like 2e5


def _size(value: Any) -> int:
    """Count the values in a value, and the characters of any text."""
    if isinstance(value, Sb3Call):
        return _size(value.arguments)
    if isinstance(value, dict):
        return _size(list(value.items()))
    if isinstance(value, list | tuple | set):
        return sum(map(_size, value)) or 1
    if isinstance(value, np.ndarray):
        return max(value.nbytes // 8, value.size, 1)
    return 1 if value is None or isinstance(value, float | bool) or is_numeric(value) else len(repr(value))

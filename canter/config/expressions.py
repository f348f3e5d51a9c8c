"""Reads a Python expression by walking its syntax tree. Only what is listed here is computed. Nothing is imported."""

import ast
import functools
import math
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from canter.common.errors import CanterError
from canter.common.text import Name
from canter.config.arithmetic import OPERATORS, Calculator, is_numeric
from canter.config.sb3_objects import CLASSES, Sb3Call, zoo_linear_schedule
from canter.config.typed_values import MAX_DEPTH, NAME, TOO_DEEP, Scientific, tag_of

WORDS = {"true": True, "false": False, "none": None, "null": None}
CLASS_NAME = re.compile(r"(nn|th|torch|np|numpy)(\.\w+)+")  # any other dotted word may be a file's name
CONSTANTS = {f"{home}.{name}": getattr(np, name) for home in ("np", "numpy", "math") for name in ("inf", "nan", "pi")}
ALLOWED_CALLS: dict[str, Any] = {"float": float, "int": int, "set": set, "Path": Path, "pathlib.Path": Path}
MATHS_FUNCTIONS = ("sqrt", "exp", "log", "log2", "log10")
DATE = re.compile(r"\d+([-/])\d+\1\d+")


def read_expression(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes, as in a Windows path
            value = _Reader(text).read(ast.parse(text, mode="eval").body)
    except CanterError:
        raise
    except OverflowError:
        raise CanterError(f"cannot read {text[:200]!r}: the result is too large") from None
    except (ArithmeticError, SyntaxError, TypeError, ValueError) as error:
        raise CanterError(f"cannot read {text[:200]!r}: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):  # what ast.parse raises for deep nesting
        raise CanterError(TOO_DEEP) from None
    if _depth(value) > MAX_DEPTH:
        raise CanterError(TOO_DEEP)
    return value


def read_word(word: str, otherwise: Any) -> Any:
    """Read a constant, such as `true` or `np.pi`, or the name of one of torch's or NumPy's classes."""
    if word.removeprefix("-") in CONSTANTS:
        return -CONSTANTS[word[1:]] if word[0] == "-" else CONSTANTS[word]
    return Name(word) if CLASS_NAME.fullmatch(word) else WORDS.get(word.lower(), otherwise)


class _Reader:
    def __init__(self, text: str) -> None:
        self._lines, self._calculator = text.encode().splitlines(), Calculator()

    def read(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value=float() as value) if value.is_integer():
                return Scientific(value) if "e" in self._text_of(node).lower() else value
            case ast.Constant(value=None | bool() | int() | float() | str() | bytes() as value):
                return value
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                if is_numeric(number := self.read(operand)):
                    return self._calculator.apply(ast.Mult, -1 if isinstance(sign, ast.USub) else 1, number)
            case ast.BinOp(left=left, op=kind, right=right) if type(kind) in OPERATORS:
                if not DATE.fullmatch(self._text_of(node)):
                    return self._calculator.apply(type(kind), self.read(left), self.read(right))
            case ast.List(elts=items):
                return self._each(items)
            case ast.Tuple(elts=items):
                return tuple(self._each(items))
            case ast.Set(elts=items):
                return set(self._each(items))
            case ast.Dict(keys=keys, values=values) if None not in keys:
                mapping = _mapping(self._each(keys), self._each(values))
                return Name(mapping[NAME]) if tag_of(mapping) == NAME else mapping
            case ast.Call(func=ast.Name() | ast.Attribute() as function, args=args, keywords=keywords):
                names = [word.arg for word in keywords]
                call = self._call_named(ast.unparse(function), len(args))
                if call and all(names):
                    return call(*self._each(args), **_mapping(names, self._each(word.value for word in keywords)))
            case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", word := ast.unparse(node)):
                return read_word(word, word)
        raise CanterError(
            f"cannot read {ast.unparse(node)[:200] if node else ''!r}: write numbers, arithmetic, names, lists, "
            "tuples, dict(...) and np.array(...). Name your own function by its dotted path, and put text in quotes"
        )

    def _each(self, nodes: Iterable[ast.expr | None]) -> list[Any]:
        return [self.read(node) for node in nodes]

    def _text_of(self, node: ast.expr) -> str:
        """Return the node as it was typed, or '' if it spans lines."""
        is_one_line = node.lineno == node.end_lineno
        return self._lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode() if is_one_line else ""

    def _call_named(self, name: str, positional: int) -> Callable[..., Any] | None:
        module, _, last = name.rpartition(".")
        if module in ("np", "numpy", "math") and last in MATHS_FUNCTIONS:
            return getattr(math, last)
        if module in ("np", "numpy"):
            return self._numpy_call(last)
        if module.partition(".")[0] in ("", "stable_baselines3") and last in CLASSES:
            return functools.partial(Sb3Call.of, last)
        if module in ("", "rl_zoo3", "rl_zoo3.utils") and last in ("linear_schedule", "SimpleLinearSchedule"):
            return zoo_linear_schedule
        return dict if name == "dict" and not positional else ALLOWED_CALLS.get(name)

    def _numpy_call(self, name: str) -> Callable[..., Any] | None:
        def array(values: Any, dtype: Any = None) -> np.ndarray:
            return self._calculator.array(values, _dtype(dtype) if dtype else None)

        def full(shape: Any, fill_value: Any, dtype: Any = None) -> np.ndarray:
            return self._calculator.filled(shape, fill_value, _dtype(dtype) if dtype else None)

        if name in ("zeros", "ones"):
            return lambda shape, dtype=None: full(shape, float(name == "ones"), dtype)
        if re.fullmatch(r"(u?int|float)(8|16|32|64)|bool_?", name):
            return _dtype(name).type
        calls: dict[str, Callable[..., Any]] = {"array": array, "full": full}
        return calls.get(name)


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list | tuple):
        return 1
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _dtype(name: object) -> np.dtype[Any]:
    dtype = np.dtype(str(name).rpartition(".")[2])
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} is not a numeric dtype")
    return dtype


def _mapping(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    mapping = {}
    for key, value in zip(keys, values, strict=True):
        if key in mapping:
            raise CanterError(f"'{key}' is given twice")
        mapping[key] = value
    return mapping

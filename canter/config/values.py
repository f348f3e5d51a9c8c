"""Parses values as people type them, without `eval`. Nothing that they name is imported."""

import ast
import contextlib
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from canter.common.errors import CanterError, is_secret_name
from canter.common.text import Name
from canter.config.typed_values import MAX_DEPTH, NAME, TOO_DEEP, Scientific, tag_of

NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
WORDS = {"true": True, "false": False, "none": None, "null": None}
# What RL Zoo would evaluate: a literal, a call or arithmetic. It must not be mistaken for text.
EXPRESSION = re.compile(r"""[\[{('"]|dict\(|[A-Za-z_][\w.]*\(.*\)$|-?[\d.e]*\d *(\*\*?|/) *-?\d[\d.e]*$""", re.DOTALL)
CLASS_NAME = re.compile(r"(nn|th|torch|np|numpy)(\.\w+)+")  # any other dotted word may be a file's name
CONSTANTS = {f"{home}.{name}": getattr(np, name) for home in ("np", "numpy", "math") for name in ("inf", "nan", "pi")}
ALLOWED_CALLS: dict[str, Any] = {"float": float, "set": set, "Path": Path, "pathlib.Path": Path}
MAX_DIGITS = 1000  # Python refuses to read far longer ones


def as_list(value: Any) -> list[Any]:
    """Read a setting that may hold nothing, one item, or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def as_number(value: Any) -> Any:
    """Return the number that a string spells. Anything else is returned unchanged."""
    if not isinstance(value, str) or len(value) > MAX_DIGITS or not NUMBER.fullmatch(text := value.strip()):
        return value
    return float(text) if set(text) & set(".eE") else int(text)


def as_typed_number(text: str) -> int | float | str:
    """Like `as_number`, but return 1e5 as `Scientific`, to tell it from 100000.0."""
    number = as_number(text)
    return Scientific(number) if isinstance(number, float) and number.is_integer() and "e" in text.lower() else number


def parse_value(text: str) -> Any:
    """Parse a number, a boolean, a Python literal, `dict(...)` or `np.array(...)`. Anything else stays text."""
    stripped = text.strip()
    if not EXPRESSION.match(stripped):
        return _word(stripped, as_typed_number(text))
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes, as in a Windows path
            value = _literal(ast.parse(stripped, mode="eval").body, stripped.encode().splitlines())
    except CanterError:
        raise
    except (ArithmeticError, SyntaxError, TypeError, ValueError) as error:
        raise CanterError(f"cannot read {stripped[:200]!r}: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):  # what ast.parse raises for deep nesting
        raise CanterError(TOO_DEEP) from None
    if _depth(value) > MAX_DEPTH:
        raise CanterError(TOO_DEEP)
    return value


def _word(word: str, otherwise: Any) -> Any:
    if word.removeprefix("-") in CONSTANTS:
        return -CONSTANTS[word[1:]] if word[0] == "-" else CONSTANTS[word]
    return Name(word) if CLASS_NAME.fullmatch(word) else WORDS.get(word.lower(), otherwise)


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list | tuple):
        return 1
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _literal(node: ast.expr | None, lines: list[bytes]) -> Any:
    def each(nodes: Iterable[ast.expr | None]) -> list[Any]:
        return [_literal(part, lines) for part in nodes]

    match node:
        case ast.Constant(value=float() as value) if value.is_integer():
            return as_typed_number(lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode())
        case ast.Constant(value=None | bool() | int() | float() | str() | bytes() as value):
            return value
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=ast.Constant() | ast.Attribute() as operand):
            number = _literal(operand, lines)
            return type(number)(-number if isinstance(sign, ast.USub) else +number)
        case ast.List(elts=items):
            return each(items)
        case ast.Tuple(elts=items):
            return tuple(each(items))
        case ast.Set(elts=items):
            return set(each(items))
        case ast.Dict(keys=keys, values=values) if None not in keys:
            mapping = _mapping(each(keys), each(values))
            return Name(mapping[NAME]) if tag_of(mapping) == NAME else mapping
        case ast.Call(func=ast.Name() | ast.Attribute() as function, args=args, keywords=keywords):
            names = [word.arg for word in keywords]
            call = _call_named(ast.unparse(function), len(args))
            if call and all(names):
                return call(*each(args), **_mapping(names, each(word.value for word in keywords)))
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", word := ast.unparse(node)):
            return _word(word, word)
    raise CanterError(
        f"cannot read {ast.unparse(node) if node else ''!r}: write numbers, names, lists, tuples, dict(...) and "
        "np.array(...), with no arithmetic or other calls. Text goes in quotes"
    )


def _call_named(name: str, positional: int) -> Callable[..., Any] | None:
    module, _, last = name.partition(".")
    if module in ("np", "numpy") and last == "array":
        return lambda values, dtype=None: np.array(values, _dtype(dtype) if dtype else dtype)
    if module in ("np", "numpy") and re.fullmatch(r"(u?int|float)(8|16|32|64)|bool_?", last):
        return _dtype(last).type
    return dict if name == "dict" and not positional else ALLOWED_CALLS.get(name)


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


def parse_assignments(words: Iterable[str]) -> dict[str, Any]:
    """Parse the `name:value` and `name=value` words of a command line. A dotted name is kept whole."""
    assignments = {}
    for word in words:
        match = re.fullmatch(r"\s*(\w+(?:\.\w+)*)\s*[:=](.+)", word, re.DOTALL)
        if not match:
            raise CanterError(f"cannot read {word!r}: write name:value, in quotes if it holds spaces")
        parse = _parse_secret if is_secret_name(match[1].rpartition(".")[2]) else parse_value
        assignments[match[1]] = parse(match[2].strip())
    return assignments


def _parse_secret(text: str) -> Any:
    """Parse a password, which may look like a number. It stays text unless parsing loses nothing."""
    with contextlib.suppress(CanterError):
        value = parse_value(text)
        if type(value) not in (int, float, Scientific, Name) or repr(value) == text:
            return value
    return text


def assign(settings: Mapping[str, Any], assignments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `settings` with new values. A dotted name reaches into a mapping and keeps the rest of it."""
    result = dict(settings)
    for name, value in assignments.items():
        if name.count(".") >= MAX_DEPTH:
            raise CanterError(TOO_DEEP)
        head, _, rest = name.partition(".")
        inner = result.get(head)
        if rest and (tag_of(inner) or not isinstance(inner, dict | bool | None)):
            raise CanterError(f"cannot set '{name}': {head} is {inner!r}, not a mapping of names")
        result[head] = assign(inner if isinstance(inner, dict) else {}, {rest: value}) if rest else value
    return result

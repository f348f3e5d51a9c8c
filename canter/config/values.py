"""Values as people type them, read without `eval`. A name such as `nn.ReLU` stays a string."""

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from canter.errors import CanterError

NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
WORDS = {"true": True, "false": False, "none": None, "null": None}
STARTS_AN_EXPRESSION = ("dict(", "[", "{", "(", "'", '"')
DEEPEST = 32  # levels of lists and mappings
LONGEST_NUMBER = 1000  # Python refuses to read far longer ones


def as_number(value: Any) -> Any:
    """The number that a string spells. Anything else is returned as it is."""
    if not isinstance(value, str) or len(value) > LONGEST_NUMBER or not NUMBER.fullmatch(text := value.strip()):
        return value
    return float(text) if set(text) & set(".eE") else int(text)


def parse_value(text: str) -> Any:
    """A number, a truth value, a list, a mapping such as `dict(net_arch=[64])`, or else the text itself."""
    stripped = text.strip()
    if not stripped.startswith(STARTS_AN_EXPRESSION):
        return WORDS.get(stripped.lower(), as_number(text))
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes, as in a Windows path
            value = _plain_data(ast.parse(stripped, mode="eval").body)
    except CanterError:
        raise
    except (SyntaxError, ValueError) as error:
        raise CanterError(f"cannot read {stripped[:200]!r}: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):  # the parser's words for it
        raise _too_deep() from None
    if _depth(value) > DEEPEST:
        raise _too_deep()
    return value


def _depth(value: Any) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, parts), default=0)


def _too_deep() -> CanterError:
    return CanterError(f"it is nested deeper than the limit of {DEEPEST} levels")


def _plain_data(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=None | bool() | int() | float() | str() as value):
            return value
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=ast.Constant(value=int() | float() as value)):
            return -value if isinstance(sign, ast.USub) else value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_plain_data(item) for item in items]
        case ast.Dict(keys=keys, values=values) if None not in keys:
            return _mapping(zip(map(_plain_data, keys), values, strict=True))
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(word.arg for word in keywords):
            return _mapping((keyword.arg, keyword.value) for keyword in keywords)
        case ast.Name(id=name):
            return WORDS.get(name.lower(), name)
        case ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=name):
            return f"{_plain_data(owner)}.{name}"
    source = ast.unparse(node) if node else ""
    raise CanterError(f"cannot read {source!r}: write numbers, names, lists and dict(...), with no arithmetic or calls")


def _mapping(pairs: Iterable[tuple[Any, ast.expr]]) -> dict[str, Any]:
    mapping = {}
    for key, node in pairs:
        if not isinstance(key, str):
            raise CanterError(f"the key {key!r} should be a name")
        if key in mapping:
            raise CanterError(f"'{key}' is given twice")
        mapping[key] = _plain_data(node)
    return mapping


def parse_assignments(words: Iterable[str]) -> dict[str, Any]:
    """`name:value` and `name=value` words of a command line. A dotted name is kept whole."""
    assignments = {}
    for word in words:
        match = re.fullmatch(r"\s*(\w+(?:\.\w+)*)\s*[:=](.+)", word, re.DOTALL)
        if not match:
            raise CanterError(f"cannot read {word!r}: write name:value, in quotes if it holds spaces")
        assignments[match[1]] = parse_value(match[2].strip())
    return assignments


def assign(settings: Mapping[str, Any], assignments: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `settings` with new values. A dotted name reaches into a mapping and keeps the rest of it."""
    result = dict(settings)
    for name, value in assignments.items():
        if name.count(".") >= DEEPEST:
            raise _too_deep()
        head, _, rest = name.partition(".")
        inner = result.get(head)
        if rest and not isinstance(inner, dict | bool | None):
            raise CanterError(f"cannot set '{name}': {head} is {inner!r}, not a mapping")
        result[head] = assign(inner if isinstance(inner, dict) else {}, {rest: value}) if rest else value
    return result

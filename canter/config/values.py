"""Parses values as people type them, without `eval`. Nothing that they name is imported."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from canter.common.errors import CanterError, is_secret_name
from canter.common.text import Name
from canter.config.expressions import read_expression, read_word
from canter.config.typed_values import MAX_DEPTH, TOO_DEEP, Scientific, tag_of

NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_NUMPY = r"(np|numpy|math)\.\w+\b"
_ARITHMETIC = rf"([-+*/(). _\deE]|{_NUMPY})+"
# What RL Zoo would evaluate: a literal, a call or arithmetic. It must not be mistaken for text.
EXPRESSION = re.compile(
    rf"""[\[{{('"]|dict\(|[A-Za-z_][\w.]*\(.*\)$|{NUMBER.pattern} */ *{NUMBER.pattern}$|\d+ *\* *\["""
    rf"|(?=-?(\.?\d|{_NUMPY}))(?=[^*]*\*|.*\.pi\b */){_ARITHMETIC}(?<=[\d).i])$"
    rf"|(-|{NUMBER.pattern} *[-+*/] *)?{_NUMPY}\(",
    re.DOTALL,
)
# This counts only where a number is expected. Elsewhere, 1-2 and 1/2/3 are more likely a name and a date.
ARITHMETIC = re.compile(rf"(?=.*[\d).i] *[-+*/]){_ARITHMETIC}")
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


def as_computed_number(value: Any) -> Any:
    """Like `as_number`, but also compute arithmetic, such as `2*10**5`. Call it only where a number is expected."""
    is_text = isinstance(value := as_number(value), str) and len(value) <= MAX_DIGITS
    return read_expression(value.strip()) if is_text and ARITHMETIC.fullmatch(value) else value


def is_expression(value: Any) -> bool:
    return type(value) is str and bool(EXPRESSION.match(value.strip()))


def as_fitted_number(value: Any) -> Any:
    """Like `as_number`, but also compute what can only be arithmetic. What cannot be computed stays text."""
    with contextlib.suppress(CanterError):
        if is_expression(value):
            return as_computed_number(value)
    return as_number(value)


def parse_value(text: str) -> Any:
    """Parse a number, a boolean, a Python literal, arithmetic or a call such as `dict(...)`. The rest stays text."""
    stripped = text.strip()
    return read_expression(stripped) if is_expression(stripped) else read_word(stripped, as_typed_number(text))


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

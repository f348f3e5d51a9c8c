"""Reads what a parameter takes from its annotation or its default. An annotation is never evaluated."""

import inspect
import re

CALLABLES = re.compile(r"(?i)\b(list|tuple|sequence|iterable|dict|mapping)\[(str, ?)?([\w.]*\.)?callable\b")
# The names of aliases and protocols, which a string annotation does not spell out.
CALLABLE_NAME = re.compile(r"\w*(Callable|Schedule|Fn|Func|Function)")


def takes_text(parameter: inspect.Parameter) -> bool:
    return "str" in _options(parameter) or isinstance(parameter.default, str)


def takes_callable(parameter: inspect.Parameter) -> bool:
    if parameter.annotation is parameter.empty:
        return callable(parameter.default) and not isinstance(parameter.default, type)
    return any(map(CALLABLE_NAME.fullmatch, _options(parameter)))


def takes_callables(parameter: inspect.Parameter) -> bool:
    """Whether it takes a list or a dict of functions."""
    return bool(CALLABLES.search(str(parameter.annotation)))


def takes_class(parameter: inspect.Parameter) -> bool:
    if parameter.annotation is parameter.empty:
        return isinstance(parameter.default, type) and parameter.default is not parameter.empty
    return not _options(parameter).isdisjoint({"type", "Type"})


def _options(parameter: inspect.Parameter) -> set[str]:
    """Return the names of the members of its annotation, such as `Callable` and `None`, without their arguments."""
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return set()
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    text = re.sub(r"\b(Optional|Union|Annotated)\[", "(", text)
    while (shorter := re.sub(r"\[[^\[\]]*\]", "", text)) != text:
        text = shorter
    return set(re.findall(r"\w+\b(?!\.)", text))

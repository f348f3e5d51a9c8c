"""Finds the arguments that a class takes, also where it hands `**kwargs` on to its bases."""

import ast
import contextlib
import functools
import inspect
import textwrap
from collections.abc import Mapping
from typing import Any


@functools.lru_cache(256)
def constructor_parameters(owner: type) -> Mapping[str, inspect.Parameter]:
    """Return a constructor's named parameters, with those that its `**kwargs` hands on to its bases."""
    found: dict[str, inspect.Parameter] = {}
    fixed: set[str] = set()
    for base in owner.__mro__[:-1]:
        if constructor := vars(base).get("__init__"):
            _, *parameters = inspect.signature(constructor).parameters.values()
            named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
            found |= {each.name: each for each in named if each.name not in {*found, *fixed}}
            if not any(each.kind is each.VAR_KEYWORD for each in parameters):
                break
            fixed |= _keywords_for_the_base(constructor)
    return found


def _keywords_for_the_base(constructor: Any) -> set[str]:
    """The names in `super().__init__(gamma=0.9, **kwargs)`, which `kwargs` then cannot hold."""
    with contextlib.suppress(OSError, SyntaxError, TypeError):  # it has no source
        nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(constructor))))
        calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "__init__"]
        return {keyword.arg for call in calls for keyword in call.keywords if keyword.arg}
    return set()

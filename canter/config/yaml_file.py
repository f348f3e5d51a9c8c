"""Reads YAML as people write it: `1e-3` is a number, and a key given twice is a mistake."""

import itertools
import re
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from canter.config.values import DEEPEST, NUMBER, as_number
from canter.errors import CanterError

TAG = "tag:yaml.org,2002:"
LARGEST_FILE = 256 * 2**10
# With every alias written out. A value counts as its characters, plus its share of the work of checking it.
LARGEST_EXPANSION, COST_OF_A_VALUE = 5_000_000, 10
ODD_BLANKS = {"a tab": "\t", "a no-break space": "\N{NO-BREAK SPACE}"}


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # of each finished node: its size and its height

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        def refuse(problem: str) -> yaml.MarkedYAMLError:
            return yaml.MarkedYAMLError(problem=problem, problem_mark=start.start_mark)

        start, too_deep = self.peek_event(), f"it is nested deeper than the limit of {DEEPEST} levels"
        self._depth += 1
        if self._depth > DEEPEST:
            raise refuse(too_deep)
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if not isinstance(start, yaml.AliasEvent):
            self._extents[node] = self._extent(node)
        if node not in self._extents:
            raise refuse("an alias stands inside its own anchor")
        size, height = self._extents[node]
        if self._depth + height > DEEPEST:
            raise refuse(too_deep)
        if size > LARGEST_EXPANSION:
            raise refuse(f"its aliases expand beyond the limit of {LARGEST_EXPANSION:,} characters")
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return COST_OF_A_VALUE + len(node.value), 1
        children = itertools.chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes, heights = zip((COST_OF_A_VALUE, 0), *(self._extents[child] for child in children), strict=True)
        return sum(sizes), 1 + max(heights)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != TAG + "merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


# YAML 1.1 reads 1e-3 as text, 010 as 8, 1:30 as 90 and 2020-01-01 as a date. None of these is meant.
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag not in (TAG + "int", TAG + "float", TAG + "timestamp")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("!number", re.compile(NUMBER.pattern + "$"), list("-+.0123456789"))
_Loader.add_implicit_resolver(TAG + "float", re.compile(r"[-+]?\.(inf|Inf|INF)$"), list("-+."))
_Loader.add_constructor("!number", lambda _, node: as_number(node.value))


@dataclass(frozen=True, repr=False)
class PythonObject:
    """Stands where RL Zoo dumped a live object, which only running code could rebuild."""

    name: str

    def __repr__(self) -> str:
        return f"a dumped {self.name}"


def _python_value(loader: _Loader, tag: str, node: Any) -> Any:
    """The tags in RL Zoo's saved config.yml and args.yml, as plain data. Nothing is imported or called."""
    kind, _, name = tag.partition(":")
    if kind == "tuple":
        return loader.construct_sequence(node, deep=True)
    if kind == "name":
        return name
    if tag == "object/apply:collections.OrderedDict":
        return dict(*loader.construct_sequence(node, deep=True))
    return PythonObject(name or kind)


_Loader.add_multi_constructor(TAG + "python/", _python_value)


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise ValueError(f"it is larger than the limit of {LARGEST_FILE:,} bytes")
        return yaml.load(content, _Loader)
    except OSError as error:
        raise CanterError(f"cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, hint = (f", line {mark.line + 1}", _invisible_cause(content, mark.line)) if mark else ("", "")
        raise CanterError(f"{path}{line}: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise CanterError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise CanterError(f"{path}: {error}.") from None


def _invisible_cause(content: bytes, line: int) -> str:
    """The parser may stumble only on the line after it."""
    lines = list(enumerate(content.splitlines(), 1))[max(line - 1, 0) : line + 1]
    for (number, text), (name, blank) in itertools.product(lines, ODD_BLANKS.items()):
        if blank.encode() in text:
            return f" Line {number} holds {name}: use plain spaces."
    return ""

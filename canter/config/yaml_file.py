"""Reads YAML as people write it: `1e-3` is a number, and a key given two values is a mistake."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from canter.common.errors import CanterError
from canter.config.typed_values import MAX_DEPTH, TOO_DEEP
from canter.config.values import NUMBER, as_number, as_typed_number
from canter.config.yaml_tags import python_value

TAG = "tag:yaml.org,2002:"
MAX_FILE_BYTES = 256 * 2**10
MAX_EXPANSION = 5_000_000  # characters, with every alias written out
COST_OF_A_VALUE = 10  # the characters that each value counts for, beyond its own
ODD_BLANKS = {"a tab": "\t", "a no-break space": "\N{NO-BREAK SPACE}"}


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # of each finished node: its size and its height
        self.repeats: dict[yaml.Node, yaml.ScalarNode] = {}  # of each node: its first key with two values
        self.anchored: set[yaml.Node] = set()

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        def refuse(problem: str) -> yaml.MarkedYAMLError:
            return yaml.MarkedYAMLError(problem=problem, problem_mark=start.start_mark)

        start = self.peek_event()
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise refuse(TOO_DEEP)
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if not isinstance(start, yaml.AliasEvent):
            self._extents[node] = self._extent(node)
            if repeat := self._first_repeat(node):
                self.repeats[node] = repeat
            if start.anchor:
                self.anchored.add(node)
        if node not in self._extents:
            raise refuse("an alias is inside its own anchor")
        size, height = self._extents[node]
        if self._depth + height > MAX_DEPTH:
            raise refuse(TOO_DEEP)
        if size > MAX_EXPANSION:
            raise refuse(f"its aliases expand beyond the limit of {MAX_EXPANSION:,} characters")
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return COST_OF_A_VALUE + len(node.value), 1
        children = itertools.chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes, heights = zip((COST_OF_A_VALUE, 0), *(self._extents[child] for child in children), strict=True)
        return sum(sizes), 1 + max(heights)

    def _first_repeat(self, node: yaml.Node) -> yaml.ScalarNode | None:
        if isinstance(node, yaml.ScalarNode):
            return None
        if not isinstance(node, yaml.MappingNode):
            return next((self.repeats[child] for child in node.value if child in self.repeats), None)
        inner = (self.repeats[value] for _, value in node.value if value in self.repeats)
        return next(itertools.chain(_repeated_keys(node), inner), None)


def _repeated_keys(node: yaml.MappingNode) -> Iterator[yaml.ScalarNode]:
    """Yield the keys that occurred earlier in the mapping with a different value."""
    seen: dict[tuple[str, str], yaml.Node] = {}
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode) and key.tag != TAG + "merge":
            first = seen.setdefault((key.tag, key.value), value)
            if first is not value and _comparable(first) != _comparable(value):
                yield key


def _comparable(node: yaml.Node) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return node.value.lower() if node.tag == TAG + "bool" else as_number(node.value)
    if isinstance(node, yaml.SequenceNode):
        return list(map(_comparable, node.value))
    return {repr(_comparable(key)): _comparable(value) for key, value in node.value}


def _float(loader: _Loader, node: Any) -> float:
    """Read `!!float 1e5`, which is how RL Zoo's files write a count."""
    number = as_typed_number(node.value)
    return number if isinstance(number, float) else loader.construct_yaml_float(node)


# YAML 1.1 reads 1e-3 as text, 010 as 8, 1:30 as 90 and 2020-01-01 as a date. None of these is meant.
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag not in (TAG + "int", TAG + "float", TAG + "timestamp")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("!number", re.compile(NUMBER.pattern + "$"), list("-+.0123456789"))
_Loader.add_implicit_resolver(TAG + "float", re.compile(r"[-+]?\.(inf|Inf|INF|nan|NaN|NAN)$"), list("-+."))
_Loader.add_implicit_resolver(TAG + "int", re.compile(r"0x[0-9a-fA-F]+$"), ["0"])
_Loader.add_constructor("!number", lambda _, node: as_typed_number(node.value))
_Loader.add_constructor(TAG + "float", _float)
_Loader.add_multi_constructor(TAG + "python/", python_value)


class Document(NamedTuple):
    """A parsed YAML file, with what is needed to report mistakes in the part that is used."""

    path: Path
    content: Any
    repeat: yaml.ScalarNode | None  # the first key anywhere that has two values
    # These are by top-level key.
    lines: dict[str, int]
    repeats: dict[str, yaml.ScalarNode]
    anchored: set[str]

    def refuse_repeats(self, key: str | None = None) -> None:
        """Refuse a key with two values, under the top-level `key` or, without one, anywhere."""
        if repeat := self.repeat if key is None else self.repeats.get(key):
            raise CanterError(f"{self.path}, line {repeat.start_mark.line + 1}: '{repeat.value}' is given twice.")


def read_yaml(path: Path) -> Any:
    document = read_document(path)
    document.refuse_repeats()
    return document.content


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        return _document(path, _Loader(content))
    except OSError as error:
        raise CanterError(f"cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, hint = (f", line {mark.line + 1}", _hint(content, mark.line)) if mark else ("", "")
        raise CanterError(f"{path}{line}: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise CanterError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise CanterError(f"{path}: {error}.") from None


def _document(path: Path, loader: _Loader) -> Document:
    if (root := loader.get_single_node()) is None:
        return Document(path, None, None, {}, {}, set())
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    pairs = [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]
    lines = {key.value: key.start_mark.line + 1 for key, _ in pairs}
    repeats = {key.value: loader.repeats[value] for key, value in pairs if value in loader.repeats}
    repeats |= {key.value: key for key in _repeated_keys(yaml.MappingNode(root.tag, pairs))}
    anchored = {key.value for key, value in pairs if value in loader.anchored}
    return Document(path, loader.construct_document(root), loader.repeats.get(root), lines, repeats, anchored)


def _hint(content: bytes, line: int) -> str:
    """Look for a common slip on this line and the one before, since the parser may fail a line late."""
    lines = list(enumerate(content.splitlines(), 1))[max(line - 1, 0) : line + 1]
    for number, text in lines:
        if re.search(rb": *\[.*\] *[*+]", text):
            return f" Put the arithmetic on line {number} in quotes."
    for (number, text), (name, blank) in itertools.product(lines, ODD_BLANKS.items()):
        if blank.encode() in text:
            return f" Line {number} holds {name}: use plain spaces."
    return ""

"""Reads YAML as people write it: `1e-3` is a number, and a key given twice is a mistake."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from canter.config.values import NUMBER, as_number
from canter.errors import CanterError

TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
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
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise CanterError(f"cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise CanterError(f"{path}{line}: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        raise CanterError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (ValueError, TypeError) as error:
        raise CanterError(f"{path}: {error}.") from None

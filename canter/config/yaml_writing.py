"""Writes settings as a YAML config, from which `-conf` reads the same values again."""

import re
from typing import Any

import numpy as np
import yaml

from canter.config.values import NUMBER
from canter.config.variables import VARIABLE


def dump_config(settings: dict[str, Any]) -> str:
    """Return the YAML text. Keys keep their order, and text that looks like a number or a variable stays text."""
    return yaml.dump(_escaped(settings), Dumper=_Dumper, sort_keys=False, default_flow_style=None)


def _escaped(value: Any) -> Any:
    if type(value) is dict:
        return {key: _escaped(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_escaped, value))
    return VARIABLE.sub(r"$\g<0>", value) if type(value) is str else value


class _Dumper(yaml.Dumper):
    def represent_float(self, data: float) -> yaml.ScalarNode:
        """Write a round float like 1.0e+05, which may be read back as an integer, unlike 100000.0."""
        if data % 1000 == 0 and data:
            return self.represent_scalar("tag:yaml.org,2002:float", np.format_float_scientific(data, trim="0"))
        return super().represent_float(data)


_Dumper.add_representer(float, _Dumper.represent_float)
# PyYAML quotes the text that its resolvers would take for something else.
_Dumper.add_implicit_resolver("!number", re.compile(NUMBER.pattern + "$"), list("-+.0123456789"))

"""Turns the keys of a Dict space into names that torch accepts for modules."""

from torch import nn

ATTRIBUTES_OF_A_MODULE = frozenset(dir(nn.ModuleDict()))


def module_name(key: object) -> str:
    """SB3 keeps a module under each key, and torch refuses a name that is empty, has a dot, or is a method's."""
    name = str(key).replace(".", "%2E")
    return f"{name}%" if not name or name in ATTRIBUTES_OF_A_MODULE else name

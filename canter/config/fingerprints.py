"""Digests of objects that have no source file of their own, such as a notebook's class or a lambda.

A pickle would not do, since it holds file names, line numbers and random ids. Where an object cannot be read, its
fingerprint is unique to it. So two fingerprints may differ needlessly, but equal ones mean equal code and data.
"""

import contextlib
import dis
import functools
import hashlib
import sys
import uuid
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym

SCRIPTS = ("__main__", "__mp_main__")  # the second is what a worker process calls the script that started it
PLAIN_TYPES = (type(None), bool, int, float, complex, str, type(Ellipsis))
# What Python puts in a class, and what tells only where and how it was written.
NOT_BEHAVIOUR = {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl"}
NOT_BEHAVIOUR |= {"__annotations__", "__annotate_func__", "__annotations_cache__", "__dataclass_fields__"}
READING_A_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_THIS_PROCESS = uuid.uuid4().hex


class Fingerprint(NamedTuple):
    digest: str
    modules: tuple[str, ...]  # those that it uses by name. Their contents are not in the digest
    env_ids: tuple[str, ...] = ()  # those among its strings. Nor are their registrations


def import_path(value: object) -> str | None:
    """Return `module:Name` if that path leads to this very object."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str)):
        return None
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{'__main__' if module in SCRIPTS else module}:{name}" if found is value else None


def fingerprint(value: object) -> Fingerprint:
    """Digest an object's code and data, and those of all that it refers to in its script or notebook."""
    digest, modules, env_ids = hashlib.sha256(), set[str](), set[str]()
    seen: dict[int, tuple[int, object]] = {}  # it holds each object, or another could take its id
    pending = [value]
    while pending:
        part = pending.pop()
        if type(part) in PLAIN_TYPES:
            digest.update(ascii(part).encode())
            env_ids.update([part] if part in gym.registry else ())
        elif type(part) in (bytes, bytearray):
            digest.update(hashlib.sha256(part).digest())  # type: ignore[arg-type]
        elif name := _name_in_a_module(part):
            digest.update(name.encode())
            modules.add(name.partition(":")[0])
        elif id(part) in seen and type(part) not in (tuple, frozenset):  # Python shares equal constants as it likes
            digest.update(f"#{seen[id(part)][0]}".encode())
        else:
            seen.setdefault(id(part), (len(seen), part))
            pending += (parts := _parts_of(part))
            modules.update(_imports_in(part) if isinstance(part, CodeType) else ())
            digest.update(f"{type(part).__name__}({len(parts)})".encode())
        digest.update(b",")
    return Fingerprint(digest.hexdigest()[:16], tuple(sorted(modules)), tuple(sorted(env_ids)))


def _name_in_a_module(value: object) -> str | None:
    if isinstance(value, ModuleType):
        return value.__name__
    path = import_path(value) if callable(value) else None
    return None if path is None or path.startswith("__main__:") else path


def _parts_of(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (dict, MappingProxyType):
        return list(value.items())
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    if isinstance(value, CodeType):
        arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
        return [value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, *arguments]
    if isinstance(value, FunctionType):
        used = {name: value.__globals__[name] for name in _names_in(value.__code__) if name in value.__globals__}
        cells = [_contents(cell) for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, used]
    if isinstance(value, type):
        members = sorted((name, part) for name, part in vars(value).items() if name not in NOT_BEHAVIOUR)
        return [value.__name__, value.__bases__, members]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, functools.cached_property):
        return [value.func]
    is_tensor = isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))
    if is_tensor:  # its pickle holds an address
        with contextlib.suppress(TypeError):  # NumPy lacks its dtype or its layout
            return [type(value), value.requires_grad, value.numpy(force=True)]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock, a socket or a simulator's handle
        return [type(value), _THIS_PROCESS, id(value)]
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__wrapped__", None)]  # such as a function under `functools.cache`
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the global names that code reads. `self.model` must not bring in a notebook's variable `model`."""
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in READING_A_GLOBAL)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _imports_in(code: CodeType) -> Iterator[str]:
    """Yield what a function imports in its body. Not every name after `from module import` is a module."""
    module = ""
    for each in dis.get_instructions(code):
        if each.opname == "IMPORT_NAME":
            yield (module := each.argval)
        elif each.opname == "IMPORT_FROM":
            yield f"{module}.{each.argval}"


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None

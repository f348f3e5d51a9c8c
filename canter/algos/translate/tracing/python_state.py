"""The Python side of a `forward`: the attributes, globals and objects that it reads, which a trace takes as fixed.

Each line of the user's code is looked at before it runs. Its names lead to all that it can read, and that is noted, so
that a later change is noticed. A line that would assign to any of it, or reach the world outside, does not run.
"""

import argparse
import collections
import contextlib
import dis
import enum
import functools
import gc
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from canter.algos.alterations import alteration_of
from canter.algos.translate.errors import Untraceable
from canter.algos.translate.tracing.purity import IMPURE, REFUSED_ATTRIBUTES, is_library, is_pure, parts_of
from canter.algos.translate.tracing.snapshot import Snapshot

NUMBERS = bool, int, float, complex, np.generic
FIXED: tuple[type, ...] = (
    *(str, bytes, type(None), type(...), slice, range, enum.Enum, weakref.ref, types.UnionType, types.GenericAlias),
    *(torch.dtype, torch.device, torch.memory_format, torch.layout, torch.finfo, np.dtype, np.ufunc, spaces.Space),
)
CONTAINERS = list, dict, set, collections.deque
PLAIN_BASES = object, types.SimpleNamespace, argparse.Namespace, argparse.Namespace.__base__
TORCH_REGISTRIES = "_modules", "_parameters", "_buffers"
TORCH_INTERNALS = set(vars(nn.Module()))
ENTRY_POINTS = {"__call__", "forward", "forward_actor", "forward_critic"}
ASSIGNMENTS = "STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL"


class PythonState:
    """:param batch_size: That of one of the runs. It is a prime, by which its multiples can be told."""

    def __init__(self, module: nn.Module, batch_size: int) -> None:
        self.snapshot, self._batch_size = Snapshot(), batch_size
        self.is_reachable = False  # whether code that does not have the module, such as an env's, can change any of it
        self.compared_integers: set[int] = set()
        self._modules = set(module.modules())
        self._objects: dict[int, Any] = {}  # all that was visited
        self._owners: list[Any] = []  # those of them that have attributes
        self._names: set[str] = set()
        self._integers: dict[str, set[int]] = collections.defaultdict(set)  # by the names that lead to them
        self._lines: set[tuple[types.CodeType, int]] = set()
        self._looks_names_up = False
        self._import: types.FrameType | None = None
        for each in module.modules():
            self._visit(each, type(each).__name__, is_reachable=False)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Enclose a run of the module. Whatever that changes is put back, and refused."""
        tracer, collects = sys.gettrace(), gc.isenabled()
        gc.disable()  # or any object's finaliser could seem to be part of the module
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(tracer)
            if collects:
                gc.enable()
            if changed := self.snapshot.change():
                self.snapshot.restore()
                raise Untraceable(f"changes {changed}")

    def _on_call(self, frame: types.FrameType, event: str, _: Any) -> Any:
        if self._import:
            return None
        code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
        if code.co_name == "_find_and_load":  # an import, with any hooks that packages have added
            self._import = frame
            return self._on_import
        if code is torch.autograd.Function.apply.__func__.__code__:  # type: ignore[attr-defined]
            raise Untraceable(f"uses {frame.f_locals['cls'].__name__}, with a backward of its own")
        return None if is_library(package) or package == "sympy" else self._on_line

    def _on_import(self, frame: types.FrameType, event: str, _: Any) -> Any:
        self._import = None if event == "return" else frame
        return self._on_import

    def _on_line(self, frame: types.FrameType, event: str, _: Any) -> Any:
        instructions = _instructions(frame.f_code)[frame.f_lineno] if event == "line" else []
        if instructions and (line := (frame.f_code, frame.f_lineno)) not in self._lines:
            self._lines.add(line)
            for instruction in instructions:
                self._read(frame, instruction.opname, instruction.argval)
        if any(each.opname in ("COMPARE_OP", "CONTAINS_OP") for each in instructions):
            self._note_comparison(frame, [each.argval for each in instructions if each.opname.startswith("LOAD")])
        return self._on_line

    def _note_comparison(self, frame: types.FrameType, loaded: list[Any]) -> None:
        """Note a line's integers, if it seems to use the batch size."""
        loaded = [part for each in loaded for part in (each if isinstance(each, tuple | frozenset) else [each])]
        names, scope = {each for each in loaded if isinstance(each, str)}, frame.f_locals
        variables = {scope[name] for name in names if type(scope.get(name)) is int}
        sizes = {each for each in variables if each and each % self._batch_size == 0}
        if sizes or "len" in names or (names & {"shape", "size"} and 0 in loaded):
            integers = [*loaded, *(each for name in names for each in self._integers[name])]
            self.compared_integers |= {each for each in integers if type(each) is int} | (variables - sizes)

    def _read(self, frame: types.FrameType, operation: str, name: Any) -> None:
        if operation in ASSIGNMENTS:
            raise Untraceable(f"sets the {'attribute' if 'ATTR' in operation else 'global'} {name}")
        if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            self._look_up(frame.f_globals, name, name, is_reachable=True)
            if name not in frame.f_globals:
                self._visit(frame.f_builtins.get(name), name, is_reachable=False)
            if name in ("getattr", "hasattr", "vars"):
                self._looks_names_up = True
                self._add_names({each for each in frame.f_code.co_consts if isinstance(each, str)})
        elif operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            if name in REFUSED_ATTRIBUTES:
                raise Untraceable(f"uses .{name}")
            self._add_names({name})
        elif operation == "IMPORT_NAME":
            if name not in sys.modules:
                raise Untraceable(f"imports {name}")
            for each in (name, name.partition(".")[0]):
                self._visit(sys.modules[each], each, is_reachable=False)

    def _add_names(self, names: set[str]) -> None:
        names, self._names = names - self._names, self._names | names
        for owner in list(self._owners) if names or self._looks_names_up else ():
            self._read_attributes(owner, names)

    def _read_attributes(self, owner: Any, names: set[str]) -> None:
        """A name may be that of any object's attribute, so each is looked up in each."""
        if isinstance(owner, types.ModuleType) and is_pure(owner.__name__):
            for name in names & IMPURE & set(dir(owner)):
                raise Untraceable(f"uses {owner.__name__}.{name}")
            for name in names & vars(owner).keys():
                if isinstance(vars(owner)[name], types.ModuleType) and is_pure(vars(owner)[name].__name__):
                    self._visit(vars(owner)[name], name, is_reachable=False)
            return
        kind, is_module = owner if isinstance(owner, type) else type(owner), isinstance(owner, nn.Module)
        tables = [] if owner is kind else [vars(owner), *(vars(owner)[each] for each in TORCH_REGISTRIES if is_module)]
        classes = [vars(each) for each in kind.__mro__ if not is_library(each.__module__)]
        if self._looks_names_up or (
            is_module and is_library(type(owner).forward.__module__)
        ):  # it may read any of them
            names = names.union(*tables, *classes)
        is_own, title = is_module and owner in self._modules, getattr(owner, "__name__", kind.__name__)
        names = {name for name in names if name == "__call__" or not name.startswith("__")} - {"_abc_impl"}
        for name in names - (TORCH_INTERNALS if is_own else TORCH_INTERNALS - {"training"}):
            # Where a class has the name, or the code asks whether it exists, it also matters where it is missing.
            matters_anywhere = self._looks_names_up or any(name in table for table in classes)
            for table in (*tables, *classes):
                if matters_anywhere or name in table:
                    is_reachable = not (is_own and any(table is each for each in tables))
                    self._look_up(table, name, f"{title}.{name}", is_reachable)

    def _look_up(self, table: Any, name: str, path: str, is_reachable: bool) -> None:
        self.snapshot.add_entry(table, name, path)
        if type(value := table.get(name)) is int:
            self._integers[name].add(value)
        self._visit(value, path, is_reachable)

    def _visit(self, value: Any, path: str, is_reachable: bool) -> None:
        if isinstance(value, (*NUMBERS, np.ndarray, Tensor)) and not isinstance(value, nn.Parameter):
            self.is_reachable |= is_reachable or isinstance(value, np.ndarray)
        if isinstance(value, (*NUMBERS, *FIXED, nn.Parameter)) or id(value) in self._objects:
            return
        self._objects[id(value)] = value
        if isinstance(value, Tensor):
            self.snapshot.add_tensor(value, path)
        elif isinstance(value, np.ndarray):
            self.snapshot.add_array(value, path)
        elif isinstance(value, (*CONTAINERS, tuple, frozenset)):
            if is_mutable := isinstance(value, CONTAINERS):
                self.snapshot.add_container(value, path)
            for each in list(value.values() if isinstance(value, dict) else value):
                self._visit(each, path, is_reachable or is_mutable)
            if hasattr(value, "__dict__") and not is_library(type(value).__module__):
                self._visit_owner(value, path)
        elif (parts := parts_of(value)) is not None:
            for each in parts:
                self._visit(each, path, is_reachable=False)
            self._visit_code(value, path)
        else:
            self._visit_owner(value, path)

    def _visit_code(self, code: Any, path: str) -> None:
        if isinstance(code, types.FunctionType) and not is_library(code.__globals__.get("__name__", "")):
            for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # if the variable has no value
                    self._visit(cell.cell_contents, name, is_reachable=True)
                    self.snapshot.add_cell(cell, name)
        elif isinstance(code, types.FunctionType | types.BuiltinFunctionType):
            home = code.__module__ or type(getattr(code, "__self__", None)).__module__
            if not is_pure(home) or code.__name__ in IMPURE:
                raise Untraceable(f"uses {path}")

    def _visit_owner(self, owner: Any, path: str) -> None:
        kind = owner if isinstance(owner, type) else type(owner)
        if isinstance(owner, nn.Module):
            if alteration := alteration_of(owner):
                raise Untraceable(f"has {alteration}")
        elif isinstance(owner, types.ModuleType):
            if is_library(owner.__name__) and not is_pure(owner.__name__):
                raise Untraceable(f"uses {owner.__name__}")
        elif callable(owner) and is_library(home := getattr(owner, "__module__", kind.__module__)):
            if not is_pure(home) or getattr(owner, "__name__", "") in IMPURE:
                raise Untraceable(f"uses {path}")
            return
        elif owner is not kind:
            bases = (each for each in kind.__mro__ if each not in (*PLAIN_BASES, *CONTAINERS, tuple))
            if not hasattr(owner, "__dict__") or any(is_library(each.__module__) for each in bases):
                raise Untraceable(f"uses {path}, a {kind.__name__}")  # whose state is out of sight
        self._owners.append(owner)
        self._read_attributes(owner, self._names | ENTRY_POINTS)
        for each in owner.children() if isinstance(owner, nn.Module) else ():
            self._visit(each, type(each).__name__, is_reachable=False)


@functools.lru_cache(maxsize=256)
def _instructions(code: types.CodeType) -> dict[int | None, list[dis.Instruction]]:
    by_line = collections.defaultdict(list)
    for each in dis.get_instructions(code):
        by_line[each.positions and each.positions.lineno].append(each)
    return by_line

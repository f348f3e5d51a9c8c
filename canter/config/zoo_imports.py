"""Lets a config that was written for RL Zoo import from `rl_zoo3` where that package is not installed."""

import contextlib
import functools
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from canter.common.errors import CanterError
from canter.config.aliases import resolve_alias
from canter.config.sb3_objects import zoo_linear_schedule

MODULES = ("rl_zoo3", "rl_zoo3.utils", "rl_zoo3.wrappers", "rl_zoo3.callbacks")


class _StandIns(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "rl_zoo3" or getattr(sys.modules.get("rl_zoo3"), "__loader__", self) is not self:
            return None
        if name not in MODULES:
            raise _missing(name)
        return ModuleSpec(name, self, is_package=name == "rl_zoo3")

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_stand_in, module.__name__)


@contextlib.contextmanager
def zoo_stand_ins() -> Iterator[None]:
    """Enclose an import of the user's code. An installed `rl_zoo3` is found first. No stand-in outlives the block."""
    sys.meta_path.append(finder := _StandIns())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in MODULES:
            if getattr(sys.modules.get(name), "__loader__", None) is finder:
                del sys.modules[name]


def _stand_in(module: str, name: str) -> Any:
    path = f"{module}.{name}"
    if name.startswith("_") or path in MODULES:
        raise AttributeError(name)
    if name in ("linear_schedule", "SimpleLinearSchedule"):
        return lambda initial_value: zoo_linear_schedule(initial_value).make()
    if (ours := resolve_alias(path)) == path:
        raise _missing(path)
    return pkgutil.resolve_name(ours)


def _missing(path: str) -> CanterError:
    return CanterError(f"Canter has no stand-in for RL Zoo's {path}. Remove that import, or install rl_zoo3.")

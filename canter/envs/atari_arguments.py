"""Notes the arguments of each of ale-py's vector envs, in whichever module makes it."""

import functools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

VECTOR_MODULE = "ale_py.vector_env"
MADE_WITH = "canter_made_with"  # the attribute of an AtariVectorEnv that holds its keyword arguments


def note_vector_env_arguments() -> None:
    """An `AtariVectorEnv` does not tell whether it clips rewards, so its constructor is made to keep its arguments."""
    if VECTOR_MODULE in sys.modules:
        _wrap_constructor(sys.modules[VECTOR_MODULE])
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == VECTOR_MODULE else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _wrap_constructor(module)


def _wrap_constructor(module: Any) -> None:
    construct = module.AtariVectorEnv.__init__

    @functools.wraps(construct)
    def construct_and_note(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        setattr(self, MADE_WITH, kwargs)

    module.AtariVectorEnv.__init__ = construct_and_note

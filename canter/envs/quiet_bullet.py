"""Keeps PyBullet from printing `pybullet build time` when it is imported, and `argv[0]=` when it connects.

Any package may be the first to import it, in any worker, so this hooks the import itself.
"""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

NAME = "pybullet"
BANNER = re.compile(rb"pybullet build time: .*\n")
PIPE_BYTES = 2**16


def quiet_pybullet() -> None:
    if NAME in sys.modules:
        _drop_empty_options(sys.modules[NAME])
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == NAME else None
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        with _without_banner() if sys.__stderr__ else contextlib.nullcontext():
            module = super().create_module(spec)
        _drop_empty_options(module)
        return module


@contextlib.contextmanager
def _without_banner() -> Iterator[None]:
    """Filter the banner out of file descriptor 2, since C code bypasses `sys.stderr`. Other output is passed on."""
    stderr, (reader, writer) = os.dup(2), os.pipe()
    os.dup2(writer, 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.write(writer, b"\0")  # so that the read cannot block
        written = os.read(reader, PIPE_BYTES).removesuffix(b"\0")
        for descriptor in (stderr, reader, writer):
            os.close(descriptor)
        if rest := BANNER.sub(b"", written):
            os.write(2, rest)


def _drop_empty_options(pybullet: Any) -> None:
    """PyBullet echoes its options, and its own BulletClient passes an empty one."""
    connect = pybullet.connect

    @functools.wraps(connect)
    def connect_quietly(*args: Any, options: str | None = None, **kwargs: Any) -> Any:
        return connect(*args, options=options, **kwargs) if options else connect(*args, **kwargs)

    pybullet.connect = connect_quietly

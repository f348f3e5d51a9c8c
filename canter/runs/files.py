"""Writes that either happen whole or leave the earlier file as it was, and versions of what is written."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from canter.errors import CanterError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        # A command may hold a path that is not UTF-8.
        file.write(text.encode(errors="surrogateescape"))


def check_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise CanterError(f"{path} has format version {found}, and this Canter reads up to {newest}. Upgrade Canter.")

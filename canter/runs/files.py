"""Writes that either happen whole or leave the earlier file as it was, and versions of what is written."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from canter.errors import CanterError


@contextlib.contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """A name to write to. The file takes the place of `path` once it is complete."""
    # Hidden, and in a form that no tool mistakes for an option, a protocol or a finished model.
    partial = path.absolute().with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with replacing_path(path) as partial, partial.open("w+b") as file:
        yield file


def prepare_output(path: Path) -> None:
    """Make sure that `path` can be written, before the work that it is to hold."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CanterError(f"cannot make the folder {path.parent}: {error.strerror}. Choose another file.") from None
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise CanterError(f"cannot write {path}. Choose another file.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        # A command may hold a path that is not UTF-8.
        file.write(text.encode(errors="surrogateescape"))


def check_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise CanterError(f"{path} has format version {found}, and this Canter reads up to {newest}. Upgrade Canter.")

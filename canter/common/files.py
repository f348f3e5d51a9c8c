"""Writes that either happen whole or leave the earlier file as it was, and versions of what is written."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from canter.common.errors import CanterError, RunError

PARTIAL = ".partial-"
MINARI = "minari:"  # starts the name of a dataset in Minari's own root folder


@contextlib.contextmanager
def replacing_path(path: Path, keep_suffix: bool = False) -> Iterator[Path]:
    """A name to write to. The file takes the place of `path` once it is complete and on the disk."""
    # Hidden, and in a form that no tool mistakes for an option, a protocol or a finished model.
    partial = path.absolute().with_name(f"{PARTIAL}{os.urandom(6).hex()}{path.suffix * keep_suffix}")
    try:
        yield partial
        with writing(path):
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        _sync_folder(partial.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with replacing_path(path) as partial, writing(path), partial.open("w+b") as file:
        yield file


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}.") from None


def _sync_folder(folder: Path) -> None:
    """So that after a power cut no later rename or removal has overtaken this one."""
    with contextlib.suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def prepare_output(path: Path) -> None:
    """Make sure that `path` can be written, before the work that it is to hold."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CanterError(f"cannot make the folder {path.parent}: {error.strerror}. Choose another file.") from None
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise CanterError(f"cannot write {path}. Choose another file.")


def write_bytes(path: Path, data: bytes | memoryview) -> None:
    with replacing(path) as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))  # a command may hold a path that is not UTF-8


def check_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise CanterError(f"{path} has format version {found}, and this Canter reads up to {newest}. Upgrade Canter.")


def by_number(path: Path) -> str:
    """A sort key that puts 9 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())


def lasting_name(dataset: str | os.PathLike[str]) -> str:
    """A dataset's, which holds in any working folder."""
    return str(dataset) if str(dataset).startswith(MINARI) else str(expanded(dataset).absolute())


def expanded(path: str | os.PathLike[str]) -> Path:
    """Only `~/` is special. A name such as `~draft` is itself."""
    return Path(path).expanduser() if f"{os.fspath(path)}/".startswith("~/") else Path(path)

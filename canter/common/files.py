"""Atomic writes, which either complete or leave the earlier file as it was, and helpers for paths."""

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
def atomic_path(path: Path, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield a temporary path, with `path`'s suffix if `keep_suffix`. Its file replaces `path` when the block ends."""
    # The name is hidden, and no tool mistakes it for an option, a protocol or a finished model.
    partial = path.absolute().with_name(f"{PARTIAL}{os.urandom(6).hex()}{path.suffix if keep_suffix else ''}")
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
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as partial, writing(path), partial.open("w+b") as file:
        yield file


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a RunError that names `path`."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}.") from None


def _sync_folder(folder: Path) -> None:
    """Flush a rename to the disk, so that after a power cut no later rename or removal has overtaken it."""
    with contextlib.suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def prepare_output(path: Path) -> None:
    """Make the folder of `path` and check that it is writable, before any long work starts."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CanterError(f"cannot make the folder {path.parent}: {error.strerror}. Choose another file.") from None
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise CanterError(f"cannot write {path}. Choose another file.")


def write_bytes(path: Path, data: bytes | memoryview) -> None:
    with atomic_write(path) as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))  # a command may hold a path that is not UTF-8


def check_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise CanterError(f"{path} has format version {found}, and this Canter reads up to {newest}. Upgrade Canter.")


def natural_sort_key(path: Path) -> str:
    """A sort key that puts 9 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())


def absolute_dataset_name(dataset: str | os.PathLike[str]) -> str:
    """Return a name for the dataset that is valid in any working folder."""
    return str(dataset) if str(dataset).startswith(MINARI) else str(expand_home(dataset).absolute())


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand a leading `~/`. A name such as `~draft` stays as it is."""
    return Path(path).expanduser() if f"{os.fspath(path)}/".startswith("~/") else Path(path)

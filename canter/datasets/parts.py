"""Finds and opens the parts of a dataset. A part is a plain or compressed file, or a member of a zip."""

import bz2
import contextlib
import functools
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import lz4.frame

from canter.common.errors import CanterError
from canter.common.files import natural_sort_key

TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson")
COMPRESSED: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".lz4": lz4.frame.open,
}
ZIP, PARQUET = ".zip", (".parquet", ".parq", ".pq")
# These may well hold episodes, so they are not passed over like a README.
UNREADABLE = (".tar", ".tgz", ".7z", ".rar", ".zst")
CHUNK_BYTES = 2**16


class Part(NamedTuple):
    file: Path
    size: int  # in bytes, outside any zip, but before its own compression is undone
    member: zipfile.ZipInfo | None = None

    def __str__(self) -> str:
        return f"{self.file} ({self.member.filename})" if self.member else str(self.file)

    @property
    def name(self) -> PurePath:
        return PurePath(self.member.filename) if self.member else self.file

    @property
    def compression(self) -> str:
        return suffix if (suffix := self.name.suffix.lower()) in COMPRESSED else ""

    @property
    def is_parquet(self) -> bool:
        return _without_compression(self.name).suffix.lower() in PARQUET

    @contextlib.contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
        """Yield its uncompressed bytes, and a function that tells how much of `size` has been read."""
        with reading_errors(self), contextlib.ExitStack() as cleanup:
            stored = _archive(self.file).open(self.member) if self.member else self.file.open("rb")
            cleanup.enter_context(stored)
            unpacked = cleanup.enter_context(COMPRESSED[self.compression](stored)) if self.compression else stored
            yield unpacked, stored.tell

    @contextlib.contextmanager
    def open_text(self) -> Iterator[tuple[IO[str], Callable[[], int]]]:
        with self.open() as (start, _):
            encoding = json.detect_encoding(start.read(4))  # UTF-8, or UTF-16 as PowerShell and Notepad write it
        with self.open() as (content, tell):
            yield io.TextIOWrapper(content, encoding, errors="replace"), tell


def is_data(path: PurePath) -> bool:
    """Whether a file's name suggests data. Hidden files, such as macOS's `._*`, never do."""
    inner = _without_compression(path).suffix.lower()
    is_only_compressed = path.suffix != "" and not inner
    return not path.name.startswith(".") and (
        inner in (*TEXT_SUFFIXES, ZIP, *PARQUET, *UNREADABLE) or is_only_compressed
    )


def parts_in(file: Path) -> list[Part]:
    with reading_errors(file):
        if file.suffix.lower() != ZIP:
            parts = [Part(file, file.stat().st_size)]
        else:
            members = (each for each in _archive(file).infolist() if not each.is_dir())
            parts = [Part(file, each.file_size, each) for each in members if _is_data_in_zip(PurePath(each.filename))]
    for part in parts:
        if (suffix := _without_compression(part.name).suffix.lower()) in (ZIP, *UNREADABLE):
            raise CanterError(f"cannot read {part}, which is a {suffix} file. Unpack it, and keep it elsewhere.")
    return sorted(parts, key=lambda part: natural_sort_key(Path(part.name)))


def without_copies(parts: list[Part]) -> list[Part]:
    """Drop the duplicates that arise when an archive lies beside its own contents.

    Two parts are duplicates if one is packed, they share a name, and one starts with the other. The longer one stays.
    """
    by_name: dict[str, list[Part]] = defaultdict(list)
    dropped: set[Part] = set()
    members, start_of = Counter(part.file for part in parts), functools.cache(_start_of)
    for part in sorted(parts, key=_is_packed):  # of equals, the plain one stays
        # A zip of one file may be named for it.
        names = sorted({_bare_name(part.name), _bare_name(part.file if members[part.file] == 1 else part.name)})
        namesakes = [other for name in names for other in by_name[name]] if _is_packed(part) else []
        for other in namesakes:
            may_be_one = start_of(part).startswith(start_of(other)) or start_of(other).startswith(start_of(part))
            if may_be_one and not {part, other} & dropped and (copy := _contained_one(part, other)):
                dropped.add(copy)
        for name in names:
            by_name[name].append(part)
    return [part for part in parts if part not in dropped]


def close_archives() -> None:
    _opened.cache_clear()


def _start_of(part: Part) -> bytes:
    with part.open() as (content, _):
        return content.read(CHUNK_BYTES)


def _contained_one(part: Part, other: Part) -> Part | None:
    with part.open() as (first, _), other.open() as (second, _):
        while True:
            with reading_errors(part):
                one = first.read(CHUNK_BYTES)
            two = second.read(CHUNK_BYTES)
            if one != two or not one:
                shorter = part if len(one) <= len(two) else other
                return shorter if two.startswith(one) or one.startswith(two) else None


def _is_packed(part: Part) -> bool:
    return bool(part.member or part.compression)


def _is_data_in_zip(path: PurePath) -> bool:
    return is_data(path) and not any(name.startswith(".") and name != ".." for name in path.parent.parts)


def _without_compression(path: PurePath) -> PurePath:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def _bare_name(path: PurePath) -> str:
    while path.suffix.lower() in (*TEXT_SUFFIXES, *COMPRESSED, ZIP, *PARQUET):
        path = path.with_suffix("")
    return path.name


def _archive(file: Path) -> zipfile.ZipFile:
    status = file.stat()
    return _opened(file.absolute(), status.st_mtime_ns, status.st_size)


@functools.lru_cache(2)
def _opened(file: Path, *_version: int) -> zipfile.ZipFile:
    """Open a zip. It is cached, since each opening reads the list of all its members."""
    return zipfile.ZipFile(file)


@contextlib.contextmanager
def reading_errors(place: object) -> Iterator[None]:
    try:
        yield
    except (OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise CanterError(f"cannot read {place}: {getattr(error, 'strerror', None) or error}.") from None

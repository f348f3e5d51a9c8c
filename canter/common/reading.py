"""Reads files that may be damaged or hostile, with limits on their size and errors that name the file."""

import contextlib
import csv
import io
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydantic

from canter.common.errors import CanterError, DamagedFileError, describe_validation_error

# A zip may unpack to this many bytes, or to this many times its own size. SB3 does not compress at all.
ALWAYS_UNPACKED, MAX_EXPANSION = 256 * 2**20, 10
LARGEST_METADATA = 64 * 2**20  # in bytes, for run.json, a checkpoint's JSON members and vecnormalize.pkl
ERRORS_FROM_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    csv.Error,
    pickle.UnpicklingError,
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file raises in the block into a DamagedFileError that names `path`."""
    try:
        yield
    except CanterError:
        raise
    except OSError as error:
        raise DamagedFileError(f"cannot read {path}: {error.strerror or error}.") from None
    except pydantic.ValidationError as error:
        raise DamagedFileError(f"{path} is damaged: {describe_validation_error(error)}") from None
    except ERRORS_FROM_DAMAGE as error:
        reason = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
        raise DamagedFileError(f"{path} is damaged, or is not what its name says: {reason}.") from None


def read_metadata(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(LARGEST_METADATA + 1)
    if len(data) > LARGEST_METADATA:
        raise CanterError(f"{path} is larger than the limit of {LARGEST_METADATA:,} bytes.")
    return data


class Archive(zipfile.ZipFile):
    """A zip or an npz, opened for reading after a check that it is not a zip bomb."""

    def __init__(self, path: Path) -> None:
        size = path.stat().st_size
        if not path.is_file():
            raise zipfile.BadZipFile("it is not a regular file")
        super().__init__(path)
        self.path, self._limit = path, max(ALWAYS_UNPACKED, MAX_EXPANSION * size)
        if min((member.header_offset for member in self.infolist()), default=0) > 0 and self._starts_as_a_zip():
            # Its own index is gone, and zipfile has found that of a zip inside it, such as torch's weights.
            self.close()
            raise zipfile.BadZipFile("its end is missing")
        self._check(self)

    def _starts_as_a_zip(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(4) == b"PK\x03\x04"

    def member(self, name: str) -> bytes:
        # Without a size, zipfile would unpack gigabytes from a member that understates its own.
        with self.open(name) as member:
            return member.read(self.getinfo(name).file_size + 1)

    def description(self, name: str) -> bytes:
        if self.getinfo(name).file_size > LARGEST_METADATA:
            raise CanterError(f"{self.path}: {name} is larger than the limit of {LARGEST_METADATA:,} bytes.")
        return self.member(name)

    def nested(self, name: str) -> io.BytesIO:
        """Read a member that may itself be a zip, as torch's and NumPy's files are, and check that zip too."""
        member = io.BytesIO(self.member(name))
        if zipfile.is_zipfile(member):
            self._check(zipfile.ZipFile(member))
        member.seek(0)
        return member

    def _check(self, archive: zipfile.ZipFile) -> None:
        members = archive.infolist()
        if (unpacked := sum(member.file_size for member in members)) > self._limit:
            raise CanterError(f"{self.path} would unpack to {unpacked:,} bytes, over its limit of {self._limit:,}.")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise CanterError(f"{self.path} is compressed in an unusual way. Pack it again as an ordinary zip.")


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path), Archive(path), np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)

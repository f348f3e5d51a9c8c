"""Writes progress.csv: SB3's layout, with a column for each key and a row for each time that metrics are logged."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from canter.common.errors import DamagedFileError
from canter.common.files import write_bytes, writing
from canter.common.tables import no_formula
from canter.runs.logs import Note, set_aside
from canter.runs.metrics import STEP, Row, Table, read_table

END = b"\r\n"  # of a row. A line break inside a cell is a bare \n, so rows can be widened without parsing them.
LONGEST_TEXT = 32_000  # Excel's cells hold 32,767 characters
NEEDS_QUOTES = re.compile(r"[^\w/.+-]")  # more than csv would quote, since SB3's users read with comment="#"


class MetricsFile:
    """Appends rows. New keys need a wider file, which replaces the old one in a single step."""

    def __init__(self, path: Path, note: Note) -> None:
        self._path, self._note = path, note
        self._keys = [STEP]
        self._size: int | None = None  # as this left the file

    def rewind(self, step: int) -> list[Row]:
        """Drop the rows after a step, and return those that stay."""
        table = self._read()
        self._write_anew(table.keys, rows := [row for row in table.rows if int(row[STEP]) <= step])
        return rows

    def append(self, rows: list[Row]) -> None:
        """Add all of the rows. After a RunError, none were added."""
        with writing(self._path):
            if not self._path.exists() or self._path.stat().st_size != self._size:  # new, or someone has edited it
                table = self._read()
                self._write_anew(table.keys, table.rows + rows)
            elif not set(self._keys).issuperset(set().union(*rows)):
                keys, earlier = _keys_of([self._keys, *rows]), self._path.read_bytes().partition(END)[2]
                widened = earlier.replace(END, b"," * (len(keys) - len(self._keys)) + END)
                self._replace(keys, widened + _lines(keys, rows))
            else:
                self._add(_lines(self._keys, rows))

    def _add(self, lines: bytes) -> None:
        assert self._size is not None
        try:
            with self._path.open("ab") as file:
                file.write(lines)
        except OSError:
            with contextlib.suppress(OSError), self._path.open("r+b") as file:
                file.truncate(self._size)  # a full disk may have taken half of a row
            raise
        self._size += len(lines)

    def _read(self) -> Table:
        table = Table([], [], [])
        with contextlib.suppress(DamagedFileError):
            if not self._path.exists() or not (table := read_table(self._path)).damaged_rows:
                return table
        self._note(set_aside(self._path))
        return table

    def _write_anew(self, keys: list[str], rows: list[Row]) -> None:
        keys = _keys_of([[STEP], keys, *rows])
        self._replace(keys, _lines(keys, [{key: text_cell(cell) for key, cell in row.items()} for row in rows]))

    def _replace(self, keys: list[str], lines: bytes) -> None:
        content = _lines(keys, [{key: text_cell(key) for key in keys}]) + lines
        write_bytes(self._path, content)
        self._keys, self._size = keys, len(content)


def text_cell(text: str) -> str:
    """Return text as a cell holds it. A number stays as it is, and nothing else can be taken for a formula."""
    with contextlib.suppress(ValueError):
        float(text)
        return text.strip()
    return str(no_formula(re.sub(r"\r\n?", "\n", text.replace("\0", " "))))[:LONGEST_TEXT]


def _keys_of(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(key for group in groups for key in group))


def _lines(keys: list[str], rows: Iterable[Mapping[str, str]]) -> bytes:
    lines = []
    for row in rows:
        cells = [row.get(key, "") for key in keys]
        if NEEDS_QUOTES.search("".join(cells)):
            cells = ['"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell for cell in cells]
        lines.append(",".join(cells).encode(errors="backslashreplace") + END)
    return b"".join(lines)

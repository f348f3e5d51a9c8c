"""Reads a monitor file, as SB3 writes it or as a spreadsheet saves it again."""

import csv
import itertools
import re
from pathlib import Path
from typing import NamedTuple

from canter.common.errors import DamagedFileError
from canter.common.reading import reading
from canter.runs.spreadsheet import DELIMITERS, decimal_mark, decoded, plain_number

COLUMNS = ("r", "l", "t")


class MonitorRow(NamedTuple):
    step: int  # the env's total steps at the episode's end, counted below any frame skip
    score: float
    seconds: float


def read_monitor(path: Path) -> list[MonitorRow]:
    with reading(path):
        cells = _cells(path, decoded(path.read_bytes()).splitlines(keepends=True))
    mark = decimal_mark(cell for row in cells.values() for cell in row)
    rows = [[_number(path, line, cell, mark) for cell in row] for line, row in cells.items()]
    for line, (_, length, _) in zip(cells, rows, strict=True):
        if not (length >= 0 and length.is_integer()):
            raise DamagedFileError(f"{path}, line {line}: the length {cells[line][1]} is not a whole number of steps.")
    rows.sort(key=lambda row: row[2])  # someone may have sorted them by their returns
    steps = itertools.accumulate(int(length) for _, length, _ in rows)
    return [MonitorRow(step, score, seconds) for step, (score, _, seconds) in zip(steps, rows, strict=True)]


def read_monitor_start(path: Path) -> float | None:
    try:
        with path.open("rb") as file:
            found = re.search(r't_start"+: *(\d+(?:\.\d+)?)', decoded(file.read(10_000)))
    except OSError:
        return None
    return float(found[1]) if found else None


def _cells(path: Path, lines: list[str]) -> dict[int, list[str]]:
    """Return each episode's return, length and seconds, by line number."""
    for (header, line), delimiter in itertools.product(enumerate(lines, 1), DELIMITERS):
        names = [name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter), [])]
        if set(COLUMNS) <= set(names):
            return _episodes(path, lines, header, delimiter, [names.index(name) for name in COLUMNS])
    if any(line.endswith("\n") and line.strip() and not line.startswith("#") for line in lines):
        raise DamagedFileError(f"{path} is damaged, or is not a monitor file: no line names the columns r, l and t.")
    return {}


def _episodes(path: Path, lines: list[str], header: int, delimiter: str, columns: list[int]) -> dict[int, list[str]]:
    episodes = {}
    reader = csv.reader(lines[header:], delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        line = header + reader.line_num
        cells = [row[column].strip() if column < len(row) else "" for column in columns]
        if not "".join(row).strip() or row[0].startswith("#{") or tuple(map(str.lower, cells)) == COLUMNS:
            continue
        if all(cells):
            episodes[line] = cells
        elif lines[line - 1].endswith(("\n", "\r")):  # a run that is going on may have written half of its last line
            raise DamagedFileError(f"{path}, line {line}: an episode needs its r, l and t, and one is missing.")
    is_cut = len(lines) in episodes and not lines[-1].endswith(("\n", "\r"))
    if is_cut and len(episodes) > 1 and _lost_digits(*list(episodes.values())[-2:]):
        episodes.popitem()
    return episodes


def _lost_digits(before: list[str], last: list[str]) -> bool:
    """Whether the last line ends before the decimals of its seconds."""
    return not re.search(r"[.,]\d", last[2]) and bool(re.search(r"[.,]\d", before[2]))


def _number(path: Path, line: int, cell: str, mark: str | None) -> float:
    if mark is None and "," in cell:
        raise DamagedFileError(
            f"{path}, line {line}: the comma in {cell} may mark decimals or thousands. Save it with decimal points."
        )
    try:
        return float(plain_number(cell, mark or "."))
    except ValueError:
        kind = "commas" if mark == "," else "points"
        raise DamagedFileError(f"{path}, line {line}: '{cell}' is not a number with decimal {kind}.") from None

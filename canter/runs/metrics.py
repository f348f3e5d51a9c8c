"""Reads progress.csv, as Canter or SB3 writes it, or as a spreadsheet saves it again."""

import csv
import io
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from canter.common.errors import DamagedFileError
from canter.common.reading import reading
from canter.runs.curves import Curve
from canter.runs.spreadsheet import DELIMITERS, decimal_mark, decoded, plain_number

PROGRESS = "progress.csv"
STEP = "time/total_timesteps"
LOCAL_NUMBER = re.compile(r"[-\N{MINUS SIGN}]?\d[\d.,'\s]*([eE][-+]?\d+)?")
AS_SB3_WRITES = re.compile(r"tensor\(\[?([^\s,\])]+)\]?\)|\[([^\s,\]]+)\]")  # a tensor or an array of one number
TRUTH = {"true": 1.0, "false": 0.0}
CELLS_TO_TELL_THE_MARK = 5000

Row = dict[str, str]  # the cells that are not empty, by key


class Table(NamedTuple):
    keys: list[str]
    rows: list[Row]  # numbers have decimal points, and each row has a whole number as its step
    damaged_rows: list[int]  # those that could not be read


def read_metrics(path: Path) -> dict[str, Curve]:
    """Read the curve of each key that has numbers. A run without a progress.csv has none.

    :param path: A run's folder, or a progress.csv under any name.
    """
    if path.is_dir() and not (path := path / PROGRESS).exists():
        return {}
    table = read_table(path)
    if table.damaged_rows:
        raise DamagedFileError(f"{path}, row {table.damaged_rows[0]}: its cells do not fit the columns.")
    points: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for row in sorted(table.rows, key=lambda row: int(row[STEP])):
        step = int(row[STEP])
        for key, cell in row.items():
            if (value := _as_number(cell)) is not None:
                points[key].append((step, value))
    return {key: Curve(*map(np.array, zip(*points[key], strict=True))) for key in sorted(points)}


def read_table(path: Path) -> Table:
    """Read the rows. One without a step, as SB3 writes for a callback's own dump, gets that of the row before."""
    with reading(path):
        if path.exists() and not path.is_file():
            raise DamagedFileError(f"{path} is not a regular file.")
        text = decoded(path.read_bytes())
        if not text.strip():
            return Table([], [], [])
        keys, delimiter, lines = _header(path, text)
        cells = dict(enumerate(csv.reader(lines, delimiter=delimiter), 2))  # numbered as in a spreadsheet
    if cells and not text.endswith(("\n", "\r")):  # a run that is going on, or was killed, may be inside that line
        number, last = cells.popitem()
        if len(last) == len(keys) and keys[-1] != STEP:
            cells[number] = [*last[:-1], ""]
    mark = _mark_of(itertools.chain.from_iterable(cells.values()), delimiter)
    table, step = Table([key for key in keys if key], [], []), 0.0
    for number, line in cells.items():
        row = {key: cell for key, cell in zip(keys, line, strict=False) if key and cell}
        if not row:
            continue
        if mark:
            row = {key: plain_number(cell, mark) if LOCAL_NUMBER.fullmatch(cell) else cell for key, cell in row.items()}
        found = _as_number(row[STEP]) if STEP in row else step
        if any(line[len(keys) :]) or found is None or not 0 <= found < math.inf:
            table.damaged_rows.append(number)
        else:
            step = found
            table.rows.append(row | {STEP: str(round(step))})
    return table


def _header(path: Path, text: str) -> tuple[list[str], str, io.StringIO]:
    """Return the keys, the delimiter, and the lines that follow the keys."""
    lines = io.StringIO(re.sub(r"\Asep=.\r?\n", "", text), newline="")  # Excel's hint at the delimiter
    for delimiter in DELIMITERS:
        lines.seek(0)
        # The apostrophe keeps a spreadsheet from running a key as a formula.
        keys = [re.sub(r"^'(?=\s*[-=+@])", "", key.strip()) for key in next(csv.reader(lines, delimiter=delimiter))]
        if STEP in keys:
            return keys, delimiter, lines
    raise DamagedFileError(f"{path} is damaged, or is not a {PROGRESS}: its first line has no column {STEP}.")


def _mark_of(cells: Iterable[str], delimiter: str) -> str | None:
    """Return the decimal mark of most numbers, or None if all are as Python writes them."""
    numbers = filter(LOCAL_NUMBER.fullmatch, (cell for cell in cells if "," in cell or "." in cell))
    sample = list(itertools.islice(numbers, CELLS_TO_TELL_THE_MARK))
    if delimiter == "," and not any("," in cell for cell in sample):
        return None
    votes = Counter(decimal_mark([cell]) for cell in sample if not re.fullmatch(r"-?[1-9]\d{0,2}([.,]\d{3})+", cell))
    return max(",." if delimiter == ";" else ".,", key=votes.__getitem__)


def _as_number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        found = AS_SB3_WRITES.fullmatch(cell)
        return _as_number(found[1] or found[2]) if found else TRUTH.get(cell.lower())

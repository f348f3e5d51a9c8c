"""Turns stored settings into plain values, and rows into a table of text."""

from collections.abc import Sequence
from typing import Any

from canter.common.text import Name
from canter.config.credentials import SECRET
from canter.config.typed_values import NAME, from_data, tag_of


def plain_value(data: Any) -> Any:
    """Return a stored setting as a Python value. Nothing is imported: a class stays its path, and a secret hidden."""
    return from_data(_without_code(data))


def _without_code(data: Any) -> Any:
    if (tag := tag_of(data)) in (NAME, SECRET):
        return Name(data[tag]) if tag == NAME else data[tag]["shown"]
    if isinstance(data, dict):
        return {key: _without_code(part) for key, part in data.items()}
    return list(map(_without_code, data)) if isinstance(data, list) else data


def as_table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = [[_as_cell(value) for value in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _as_cell(value: Any) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

"""Writes tables as CSV and Markdown, escaped so that a user's text cannot become a formula or markup."""

import csv
import html
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(no_formula, columns))
    writer.writerows([no_formula(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def as_markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(map(markdown_text, cells)) + " |\n"

    return line(headings) + "|---" * len(headings) + "|\n" + "".join(map(line, rows))


def markdown_text(text: str) -> str:
    return re.sub(r"[\\|`*~$]|\b_|_\b|(?<=\])[(\[:]", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def no_formula(cell: object) -> object:
    """Quote text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

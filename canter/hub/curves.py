"""Packs a run's curves as train_eval_metrics.zip. Only numbers and the names of columns go in."""

import csv
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np

from canter.common.errors import is_secret_name
from canter.common.reading import read_arrays, reading
from canter.hub.leaks import Leaks
from canter.hub.model_zip import zip_of
from canter.runs.folder import RunFolder
from canter.runs.monitor_file import read_monitor, read_monitor_start

NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)|true|false", re.IGNORECASE)


def curves_zip(run: RunFolder | None, env_id: str, leaks: Leaks) -> bytes:
    """A lone checkpoint has no run, and gets an empty zip, since RL Zoo's download needs one."""
    members = {}
    if run and run.evaluations.is_file():
        arrays = {name: array for name, array in read_arrays(run.evaluations).items() if array.dtype.kind in "biuf"}
        np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
        members[run.evaluations.name] = content.getvalue()
    for path in sorted(run.path.glob("*.csv")) if run else ():
        with reading(path):
            if re.fullmatch(r"(\d+\.)?monitor\.csv", path.name):
                members[path.name] = _monitor(path, env_id, leaks).encode()
            elif path.name == "progress.csv":
                members[path.name] = _numbers_only(_lines(path), leaks).encode()
    return zip_of(members, zipfile.ZIP_DEFLATED)


def _monitor(path: Path, env_id: str, leaks: Leaks) -> str:
    lines = _lines(path)[1:]
    if not (lines and lines[0].startswith("r,l,t")):  # a spreadsheet has saved it again
        rows = read_monitor(path)
        lengths = np.diff([0, *(row.step for row in rows)])
        lines = ["r,l,t", *(f"{row.score},{n},{row.seconds}" for row, n in zip(rows, lengths, strict=True))]
    header = json.dumps({"t_start": read_monitor_start(path) or 0.0, "env_id": env_id})
    return f"#{header}\n{_numbers_only(lines, leaks)}"


def _lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8", errors="replace")
    return text[: text.rfind("\n") + 1].splitlines(keepends=True)  # a run that is going on may have written half a line


def _numbers_only(lines: list[str], leaks: Leaks) -> str:
    """Empty each cell of text, which an env or a callback may have filled with anything."""
    names, *rows = [row for row in csv.reader(lines) if row] or [[]]
    kept = [index for index, name in enumerate(names) if not (is_secret_name(name) or leaks.in_setting("", name))]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(names[index] for index in kept)
    for row in rows:
        writer.writerow(row[index] if index < len(row) and NUMBER.fullmatch(row[index]) else "" for index in kept)
    return text.getvalue()

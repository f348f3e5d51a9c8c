"""Writes the figures and their data, and removes the figures that an earlier report left."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canter.benchmarking.curves import curve_of, time_limits
from canter.benchmarking.figures.canvas import Drawing, Point
from canter.benchmarking.results import Comparison
from canter.common.files import write_bytes, write_text, writing
from canter.common.tables import no_formula

FOLDER, POINTS, EVALUATIONS = "figures", "curves.csv", "evaluations.csv"
CREATOR = "Canter report"
METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"Creator": CREATOR, "CreationDate": None},
    "svg": {"Creator": CREATOR, "Date": None},
    "png": {"Software": CREATOR},
}
OUR_NAMES = re.compile(r"(curves(_by_seconds)?(_page\d+)?|iqm_curves|aggregates|profiles|improvement)\.(pdf|svg|png)")
POINT_COLUMNS = (
    *("figure", "statistic", "env", "method", "other_method"),
    *("steps", "seconds", "share_of_steps", "threshold"),
    *("value", "low", "high", "seeds", "failed"),
)
EVALUATION_COLUMNS = ("env", "method", "seed", "run", "status", "steps", "seconds", "value")


class Chart(NamedTuple):
    name: str
    title: str
    caption: str
    svg: bytes
    width: float  # in inches, on paper


def save(drawing: Drawing, folder: Path) -> Chart:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    contents = {}
    for suffix, metadata in METADATA.items():
        drawing.figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
        contents[suffix] = content.getvalue()
        write_bytes(folder / f"{drawing.name}.{suffix}", contents[suffix])
    return Chart(drawing.name, drawing.title, drawing.caption, contents["svg"], drawing.figure.get_figwidth())


def remove_others(folder: Path, charts: Iterable[Chart]) -> None:
    """Remove each other file that has both the name of one of our figures, and our mark in its metadata."""
    current = {chart.name for chart in charts}
    for path in folder.glob("*"):
        if path.stem not in current and OUR_NAMES.fullmatch(path.name) and path.is_file():
            with writing(path):
                if CREATOR.encode() in path.read_bytes():
                    path.unlink()


def write_points(path: Path, points: Iterable[Point]) -> None:
    rows = ([no_formula(point.get(name)) for name in POINT_COLUMNS] for point in points)
    write_text(path, _as_csv([POINT_COLUMNS, *rows]))


def write_evaluations(path: Path, comparison: Comparison) -> None:
    lines, limits = [_as_csv([EVALUATION_COLUMNS])], time_limits(comparison)
    for number, run in enumerate(comparison.results):
        if (curve := curve_of(run, comparison.measure, limits.get(run.task))) is not None:
            start = _as_csv([[no_formula(run.task), no_formula(run.method), run.seed, number, run.status]]).rstrip()
            # There may be a million rows, and numbers need no escaping.
            rows = (f"{step:.0f},{seconds},{value}".replace("nan", "") for step, seconds, value in curve.T.tolist())
            lines.append("".join(f"{start},{row}\r\n" for row in rows))
    write_text(path, "".join(lines))


def _as_csv(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()

"""Writes and reads evaluations.npz, in RL Zoo's format: one row for each evaluation."""

import itertools
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from canter.common.files import atomic_write
from canter.common.reading import read_arrays, reading

FLAGS = "successes", "stuck", "cut"


class Scores(BaseModel):
    """The results of one evaluation, with one entry per episode in each list."""

    returns: list[float]
    lengths: list[int]
    successes: list[bool] | None = None  # None where the env reports no `is_success`
    stuck: list[bool] | None = None  # None without `stuck_after`
    cut: list[bool] | None = None  # None where every episode ended by itself
    seconds: float | None = None  # the training time at which the model had these weights

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def merit(self) -> tuple[int, float, int]:
        """A sort key for choosing the best model. At equal returns, always succeeding in fewer steps is better."""
        # Stopping early avoids later penalties, which inflates a negative return.
        inflated = sum(
            score < 0 and (stuck or cut)
            for score, stuck, cut in itertools.zip_longest(self.returns, self.stuck or (), self.cut or (), fillvalue=0)
        )
        speed = -sum(self.lengths) if self.successes and all(self.successes) else -sys.maxsize
        return -inflated, self.mean_return, speed


def write_evaluations(path: Path, history: Mapping[int, Scores]) -> None:
    steps = sorted(history)
    rows = [history[step] for step in steps]
    width = max((len(row.returns) for row in rows), default=0)

    def padded(values: list[Any] | None, filler: Any) -> list[Any]:
        return [*(values or ()), *[filler] * (width - len(values or ()))]

    # An episode that was not played has length 0, and leaves its row's mean as it is.
    columns = {
        "timesteps": np.array(steps),
        "results": np.array([padded(row.returns, row.mean_return) for row in rows]),
        "ep_lengths": np.array([padded(row.lengths, 0) for row in rows]),
    }
    for name in FLAGS:
        if any(getattr(row, name) for row in rows):
            columns[name] = np.array([padded(getattr(row, name), False) for row in rows])
    columns["seconds"] = np.array([row.seconds for row in rows], float)  # NaN where it is not known
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **columns)


def read_evaluations(path: Path) -> dict[int, Scores]:
    """Read the evaluations by step. A run that was never evaluated has no file, and gives an empty dict."""
    if not path.exists():
        return {}
    with reading(path):
        columns = {name: column.tolist() for name, column in read_arrays(path).items()}
        optional = {name: columns[name] for name in (*FLAGS, "seconds") if columns.get(name)}
        fields = {"lengths": columns["ep_lengths"], **optional}
        rows = zip(columns["timesteps"], columns["results"], *fields.values(), strict=True)
        return {
            int(step): _unpadded(Scores(returns=np.ravel(returns).tolist(), **dict(zip(fields, rest, strict=True))))
            for step, returns, *rest in rows
        }


def _unpadded(row: Scores) -> Scores:
    if row.cut is None:
        return row
    if not any(row.cut):
        return row.model_copy(update={"cut": None})
    lists = {name: values for name, values in row if isinstance(values, list)}
    return row.model_copy(update={name: list(itertools.compress(each, row.lengths)) for name, each in lists.items()})

"""evaluations.npz, in RL Zoo's format: one row for each evaluation."""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from canter.runs.files import replacing
from canter.runs.reading import read_arrays, reading


class Scores(BaseModel):
    """Of one evaluation's episodes."""

    returns: list[float]
    lengths: list[int]
    successes: list[bool] | None = None  # None where the env reports no `is_success`
    stuck: list[bool] | None = None  # None without `stuck_after`
    seconds: float | None = None  # of the run, when it had these weights

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def merit(self) -> tuple[int, float, int]:
        """Where success always pays the same, returns tie. Succeeding every time in fewer steps is then better."""
        # Being stuck spares an episode the rest of its costs, which must not win.
        flattered = sum(stuck and score < 0 for stuck, score in zip(self.stuck or (), self.returns, strict=False))
        speed = -sum(self.lengths) if self.successes and all(self.successes) else -sys.maxsize
        return -flattered, self.mean_return, speed


def write_evaluations(path: Path, history: Mapping[int, Scores]) -> None:
    steps = sorted(history)
    rows = [history[step] for step in steps]
    columns = {
        "timesteps": np.array(steps),
        "results": np.array([row.returns for row in rows]),
        "ep_lengths": np.array([row.lengths for row in rows]),
    }
    for name in ("successes", "stuck"):
        if any(getattr(row, name) for row in rows):
            columns[name] = np.array([getattr(row, name) or [False] * len(row.returns) for row in rows])
    columns["seconds"] = np.array([row.seconds for row in rows], float)  # NaN where it is not known
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **columns)


def read_evaluations(path: Path) -> dict[int, Scores]:
    """By step. A run that was never evaluated has no file."""
    if not path.exists():
        return {}
    with reading(path):
        columns = {name: column.tolist() for name, column in read_arrays(path).items()}
        optional = {name: columns[name] for name in ("successes", "stuck", "seconds") if columns.get(name)}
        fields = {"lengths": columns["ep_lengths"], **optional}
        rows = zip(columns["timesteps"], columns["results"], *fields.values(), strict=True)
        return {
            int(step): Scores(returns=np.ravel(returns).tolist(), **dict(zip(fields, rest, strict=True)))
            for step, returns, *rest in rows
        }

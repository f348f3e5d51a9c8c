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
    successes: list[bool] | None  # None where the env reports no `is_success`

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def merit(self) -> tuple[float, int]:
        """Where success always pays the same, returns tie. Succeeding every time in fewer steps is then better."""
        return self.mean_return, -sum(self.lengths) if self.successes and all(self.successes) else -sys.maxsize


def write_evaluations(path: Path, history: Mapping[int, Scores]) -> None:
    steps = sorted(history)
    rows = [history[step] for step in steps]
    columns = {
        "timesteps": np.array(steps),
        "results": np.array([row.returns for row in rows]),
        "ep_lengths": np.array([row.lengths for row in rows]),
    }
    if any(row.successes for row in rows):
        columns["successes"] = np.array([row.successes or [False] * len(row.returns) for row in rows])
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **columns)


def read_evaluations(path: Path) -> dict[int, Scores]:
    """By step. A run that was never evaluated has no file."""
    if not path.exists():
        return {}
    with reading(path):
        columns = {name: column.tolist() for name, column in read_arrays(path).items()}
        steps, successes = columns["timesteps"], columns.get("successes") or [None] * len(columns["timesteps"])
        return {
            int(step): Scores(returns=np.ravel(returns).tolist(), lengths=lengths, successes=won)
            for step, returns, lengths, won in zip(
                steps, columns["results"], columns["ep_lengths"], successes, strict=True
            )
        }

"""One seed of one trial, as a worker runs it."""

import math
import shutil
import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from canter.common.errors import DivergedError
from canter.config.spec import RunSpec
from canter.training.pools.jobs import train_or_resume
from canter.training.pools.pool import Line
from canter.tuning.definition import measure

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation


class Attempt(NamedTuple):
    score: float | None  # None if it was pruned
    spec: RunSpec  # resolved
    is_cut: bool = False  # a test episode did not end


def run_trial(
    folder: Path, line: Line, *, spec: RunSpec, objective: str, python_config: str | None, **outputs: Any
) -> Attempt:
    """After each evaluation it asks whether to go on."""
    curve: list[float] = []

    def report(result: "Evaluation") -> bool:
        curve.append(measure(objective, result))
        return line.ask((len(curve), curve[-1])) is not False

    if folder.exists():
        shutil.rmtree(folder)  # a lost attempt starts anew, so that --trial-id can repeat it
    outcome = train_or_resume(folder, line, spec, python_config, report, resumable=False, **outputs)
    if outcome.test is None:
        return Attempt(None, outcome.record.spec)
    score = statistics.fmean(curve) if objective == "auc" else measure(objective, outcome.test)
    if not math.isfinite(score):
        raise DivergedError(f"its {objective} is {score}.")
    return Attempt(score, outcome.record.spec, outcome.test.is_cut)

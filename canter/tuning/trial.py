"""The job that a worker runs for one seed of one trial."""

import math
import shutil
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from canter.agent.evaluation import Evaluation
from canter.common.errors import DivergedError
from canter.config.spec import RunSpec
from canter.training.pools.jobs import train_or_resume
from canter.training.pools.pool import JobChannel
from canter.tuning.objectives import Objective


class SeedResult(NamedTuple):
    score: float | None  # None if it was pruned
    spec: RunSpec  # with every `auto` resolved
    is_cut: bool = False  # a test episode did not end


def run_trial(
    folder: Path, channel: JobChannel, *, spec: RunSpec, objective: Objective, python_config: str | None, **outputs: Any
) -> SeedResult:
    """Train and score one seed. After each evaluation, ask the study whether the trial is pruned."""
    curve: list[float | None] = []

    def report(result: Evaluation) -> bool:
        curve.append(value := objective.measure(result, folder))
        return value is None or channel.ask((len(curve), value)) is not False

    if folder.exists():
        shutil.rmtree(folder)  # a lost attempt starts anew, so that --trial-id can repeat it
    # A run's best model has the highest return, which says nothing about what is minimised, or is its very worst.
    outputs["tests_final_model"] = objective.direction == "minimize"
    outcome = train_or_resume(folder, channel, spec, python_config, report, resumable=False, **outputs)
    if (test := outcome.final_test or outcome.test) is None:
        return SeedResult(None, outcome.record.spec)
    is_auc = objective.name == "auc"
    score = statistics.fmean(each for each in curve if each is not None) if is_auc else objective.measure(test, folder)
    if score is None:
        raise objective.never_logged(folder)
    if not math.isfinite(score):
        raise DivergedError(f"its {objective.name} is {score}.")
    return SeedResult(score, outcome.record.spec, test.is_cut and not objective.is_logged(test))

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
from canter.training.pools.pool import JobChannel, JobError


class ObjectiveError(JobError):
    """The env does not report the objective, so no trial can be scored."""


class SeedResult(NamedTuple):
    score: float | None  # None if it was pruned
    spec: RunSpec  # with every `auto` resolved
    is_cut: bool = False  # a test episode did not end


def run_trial(
    folder: Path, channel: JobChannel, *, spec: RunSpec, objective: str, python_config: str | None, **outputs: Any
) -> SeedResult:
    """Train and score one seed. After each evaluation, ask the study whether the trial is pruned."""
    curve: list[float] = []

    def report(result: Evaluation) -> bool:
        curve.append(measure(objective, result))
        return channel.ask((len(curve), curve[-1])) is not False

    if folder.exists():
        shutil.rmtree(folder)  # a lost attempt starts anew, so that --trial-id can repeat it
    outcome = train_or_resume(folder, channel, spec, python_config, report, resumable=False, **outputs)
    if outcome.test is None:
        return SeedResult(None, outcome.record.spec)
    score = statistics.fmean(curve) if objective == "auc" else measure(objective, outcome.test)
    if not math.isfinite(score):
        raise DivergedError(f"its {objective} is {score}.")
    return SeedResult(score, outcome.record.spec, outcome.test.is_cut)


def measure(objective: str, result: Evaluation) -> float:
    """The objective's value in one evaluation."""
    values = result.mean_metrics | {"return": result.mean_return, "auc": result.mean_return}
    if result.success_rate is not None:
        values["success_rate"] = result.success_rate
        # A failure counts 0, so that failing early is no way to win.
        values.setdefault("speed", statistics.fmean(bool(each.success) / each.length for each in result.episodes))
    if objective not in values:
        key = "is_success" if objective == "success_rate" else objective
        raise ObjectiveError("invalid", f"--objective: the env's last info of an episode has no number '{key}'.")
    return values[objective]

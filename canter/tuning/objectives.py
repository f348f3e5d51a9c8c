"""What a trial is scored by: a figure of an evaluation's episodes, or a metric that the run logged."""

import statistics
from pathlib import Path
from typing import NamedTuple

from canter.agent.evaluation import Evaluation
from canter.common.errors import did_you_mean
from canter.runs.metrics import read_metrics
from canter.training.pools.pool import JobError
from canter.tuning.options import Direction


class ObjectiveError(JobError):
    """The env does not report the objective, so no trial can be scored."""


class Objective(NamedTuple):
    name: str
    direction: Direction

    def is_logged(self, result: Evaluation) -> bool:
        """Whether it is a key of progress.csv, such as train/value_loss. A key of the env's `info` comes first."""
        return "/" in self.name and self.name not in result.mean_metrics

    def measure(self, result: Evaluation, run: Path) -> float | None:
        """The value in one evaluation. For a logged metric it is the run's latest, or None if there is none yet."""
        if self.is_logged(result):
            curve = read_metrics(run).get(self.name)
            return float(curve.values[-1]) if curve else None
        values = result.mean_metrics | {"return": result.mean_return, "auc": result.mean_return}
        values.setdefault("length", statistics.fmean(result.lengths))
        if result.success_rate is not None:
            values["success_rate"] = result.success_rate
            # A failure counts 0, so that failing early is no way to win.
            values.setdefault("speed", statistics.fmean(bool(each.success) / each.length for each in result.episodes))
        if self.name in values:
            return values[self.name]
        if self.name == "steps":
            return self._steps_to_finish(result)
        key = "is_success" if self.name == "success_rate" else self.name
        raise ObjectiveError("invalid", f"--objective: the env's last info of an episode has no number '{key}'.")

    def never_logged(self, run: Path) -> JobError:
        """This ends the study only in the preset's trial, since sampled settings may be why nothing was logged."""
        hint = did_you_mean(self.name, read_metrics(run))
        return JobError("invalid", f"--objective: neither the env's info nor progress.csv has '{self.name}'.{hint}")

    def _steps_to_finish(self, result: Evaluation) -> float:
        """A failure counts as the time limit, so that failing early is no way to win."""
        if self.direction != "minimize":
            raise ObjectiveError("invalid", "--objective: fewer steps are better, so set --direction to minimize.")
        if result.success_rate is None or (limit := result.time_limit) is None:
            raise ObjectiveError(
                "invalid",
                "--objective: 'steps' needs is_success in the env's info, and a time limit. "
                "If only success ends an episode early, minimise 'length'.",
            )
        return statistics.fmean(each.length if each.success else limit for each in result.episodes)

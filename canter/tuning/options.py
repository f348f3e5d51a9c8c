"""From what a user asked for, on the command line or in Python, to a study. torch and Optuna are imported late."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator

from canter.common.errors import CanterError
from canter.common.files import expand_home
from canter.common.wording import worded
from canter.config.callback_objects import with_callbacks_named
from canter.config.options import FilePath, NonNegative, Options
from canter.config.types import Count
from canter.training.options import PathLike, plan_run
from canter.training.pools.jobs import PoolConfig

if TYPE_CHECKING:
    from canter.tuning.tune import TuningResult

MAX_SEEDS = 1000
FOR_A_SINGLE_RUN = ("track", "uuid", "teleop", "record_folder", "record", "flatten_actions")


class Search(Options):
    """The options of one `canter tune` command that are not part of the study's definition."""

    storage: Annotated[str | None, BeforeValidator(lambda at: str(at) if isinstance(at, Path) else at)] = None
    study_name: str | None = None
    n_trials: NonNegative = 500
    max_total_trials: Count | None = None
    sampler: Literal["tpe", "random", "gp"] = "tpe"
    pruner: Literal["median", "halving", "hyperband", "none"] = "median"
    n_startup_trials: NonNegative = 10
    n_finalists: NonNegative = 3
    n_final_seeds: Count = 2
    optimization_log_path: FilePath | None = None
    no_optim_plots: bool = False
    accept_code_changes: bool = False


class Scoring(Options):
    """The options that say how a trial is scored."""

    objective: str = "return"
    n_seeds: Count = 1
    n_evaluations: Count = 4


STUDY_OPTIONS = (*Search.model_fields, *Scoring.model_fields)


def start_study(
    overrides: Sequence[tuple[str, Mapping[str, Any]]],
    space: PathLike | Mapping[str, Any] | None = None,
    **options: Any,
) -> "TuningResult":
    """Create or continue a study, and run it to its end.

    :param overrides: Groups of settings for every trial, each with the name of its origin.
    :param space: The search space or its file. The default is the algorithm's own.
    :param options: Those of `STUDY_OPTIONS`, of the pool, and of `plan_run`.
    """
    if any("eval_freq" in settings for _, settings in overrides):
        print(worded("--eval-freq has no effect on trials: --n-evaluations spaces their evaluations."), file=sys.stderr)
    workers = PoolConfig.take(options)
    needs_a_folder = any(map(options.get, ("trained_agent", "init_from", "tensorboard_log")))
    if workers.ray and (needs_a_folder or options.get("vec_env") == "ray"):
        raise CanterError(
            "-i, --init-from, -tb and --vec-env ray do not work in trials on Ray, which share no folder with this one."
        )
    search, scoring = Search.take(options), Scoring.take(options)
    for flag, count in (("--n-seeds", scoring.n_seeds), ("--n-final-seeds", search.n_final_seeds)):
        if count > MAX_SEEDS:
            raise CanterError(f"{flag} should be at most {MAX_SEEDS:,}.")
    preset = plan_run(overrides=[(origin, with_callbacks_named(part)) for origin, part in overrides], **options)

    from canter.tuning.tune import define, tune

    objective = "success_rate" if scoring.objective in ("success", "success-rate") else scoring.objective
    source = space if isinstance(space, Mapping | None) else expand_home(space)
    return tune(preset, define(preset, source, objective, scoring.n_seeds, scoring.n_evaluations), search, workers)

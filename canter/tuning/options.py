"""The options of a study, with their defaults, for the command line and for Python."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from canter.config.options import FilePath, NonNegative, Options
from canter.config.types import Count

FOR_A_SINGLE_RUN = ("track", "uuid", "teleop", "record_folder", "record", "flatten_actions")
Direction = Literal["maximize", "minimize"]


def as_optuna_spells(direction: object) -> object:
    return direction.lower().replace("mise", "mize") if isinstance(direction, str) else direction


def sign_of(direction: str) -> int:
    """The factor that makes a higher score the better one."""
    return -1 if direction == "minimize" else 1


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
    # None is the direction of the study that `study_name` names, if that exists, and otherwise "maximize".
    direction: Annotated[Direction | None, BeforeValidator(as_optuna_spells)] = None
    n_seeds: Count = 1
    n_evaluations: Count = 4


STUDY_OPTIONS = (*Search.model_fields, *Scoring.model_fields)

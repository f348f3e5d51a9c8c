"""`canter.tune`, and the `Study` that it returns."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.api.calls import api_call, command_of, raise_signal, suggesting_options, take_overrides
from canter.api.results import as_table, plain_value
from canter.api.suites import name_of_shared_env
from canter.api.training import OPTIONS
from canter.common.errors import CanterError
from canter.common.text import counted
from canter.config.typed_values import from_data
from canter.training.pools.jobs import POOL_OPTIONS
from canter.tuning.options import FOR_A_SINGLE_RUN, STUDY_OPTIONS, sign_of
from canter.tuning.start import start_study

if TYPE_CHECKING:  # these are slow to import
    import optuna

    from canter.tuning.tune import TuningResult

# The options that decide what is learned, and so belong to the winner's settings.
OF_THE_SETTINGS = ("conf_file", "gym_packages", "trained_agent", "init_from", "replace_layers", "trust")
SHOWN_TRIALS = 10


@dataclass(frozen=True, repr=False)
class Study:
    """A study that `canter.tune` has run."""

    name: str
    path: Path  # its folder, with best.yml, trials.csv and the plots
    direction: str  # "maximize" or "minimize"
    best_trial: int  # the winner's number
    best_score: float  # the winner's mean on fresh seeds, or without finals its score in the study
    best_params: dict[str, Any]  # the searched settings. Empty if the preset won
    best_settings: dict[str, Any]  # `best_params` over the settings that you gave, as keywords for `canter.train`
    trials: list[dict[str, Any]]  # the rows of trials.csv
    optuna: "optuna.Study" = field(compare=False)

    def __repr__(self) -> str:
        sign = sign_of(self.direction)
        rows = sorted(self.trials, key=lambda row: (row["value"] is None, -sign * (row["value"] or 0)))[:SHOWN_TRIALS]
        columns = [name for name in rows[0] if name not in ("seconds", "error", "is_cut")]
        winner = f"trial {self.best_trial}{'' if self.best_params else ' (the preset)'}, with {self.best_score:,.6g}"
        heading = f"Study {self.name} in {self.path}: {counted(len(self.trials), 'trial')}. The winner is {winner}."
        return f"{heading}\n{as_table(columns, [[row.get(name) for name in columns] for row in rows])}"


@api_call(trains=True)
def tune(
    algo: str | type,
    env: Any,
    n_timesteps: float | None = None,
    *,
    space: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    n_trials: int | None = None,
    objective: str = "return",
    direction: str | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Study:
    """Search for better settings with Optuna. The same call continues the same study.

    :param algo: An algorithm's name, such as "td3", or a subclass of SB3's `BaseAlgorithm`, or its "module:Class".
    :param env: A Gymnasium id, an env, a vector env, or a class or function that makes one.
    :param n_timesteps: The env steps of each trial. The default is the preset's.
    :param space: What to search, as in `{"gamma": [0.9, 0.99], "learning_rate": {"low": 1e-5, "high": 1e-2}}`, or a
        YAML file of that. The default is the algorithm's own space.
    :param n_trials: The trials for this call to run. The default is 500.
    :param objective: A trial's score: "return", "success_rate", "speed", "auc", "steps", "length", a key of the
        env's `info`, or a logged metric such as "train/value_loss".
    :param direction: "maximize" or "minimize". The default is that of a named study, or else "maximize".
    :param n_jobs: The trials to run at a time, each in a process. -1 is one for each core.
    :param options: Settings for every trial, such as `n_envs=4`, and long flags of `canter tune`, such as `seed=0`,
        `study_name="first"` or `ray="local"`.
    """
    if refused := [name for name in FOR_A_SINGLE_RUN if options.get(name)]:
        raise CanterError(f"{refused[0]} is for a single run, so canter.tune does not take it.")
    if not isinstance(space, Mapping | str | os.PathLike | None):
        raise CanterError(f"space should be a dict or the path of a YAML file, not a {type(space).__name__}.")
    kept = (*OPTIONS, *STUDY_OPTIONS, *POOL_OPTIONS)
    given = {name: value for name, value in options.items() if name in OF_THE_SETTINGS or name not in kept}
    if options.get("eval_env") is not None:
        options["eval_env"] = name_of_shared_env(options["eval_env"], "eval_env")
    overrides = take_overrides("canter.tune", options, kept, n_timesteps)
    options.setdefault("command", command_of("tune", algo, env))
    options |= {
        "algo": algo,
        "env": name_of_shared_env(env),
        "n_trials": n_trials,
        "objective": objective,
        "direction": direction,
        "n_jobs": n_jobs,
    }
    with suggesting_options("canter.tune", [*kept, "space"], overrides):
        tuned = start_study(overrides, space, **options)
    if tuned.signal:
        raise_signal(tuned.signal, "Interrupted. Repeat the call to go on.")
    if tuned.failures:
        print(tuned.failures, file=sys.stderr)
    return _study_of(tuned, given)


def _study_of(tuned: "TuningResult", given: dict[str, Any]) -> Study:
    from canter.tuning.results import final_mean, trial_rows
    from canter.tuning.space import as_setting

    assert tuned.winner is not None
    definition, values = tuned.study.definition, tuned.winner.user_attrs["values"]
    preset, spec = definition.preset, definition.settings(values)
    params = {name: from_data(as_setting(preset, name, definition.space[name], each)) for name, each in values.items()}
    # A searched argument of the env does not apply in evaluations, where it could inflate the score.
    scoring = {
        name: from_data(getattr(spec, name), spec.secrets)
        for name in ("eval_env_kwargs", "training_only_kwargs")
        if getattr(spec, name) != getattr(preset, name)
    }
    fresh = final_mean(tuned.finals.get(tuned.winner.number, []))
    return Study(
        name=tuned.study.name,
        path=tuned.folder,
        direction=definition.direction,
        best_trial=tuned.winner.number,
        best_score=tuned.winner.values[0] if fresh is None else fresh,
        best_params=params,
        best_settings={name: value for name, value in given.items() if name not in params} | params | scoring,
        trials=trial_rows(tuned.study, tuned.finals, plain_value),
        optuna=tuned.study.optuna,
    )

"""Runs a study from its definition to its winner, and finds the options that train one of its trials again."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import optuna
from optuna.trial import FrozenTrial

from canter.algos.arguments import constructor_arguments
from canter.algos.build.fit import check_fit
from canter.algos.registry import find_algo
from canter.common.errors import CanterError, RunError, SettingError
from canter.common.text import counted
from canter.config.features import load_files
from canter.config.own_algos import find_algo_class, fit_preset, is_own_algo
from canter.config.own_code import own_code
from canter.config.presets import Entry
from canter.config.spec import RunSpec
from canter.config.values import assign
from canter.training.options import SPEC_OPTIONS, RunPlan
from canter.training.pools.jobs import PoolConfig, check_sendable
from canter.training.pools.pool import Pool
from canter.training.setup.checks import about_learning_nothing, checked_settings
from canter.training.setup.envs import policy_env
from canter.tuning import results
from canter.tuning.definition import Definition
from canter.tuning.options import Scoring, Search
from canter.tuning.space import Space, read_space
from canter.tuning.study import Study, open_study
from canter.tuning.tuner import Finals, Tuner, ranked
from canter.vec_env.single import make_env


class TuningResult(NamedTuple):
    study: Study
    folder: Path
    winner: FrozenTrial | None
    finals: Finals
    errors: int  # the number of runs that failed
    signal: int | None  # that interrupted the study

    @property
    def failures(self) -> str | None:
        if not self.errors:
            return None
        return f"{counted(self.errors, 'run')} failed, as shown above. A failed run does not count as a trial."


def define(run: RunPlan, source: Path | Mapping[str, Any] | None, scoring: Scoring) -> Definition:
    """Build the study's definition, and check each bound and choice of its space before a study exists."""
    with run.request.naming_origins():
        _check(run.spec, run.spec)
    origin, space = read_space(source, run.spec)
    if source is None and is_own_algo(run.spec.algo):
        space = _fitted_to_own_class(space, origin, run)
    definition = Definition(
        preset=run.spec, entry=run.request.preset, space=space, **scoring.model_dump(exclude_none=True)
    )
    for name, dimension in space.items():
        bounds: list[Any] = [dimension.low, dimension.high]
        for value in dimension.choices or ([int(bound) for bound in bounds] if dimension.type == "int" else bounds):
            try:
                _check(definition.settings({name: value}, origin), run.spec)
            except CanterError as error:
                raise CanterError(str(error) if str(error).startswith(origin) else f"{origin}: {error}") from None
    return definition


def _fitted_to_own_class(space: Space, origin: str, run: RunPlan) -> Space:
    """Leave out what its base's space searches and the user's class cannot take."""
    own_class = find_algo_class(run.spec.algo)
    kept = {
        name: dimension
        for name, dimension in space.items()
        if not any(
            fit_preset(own_class, assign({}, {name: value}))[1] for value in dimension.choices or [dimension.low]
        )
    }
    if not kept:
        raise CanterError(f"{run.spec.algo_name} takes none of the settings in {origin}. Give your own with --space.")
    if left_out := ", ".join(name for name in space if name not in kept):
        run.outputs.warn(f"{origin} also searches {left_out}, which {run.spec.algo_name} does not take.")
    return kept


def _check(spec: RunSpec, preset: RunSpec) -> None:
    constructor_arguments(spec.model_copy(update={"policy": spec.policy or find_algo(spec.algo).policy_for("Mlp")}))
    if spec.single_env and (spec.training_only_kwargs or spec.eval_env_kwargs != preset.eval_env_kwargs):
        raise CanterError(
            "with single_env, an env's argument needs also_scored: true. Choose an --objective that it cannot inflate."
        )
    if spec.eval_episodes == 0:
        raise SettingError("eval_episodes", "a trial is scored by its evaluations, so eval_episodes cannot be 0.")
    checked_settings(spec)
    if not spec.single_env and (spec is preset or spec.env_kwargs != preset.env_kwargs):
        with make_env(spec) as env:
            check_fit(spec, policy_env(spec, env))


def tune(
    run: RunPlan, definition: Definition, search: Search, workers: PoolConfig, keeps_direction: bool
) -> TuningResult:
    """Open the study, run its trials and its finalists, and write the results.

    :param keeps_direction: The user gave no direction, so a study that is continued by its name keeps its own.
    """
    if run.spec.single_env and (workers.n_jobs or 1) > 1 and not workers.ray:
        raise SettingError("single_env", "single_env allows one env, so --n-jobs must be 1.")
    outputs = dataclasses.replace(run.outputs, python_config=workers.config_for_workers(run.outputs.python_config))
    choices = [{setting: choice} for setting, each in definition.space.items() for choice in each.choices or ()]
    specs = [run.spec, *map(definition.settings, choices)]
    for spec in specs:
        check_sendable(spec)
    code = own_code(specs, run.outputs.python_config)
    n_runs = max(search.max_total_trials or search.n_trials, (search.n_finalists + 1) * search.n_final_seeds)
    with _quiet_optuna(), workers.pool(n_runs, [code]) as pool:
        study, folder = open_study(definition, code, outputs.log_folder, search, keeps_direction)
        verb = f"minimises {definition.objective}, and searches" if study.definition.sign < 0 else "searches"
        outputs.say(
            f"Study {study.name} in {folder}, seed {study.definition.preset.seed}, {pool.size} at a time. It {verb}:",
            *(f"  {setting}: {dimension}" for setting, dimension in definition.space.items()),
        )
        if "learning_starts" not in definition.space:
            for warning in about_learning_nothing(study.definition.preset, "The trials"):
                outputs.warn(warning)
        tuner = Tuner(study, search, run.spec.seed, pool, outputs, run.trust)
        winner, finals = None, {}
        with study.storage.wrapping_errors():
            tuner.run_trials()
            with _locked(folder / ".finals", pool):  # a command that comes later finds the scores stored
                if not tuner.gave_up:
                    finals = tuner.run_finals()
                results.write_trials(folder / "trials.csv", study, finals)
                if ranked(study.optuna.trials, study.definition.sign) and not pool.signal:
                    winner = results.name_winner(study, finals)
                    results.write_best(folder / "best.yml", study, winner)
                    if not search.no_optim_plots:
                        results.write_plots(folder, study)
    if winner is None and not pool.signal:
        outcomes = collections.Counter(trial.user_attrs.get("outcome", "running") for trial in study.optuna.trials)
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        raise RunError(f"no trial finished ({counts}), so there is no winner. {folder / 'trials.csv'} has each reason.")
    return TuningResult(study, folder, winner, finals, len(tuner.errors), pool.signal)


@contextlib.contextmanager
def _quiet_optuna() -> Iterator[None]:
    usual = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(usual)


@contextlib.contextmanager
def _locked(path: Path, pool: Pool) -> Iterator[None]:
    """Hold a file lock. A command that is told to stop has no finalists to train, and does not wait for the lock."""
    with contextlib.ExitStack() as held:
        lock = filelock.FileLock(path)
        while not (lock.is_locked or pool.stopping.is_set()):
            with contextlib.suppress(filelock.Timeout):
                held.enter_context(lock.acquire(timeout=0.5))
        yield


def trial_of(study: Study, number: int | None) -> FrozenTrial:
    """The trial with this number, or without one the winner."""
    trials = study.optuna.trials
    if number is None:
        best = next((each.number for each in ranked(trials, study.definition.sign)), None)
        number = study.optuna.user_attrs.get(results.WINNER, best)
    if number is None:
        raise CanterError(f"the study '{study.name}' has no finished trial.")
    if number >= len(trials) or "values" not in trials[number].user_attrs:
        raise CanterError(f"the study '{study.name}' has no trial {number}. It has {len(trials)}, counted from 0.")
    return trials[number]


def options_to_repeat(study: Study, trial: FrozenTrial) -> dict[str, Any]:
    """The arguments of `plan_run` that repeat the trial's first seed, with all that `auto` chose for it."""
    stored = trial.user_attrs.get("spec")
    spec = RunSpec.model_validate(stored) if stored else study.definition.trial_spec(trial.user_attrs["values"], 0)
    tuned_with = study.definition.preset.encoder if spec.random_features else spec.encoder
    now = load_files(spec)
    if tuned_with and now.encoder and now.encoder.sha256 != tuned_with.sha256:
        raise CanterError(f"{spec.vae_path} is no longer the encoder that trial {trial.number} had.")
    if spec.skills and now.skills and now.skills.sha256 != spec.skills.sha256:
        raise CanterError(f"{spec.skillset} no longer holds the skills that trial {trial.number} had.")
    if changed := [urdf for urdf, then in spec.robots.items() if then != now.robots[urdf]]:
        raise CanterError(f"{changed[0]} is no longer the robot that trial {trial.number} had.")
    if spec.dataset and now.dataset_sha256 != spec.dataset_sha256:
        raise CanterError(f"{', '.join(spec.dataset)} is no longer the data that trial {trial.number} had.")
    fields = {"algo", "env", "seed", "gym_packages", "trained_agent", "init_from", *SPEC_OPTIONS}
    return spec.model_dump(include=fields) | {"entry": Entry(f"trial {trial.number}", spec.as_preset())}

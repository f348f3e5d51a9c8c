"""Optuna's samplers and pruners, as a study uses them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from canter.tuning.definition import Definition

MAX_REDRAWS = 1000  # of params that were tried already


def make_pruner(name: str, n_startup_trials: int, n_evaluations: int) -> optuna.pruners.BasePruner:
    """A pruner's steps are a trial's evaluations, counted from 1."""
    return {
        "median": optuna.pruners.MedianPruner(n_startup_trials, n_warmup_steps=n_evaluations // 3),
        "halving": optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
        "hyperband": optuna.pruners.HyperbandPruner(min_resource=1, max_resource=n_evaluations),
        "none": optuna.pruners.NopPruner(),
    }[name]


def propose(
    name: str, n_startup_trials: int, seed: Sequence[int], definition: Definition, past: Sequence[FrozenTrial]
) -> dict[str, Any]:
    """Sample a new trial's params. `seed` includes the trial's number, so that no two workers propose the same."""
    number = int(np.random.SeedSequence(seed).generate_state(1)[0])
    samplers = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler}
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(number)
        if name in samplers:
            sampler = samplers[name](n_startup_trials=n_startup_trials, seed=number)
        study = comparable_trials(definition, past, sampler)
        space = {name: dimension.distribution for name, dimension in definition.space.items()}
        tried, proposal = [trial.params for trial in study.trials], study.ask(space).params
    if proposal not in tried:
        return proposal
    # All trials have the same seed, so the same params would only repeat a run.
    at_random = optuna.create_study(sampler=optuna.samplers.RandomSampler(number))
    others = (at_random.ask(space).params for _ in range(MAX_REDRAWS))
    return next((params for params in others if params not in tried), proposal)


def comparable_trials(
    definition: Definition, trials: Sequence[FrozenTrial], sampler: optuna.samplers.BaseSampler | None = None
) -> optuna.Study:
    """Copy the trials into a study in memory, without a preset outside the space. Bad trials get the worst score."""
    space, sign = definition.space, definition.sign
    study = optuna.create_study(direction=definition.direction, sampler=sampler)
    values = (trial.value for trial in trials if trial.value is not None)
    worst = min(values, key=lambda value: sign * value, default=None)
    for trial in trials:
        is_bad = trial.user_attrs.get("outcome") in ("diverged", "invalid") or is_flattered(trial, sign)
        is_bad &= worst is not None
        if trial.params.keys() == space.keys() and (is_bad or trial.state not in (TrialState.FAIL, TrialState.WAITING)):
            copy = optuna.trial.create_trial(
                state=TrialState.COMPLETE if is_bad else trial.state,
                value=worst if is_bad else trial.value,
                params=trial.params,
                distributions=trial.distributions,
                intermediate_values=trial.intermediate_values,
            )
            study.add_trial(copy)
    return study


def is_flattered(trial: FrozenTrial, sign: int) -> bool:
    """Cutting an episode that does not end avoids later penalties, which flatters a negative return or a cost."""
    return bool(trial.user_attrs.get("is_cut")) and sign * (trial.value or 0) < 0


class FixedSampler(optuna.samplers.RandomSampler):
    """A sampler that returns params that were chosen already."""

    def __init__(self, params: dict[str, Any]) -> None:
        super().__init__()
        self._params = params

    def sample_independent(self, study: optuna.Study, trial: FrozenTrial, param_name: str, *_: Any, **__: Any) -> Any:
        return self._params[param_name]

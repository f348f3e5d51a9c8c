"""Search for better settings with Optuna. This is the same as `train -optimize`."""

import argparse
import shutil
from typing import TYPE_CHECKING, Any

from canter.cli import train_flags
from canter.cli.parsing import note
from canter.cli.train_flags import flag, given, take_overrides
from canter.common.errors import CanterError
from canter.common.processes.terminal import join_for_shell
from canter.common.shell import command_to_type
from canter.config.own_algos import matches_algo
from canter.config.own_code import edited_modules
from canter.tuning.options import FOR_A_SINGLE_RUN
from canter.tuning.start import start_study

if TYPE_CHECKING:
    from canter.tuning.tune import TuningResult

NOT_IN_A_STUDY = ("resume", "trial_id", *FOR_A_SINGLE_RUN)
OF_FINAL_MODELS = "A study that minimises scores the final model, which --load-final plays."
add_arguments = train_flags.add_arguments


def run(args: argparse.Namespace) -> int:
    options = dict(vars(args))
    if options.pop("seeds"):
        raise CanterError("--seeds trains one config. To score each trial of a study on several seeds, use --n-seeds.")
    if refused := list(given({name: options.pop(name) for name in NOT_IN_A_STUDY})):
        hint = "Drop it, or drop -optimize. Repeating a study continues it."
        raise CanterError(f"{flag(refused[0])} is for a single run. {hint}")
    del options["optimize_hyperparameters"]
    overrides = take_overrides(options)
    tuned = start_study(overrides, **options)
    if tuned.winner is None:
        print("Interrupted. Repeat the command to go on.")
        return 128 + (tuned.signal or 0)
    _print_summary(tuned)
    if tuned.failures:
        note(f"error: {tuned.failures}")
    return 1 if tuned.errors else 0


def options_of_trial(
    options: dict[str, Any], storage: str | None, name: str | None, number: int | None, direction: str | None
) -> tuple[dict[str, Any], str]:
    """The options that repeat a trial, overridden by those that the user gave, and a line about the trial's score."""
    from canter.tuning.study import find_study, other_direction
    from canter.tuning.tune import options_to_repeat, trial_of
    from canter.tuning.zoo.trials import options_of_zoo_trial

    if of_the_zoo := options_of_zoo_trial(options, storage, name, number, direction):
        return of_the_zoo
    study = find_study(options["log_folder"], storage, name, options["algo"], options["env"])
    if direction not in (None, study.definition.direction):
        raise other_direction(study.name, study.definition.direction, str(direction))
    trial = trial_of(study, number)
    stored = options_to_repeat(study, trial)
    if options["algo"] and not matches_algo(options["algo"], stored["algo"]):
        raise CanterError(f"the study '{study.name}' is of {stored['algo']}, not {options['algo']}.")
    scores = trial.user_attrs.get("scores")
    score = f"{study.definition.objective} {scores[0]:,.6g}" if scores else "no score"
    line = f"In the study {study.name}, trial {trial.number} had {score} on seed {stored['seed']}."
    if scores and study.definition.direction == "minimize":
        line += f" {OF_FINAL_MODELS}"
    if edited := edited_modules(study.definition.code or {}):
        line += f" {', '.join(edited)} has changed since the study began."
    return options | stored | given(options) | {"algo": stored["algo"]}, line


def _print_summary(tuned: "TuningResult") -> None:
    from canter.tuning.results import final_mean, has_cut_finals
    from canter.tuning.tuner import shown_score

    study, winner, preset = tuned.study, tuned.winner, tuned.study.definition.preset
    assert winner is not None
    trials = study.optuna.trials
    for number, scores in tuned.finals.items():
        mean = final_mean(scores)
        role = "" if trials[number].user_attrs["values"] else " (the preset)"
        fresh = "failed" if mean is None else shown_score(mean, has_cut_finals(study, number))
        score = shown_score(trials[number].values[0], bool(trials[number].user_attrs.get("is_cut")))
        print(f"Trial {number}{role}: {score} in the study, {fresh} on fresh seeds")
    print(f"The winner is trial {winner.number}{'' if winner.user_attrs['values'] else ', the preset itself'}.")
    if study.definition.direction == "minimize":
        print(OF_FINAL_MODELS)
    print(f"Its settings are in {tuned.folder / 'best.yml'}, and every trial in trials.csv beside it.")
    install = "" if shutil.which("optuna-dashboard") else "pip install optuna-dashboard && "
    print(f"Browse: {install}{join_for_shell(['optuna-dashboard', study.storage.name])}")
    packages = ["--gym-packages", *preset.gym_packages] if preset.gym_packages else []
    words = ["--algo", preset.algo, "--env", preset.env, *packages, "-conf", tuned.folder / "best.yml"]
    if agent := preset.trained_agent or preset.init_from:
        words += ["-i" if preset.trained_agent else "--init-from", agent, *["--replace-layers"] * preset.replace_layers]
    print(f"Next: {command_to_type('train', *words)}")

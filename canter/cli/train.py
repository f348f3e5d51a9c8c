"""Train an agent."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.cli import train_flags, train_seeds, tune
from canter.cli.parsing import note
from canter.cli.train_flags import TUNING_FLAGS, flag, given, take_overrides
from canter.common.errors import CanterError
from canter.common.shell import command_to_type
from canter.runs.summary import find_runs
from canter.training.ending import ending_of
from canter.training.next_commands import resume_command, trust_flag
from canter.training.options import plan_run, resume_run, start_run
from canter.training.seeds.start import refuse_single_run_options

if TYPE_CHECKING:
    from canter.training.train import Outcome

UNFINISHED = ("interrupted", "dead", "failed")
AUTOMATIC = ("engine", "device")  # flags whose default is "auto"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    train_flags.add_arguments(parser)
    parser.set_defaults(**dict.fromkeys(AUTOMATIC))  # a resumed run keeps its own, unless 'auto' is given


def run(args: argparse.Namespace) -> int:
    chosen = {name: value for name in AUTOMATIC if (value := getattr(args, name))}
    vars(args).update(dict.fromkeys(AUTOMATIC, "auto") | chosen)
    options = dict(vars(args))
    if options.pop("optimize_hyperparameters"):
        return tune.run(args)
    if seeds := options.pop("seeds"):
        refuse_single_run_options(options)
        options["n_jobs"] = None  # it has an effect now
    resumed, trial_id = options.pop("resume"), options.pop("trial_id")
    storage, study_name = options.pop("storage"), options.pop("study_name")
    is_trial = trial_id is not None or bool(storage or study_name)
    # A study's whole command, with --trial-id in place of -optimize, is a valid way to ask for that trial.
    idle = given({name: options.pop(name) for name in TUNING_FLAGS})
    if idle and not is_trial:
        note(f"Without -optimize, these have no effect: {', '.join(map(flag, idle))}")
        if "n_jobs" in idle:
            note("To train several seeds at a time, add --seeds.")
    if is_trial and args.vec_env != "ray":
        options["ray"] = None  # it was for the study's trials
    if resumed and is_trial:
        raise CanterError("--resume continues a run. To continue a study, repeat its command.")

    expected = None
    if is_trial:
        options, expected = tune.options_of_trial(options, storage, study_name, trial_id, args.direction)
    if seeds:
        return train_seeds.run(seeds, args.n_jobs, options)
    if resumed:
        outcome = _resume(resumed, options, chosen)
    else:
        overrides = take_overrides(options)
        outcome = start_run(plan_run(overrides=overrides, **options))
    is_finished = outcome.record.status == "finished"
    if args.verbose or not is_finished:
        _print_summary(outcome, expected)
    return 128 + outcome.signal if outcome.signal and not is_finished else 0


def _resume(run: Path | bool, options: dict[str, Any], chosen: dict[str, Any]) -> "Outcome":
    folder, algo, env, _ = map(options.pop, ("log_folder", "algo", "env", "command"))
    if isinstance(run, Path):  # they then stand for a class or an env that the run could not store
        options |= {"algo": algo, "env": env}
    else:
        runs = find_runs(folder, note, algo, env)
        unfinished = [summary.run.path for summary in runs if summary.status in UNFINISHED]
        if not unfinished:
            raise CanterError(f"there is no unfinished run to resume in {folder}. `canter runs` lists them all.")
        run = unfinished[0]
    return resume_run(run, **given(options) | chosen)


def _print_summary(outcome: "Outcome", in_the_study: str | None) -> None:
    run, record = outcome.run, outcome.record
    print(*ending_of(outcome), sep="\n")
    if in_the_study:
        print(in_the_study)
    print(f"The agent is in {run.checkpoint(None)}")
    if record.status == "finished":
        print(f"Next: {command_to_type('enjoy', run.path, '--gif', *trust_flag(record))}")
    else:
        print(f"To go on: {resume_command(run.path, record)}")

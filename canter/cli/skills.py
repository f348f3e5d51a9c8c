"""Fit the models of a skill set, with which `train --look-ahead` plans."""

import argparse
import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from canter.cli import env_flags
from canter.cli.parsing import Integer, add_assignments, path
from canter.common.errors import CanterError
from canter.common.progress import ProgressDisplay
from canter.common.shell import command_to_type
from canter.config.spec import RunSpec

if TYPE_CHECKING:
    from canter.skills.model_training import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "Play each skill many times, and fit models of where it ends (a regressor and a memory) and of its success."
    fit = parser.add_subparsers(metavar="ACTION", required=True).add_parser("fit", help=about, description=about)
    add = fit.add_argument
    add("skillset", metavar="NAME", help="a skill set's YAML file, or pick_place")
    add("--env", help="the Gymnasium id of the task (default: the skill set's)")
    add_assignments(fit, "--env-kwargs", help="keyword arguments for the env")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules to import, which register your envs")
    add("-n", "--n-trials", type=Integer(20), default=4000, help="times to play each skill")
    add("--commit-for", type=Integer(1), metavar="K", help="the most env steps that a skill runs (default: the set's)")
    add("--updates", type=Integer(3), default=6000, help="gradient steps for each regressor")
    add("-o", "--output", type=path, metavar="DIR", help="where the models go (default: NAME_models, beside your file)")
    add("--seed", type=Integer(0), default=0, metavar="SEED", help="the seed of the trials and the weights")


def run(args: argparse.Namespace) -> int:
    from canter.skills.fit_command import fit_skill_models
    from canter.skills.skill_set import SHIPPED, find_skill_set, models_folder, pack_skills
    from canter.vec_env.single import make_env

    file = find_skill_set(args.skillset)
    packed, usual = pack_skills(file, args.gym_packages), models_folder(file)
    if not (env_id := args.env or packed.definition.env):
        raise CanterError(f"{file} names no env. Add one, or give --env.")
    folder = args.output or (Path(usual.name) if file.parent == SHIPPED else usual)
    spec = RunSpec.of_env(env_id, env_kwargs=env_flags.env_kwargs({}, args), gym_packages=args.gym_packages)
    counter = itertools.count(1)
    with make_env(spec) as env, ProgressDisplay(args.n_trials * len(packed.definition.skills), unit="trials") as bar:
        reports, steps = fit_skill_models(
            packed,
            env,
            folder,
            commit_for=args.commit_for or packed.definition.commit_for,
            trials=args.n_trials,
            updates=args.updates,
            seed=args.seed,
            after_trial=lambda: bar.advance_to(next(counter)),
        )
    _print_reports(reports)
    print(f"Wrote the trials and the models to {folder}, after {steps:,} env steps.")
    words = ["--algo", "ddpg", "--env", env_id, "--skillset", args.skillset, "--look-ahead"]
    if args.gym_packages:
        words += ["--gym-packages", *args.gym_packages]
    if args.commit_for:
        words += ["--commit-for", str(args.commit_for)]
    if folder != usual:
        words += ["-params", f"look_ahead.models:{folder}"]
    print(f"Next: {command_to_type('train', *words)}")
    return 0


def _print_reports(reports: "dict[str, Report]") -> None:
    def table(title: str, *headings: str) -> Table:
        columns = (Column(heading, justify="right") for heading in headings)
        return Table("skill", *columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)

    predictors = ("regressor", "memory", "no change", "mean change")
    ends = table("Mean absolute error of the predicted end state, on held-out trials", "part", *predictors)
    verdicts = table("Accuracy of predicted success, on held-out trials", "succeeds", "classifier", "majority")
    for name, report in reports.items():
        for part, errors in report.errors.items():
            ends.add_row(Text(name), part, *(f"{error:.2g}" for error in errors))
        shares = (report.success_rate, report.accuracy, report.majority)
        verdicts.add_row(Text(name), *(f"{share:.1%}" for share in shares))
    Console().print(ends, verdicts)

"""Train an agent."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.cli.parsing import Parser, add_assignments, add_trust, assignments, integer, note, path, seconds, truth
from canter.errors import CanterError
from canter.runs.summary import find_runs
from canter.training import launch
from canter.training.commands import command_to_type

if TYPE_CHECKING:
    from canter.training.session import Outcome

# Flags that set the preset's key of the same name.
SETTING_FLAGS = ("n_timesteps", "eval_freq", "eval_episodes", "n_eval_envs", "save_freq")
UNFINISHED = ("interrupted", "dead", "failed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = (group := parser.add_argument_group("what to train")).add_argument
    add("--algo", type=str.lower, help="the algorithm, such as td3 (default: ppo)")
    add("--env", help="a Gymnasium id, such as AidaBullet-v0, or module:Id (default: CartPole-v1)")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules that register your envs")
    add("-n", "--n-timesteps", type=integer(1, unset=True), metavar="N", help="steps to train (default: the preset's)")
    add("--seed", type=integer(0, unset=True), help="(default: drawn at random, and recorded)")
    add("-c", "-conf", "--conf-file", type=path, metavar="FILE", help="a YAML or Python config in place of the presets")
    add_assignments(group, "-params", "--hyperparams", help="settings laid over the preset, such as gamma:0.9")
    add_assignments(group, "--env-kwargs", help="arguments for the env, such as area:uneven")
    add("-i", "--trained-agent", metavar="RUN", help="start a new run from this run's or zip's weights and statistics")
    add(
        "--truncate-last-trajectory",
        type=truth,
        default=True,
        metavar="BOOL",
        help="end a loaded buffer's open episodes",
    )
    add("--resume", nargs="?", type=path, const=True, metavar="RUN", help="continue a run (default: newest unfinished)")
    add_trust(group)

    add = (group := parser.add_argument_group("evaluating and saving")).add_argument
    add("-f", "--log-folder", type=path, default=Path("logs"), metavar="DIR", help="where runs go (default: logs)")
    add("-uuid", "--uuid", action="store_true", help="add a unique suffix to the run's name")
    add("--eval-freq", type=integer(-1), metavar="N", help="steps between evaluations; -1 for one at the end only")
    add("--eval-episodes", type=integer(1), metavar="N", help="episodes in each evaluation")
    add("--n-eval-envs", type=integer(1), metavar="N", help="env instances that those episodes are spread over")
    add_assignments(group, "--eval-env-kwargs", help="arguments for the evaluation's env, laid over --env-kwargs")
    add("--save-freq", type=integer(-1), metavar="N", help="steps between numbered checkpoints (default: none)")
    add("--save-replay-buffer", action="store_true", help="write replay_buffer.pkl at the end, for -i")
    add("--resume-interval", type=seconds, metavar="SECONDS", help="between resume points (default: 120 or more)")

    add = parser.add_argument_group("computing").add_argument
    add("--engine", choices=("auto", "jax", "sb3"), default="auto", help="what runs the updates (default: auto)")
    add("--device", default="auto", help="cpu, cuda, ... (default: auto)")
    add("--num-threads", type=integer(1, unset=True), metavar="N", help="threads for updates (default: from the work)")
    add("--vec-env", choices=("dummy", "subproc"), default="dummy", help="envs in this process, or one process each")

    add = parser.add_argument_group("reporting").add_argument
    add("--verbose", type=integer(0), default=1, metavar="N", help="0: nothing; 1: progress; 2: SB3's tables too")
    add("-P", "--progress", action="store_true", help="show progress even with --verbose 0")
    add("--log-interval", type=integer(-2), default=-1, metavar="N", help="SB3's log_interval; -2 for never")
    add("-tb", "--tensorboard-log", metavar="DIR", help="write TensorBoard logs here")
    add("--track", action="store_true", help="log to Weights & Biases")
    add("--wandb-project-name", default="sb3", metavar="NAME")
    add("--wandb-entity", metavar="NAME")
    add("--wandb-group", metavar="NAME")
    add("-tags", "--wandb-tags", nargs="+", default=[], metavar="TAG")


def run(args: argparse.Namespace) -> int:
    options = dict(vars(args))
    resumed = options.pop("resume")
    outcome = _resume(resumed, options) if resumed else _start(options)
    is_finished = outcome.record.status == "finished"
    if args.verbose or not is_finished:
        _print_summary(outcome)
    return 0 if is_finished else 128 + (outcome.signal or 0)


def _start(options: dict[str, Any]) -> "Outcome":
    overrides = [("-params", assignments("-params", options.pop("hyperparams")))]
    for name in ("env_kwargs", "eval_env_kwargs"):
        given = assignments(_flag(name), options.pop(name))
        overrides.append((_flag(name), {f"{name}.{key}": value for key, value in given.items()}))
    overrides += [(_flag(name), {name: value}) for name in SETTING_FLAGS if (value := options.pop(name)) is not None]
    return launch.start(overrides=overrides, **options)


def _resume(run: Path | bool, options: dict[str, Any]) -> "Outcome":
    folder, algo, env, _ = map(options.pop, ("log_folder", "algo", "env", "command"))
    if isinstance(run, Path) and (algo or env):
        raise CanterError("choose the run to resume by its path or by --algo and --env, not both.")
    if not isinstance(run, Path):
        runs = find_runs(folder, note, algo, env)
        unfinished = [summary.run.path for summary in runs if summary.status in UNFINISHED]
        if not unfinished:
            raise CanterError(f"there is no unfinished run to resume in {folder}. `canter runs` lists them all.")
        run = unfinished[0]
    add_arguments(defaults := Parser())
    given = {name: value for name, value in options.items() if value != defaults.get_default(name)}
    return launch.carry_on(run, **given)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _print_summary(outcome: "Outcome") -> None:
    from canter.training.session import resume_command

    run, record, test = outcome.run, outcome.record, outcome.test
    print(f"{record.status.capitalize()} after {record.step:,} steps and {record.seconds:,.0f} s.")
    if test and record.best_step is not None:
        print(f"Best model (step {record.best_step:,}) on {len(test.episodes)} fresh episodes: {test}")
    print(f"The agent is in {run.checkpoint(None)}")
    if record.status == "finished":
        print(f"Next: {command_to_type('enjoy', run.path, '--gif')}")
    else:
        print(f"To go on: {resume_command(run, record)}")

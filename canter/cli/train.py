"""Train an agent."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from canter.cli.parsing import add_assignments, assignments, command_to_type, integer, path
from canter.config.request import Request

if TYPE_CHECKING:
    from canter.training.train import Outcome

# Flags that set the preset's key of the same name.
SETTING_FLAGS = {
    "n_timesteps": "-n",
    "eval_freq": "--eval-freq",
    "eval_episodes": "--eval-episodes",
    "save_freq": "--save-freq",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--algo", type=str.lower, required=True, help="the algorithm, such as td3")
    add("--env", required=True, help="a Gymnasium id, such as AidaBullet-v0, or module:Id")
    add(
        "-n",
        "--n-timesteps",
        type=integer(1, unset=True),
        metavar="N",
        help="steps to train for (default: the preset's)",
    )
    add("-f", "--log-folder", type=path, default=Path("logs"), metavar="DIR", help="where runs go (default: logs)")
    add("--seed", type=integer(0, unset=True), help="(default: drawn at random, and recorded)")
    add(
        "-conf", "--conf-file", type=path, metavar="FILE", help="a YAML file to use in place of the algorithm's presets"
    )
    add_assignments(
        parser, "-params", "--hyperparams", help="settings laid over the preset, such as learning_rate:1e-3"
    )
    add_assignments(parser, "--env-kwargs", help="arguments for the env, such as area:uneven")
    add("--eval-freq", type=integer(-1), metavar="N", help="steps between evaluations; -1 for one at the end only")
    add("--eval-episodes", type=integer(1), metavar="N", help="episodes in each evaluation")
    add("--save-freq", type=integer(-1), metavar="N", help="steps between numbered checkpoints (default: none)")
    add("--engine", choices=("auto", "jax", "sb3"), default="auto", help="what runs the updates (default: auto)")
    add("--device", default="auto", help="cpu, cuda, ... (default: auto)")
    add(
        "--num-threads",
        type=integer(1, unset=True),
        metavar="N",
        help="threads for updates (default: chosen from the work)",
    )


def run(args: argparse.Namespace) -> int:
    request = Request(args.algo, args.env, args.conf_file)
    request.override("-params", assignments("-params", args.hyperparams))
    env_kwargs = assignments("--env-kwargs", args.env_kwargs)
    request.override("--env-kwargs", {f"env_kwargs.{name}": value for name, value in env_kwargs.items()})
    for name, flag in SETTING_FLAGS.items():
        if getattr(args, name) is not None:
            request.override(flag, {name: getattr(args, name)})
    spec = request.spec(seed=args.seed, engine=args.engine, device=args.device, num_threads=args.num_threads)

    from canter.training.train import train

    with request.naming_origins():
        outcome = train(spec, args.log_folder, args.command_line)
    _print_summary(outcome)
    return 0 if outcome.signal is None else 128 + outcome.signal


def _print_summary(outcome: "Outcome") -> None:
    run, record, test = outcome.run, outcome.record, outcome.test
    print(f"{record.status.capitalize()} after {record.step:,} steps and {record.seconds:,.0f} s.")
    if test and record.best_step is not None:
        print(f"Best model (step {record.best_step:,}) on {len(test.episodes)} fresh episodes: {test}")
    print(f"The agent is in {run.checkpoint(None)}")
    print(f"Next: {command_to_type('enjoy', run.path, '--gif')}")

"""The flags with which `enjoy`, `eval` and `export` choose an agent, and those that say how it plays."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from canter.cli.env_flags import add_frame_skip, env_or_run, open_zip
from canter.cli.parsing import Integer, add_assignments, add_trust, algo_name, assignments, note, path, probability
from canter.common.errors import CanterError
from canter.config.env_overrides import on_env
from canter.config.python_config import read_python_config
from canter.config.spec import RunSpec
from canter.runs.pretrained import find_pretrained, resolve_run_path

if TYPE_CHECKING:
    from canter.agent.players import PlayOptions
    from canter.runs.checkpoint import Checkpoint

DEFAULT_FOLDERS = (Path("logs"), Path("rl-trained-agents"))  # the second is RL Zoo's


def add_choice_arguments(parser: argparse.ArgumentParser) -> None:
    add = (group := parser.add_argument_group("which agent")).add_argument
    add("run", nargs="?", type=path, metavar="RUN", help="a run's folder or a checkpoint zip (default: the newest run)")
    add("-f", "--folder", type=path, metavar="DIR", help="where to look for runs (default: logs)")
    add("--algo", type=algo_name, help="choose among the runs of this algorithm")
    add("--env", help="choose among the runs on this env. With RUN, play this env, an id or module:factory")
    add("--exp-id", type=Integer(-1), default=0, help="the number in the run's name (default: 0, for the newest)")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules to import, besides the run's own")
    add("-conf", "--conf-file", type=path, metavar="FILE", help="a Python config that defines the run's classes or env")
    add_trust(group)
    add = group.add_mutually_exclusive_group().add_argument
    add("--load-best", dest="which", action="store_const", const="best", help="load the best model (the default)")
    add("--load-final", dest="which", action="store_const", const="final", help="load the model as training ended")
    add("--load-checkpoint", dest="which", type=Integer(0), metavar="STEP", help="load the checkpoint of this step")
    add("--load-last-checkpoint", dest="which", action="store_const", const="last", help="load the last numbered one")


def add_playing_arguments(parser: argparse.ArgumentParser) -> None:
    add = (group := parser.add_argument_group("how it plays")).add_argument
    add_assignments(group, "--env-kwargs", help="keyword arguments for the env, which override the run's own")
    add_sampling_arguments(group)
    add_frame_skip(group)
    add("--device", default="cpu", help="the torch device, such as cpu or cuda")
    add("--num-threads", type=Integer(1, unset=True), help="CPU threads for the policy (default: 1)")


def add_sampling_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--deterministic", action="store_true", help="take the likeliest actions (default, except Atari and MiniGrid)")
    add("--stochastic", action="store_true", help="sample actions from the policy")


def add_heuristic_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("in place of an agent").add_argument
    add("--policy", metavar="NAME", help="play a heuristic: random, zero, one that the env ships, or module:function")
    add("--epsilon", type=probability, default=0.0, metavar="P", help="the probability of a random action at each step")


def take_run_from_policy(args: argparse.Namespace) -> None:
    """Move a run that was given as `--policy` to `args.run`. A bare word always names a heuristic."""
    if args.policy and not args.policy.isidentifier() and resolve_run_path(path(args.policy)).exists() and not args.run:
        args.run, args.policy = path(args.policy), None
    if args.policy and args.run:
        raise CanterError("name a run or a --policy, not both.")


def choose_player(args: argparse.Namespace, or_pretrained: bool = False) -> "Checkpoint":
    """The checkpoint that the flags choose. For a `--policy` it has no weights, and only describes the env."""
    take_run_from_policy(args)
    if not args.policy:
        return choose_checkpoint(args, or_pretrained)
    if not args.env:
        raise CanterError("--policy needs --env.")

    from canter.agent.players import heuristic_checkpoint

    return heuristic_checkpoint(env_or_run(args)[0], args.policy)


def choose_checkpoint(args: argparse.Namespace, or_pretrained: bool = False) -> "Checkpoint":
    """The checkpoint that the flags choose. With `or_pretrained`, a shipped agent stands in if there is no run."""
    if args.run and (args.algo or args.exp_id):
        raise CanterError("choose a run by its path or by --algo and --exp-id, not both.")
    if args.run and resolve_run_path(args.run).is_file() and args.which is not None:
        raise CanterError(f"{args.run} is one checkpoint. To choose among a run's, name its folder.")

    from canter.runs.search import open_checkpoint, open_first_usable, search_runs

    if args.conf_file:
        read_python_config(args.conf_file)
    if args.run:
        return on_given_env(open_checkpoint(args.run, args.which, args.gym_packages, args.trust), args)
    folders = [args.folder] if args.folder else DEFAULT_FOLDERS
    for folder in folders:
        if runs := search_runs(folder, args.algo, args.env, args.exp_id, note):
            return open_first_usable(runs, args.which, lambda path: open_zip(path, args), note)
    filters = {"of": args.algo, "on": args.env, "numbered": args.exp_id}
    wanted = "".join(f" {word} {value}" for word, value in filters.items() if value)
    command = f"canter train --algo {args.algo or 'td3'} --env {args.env or 'AidaBullet-v0'}"
    may_stand_in = or_pretrained and not (args.folder or args.exp_id) and args.which in (None, "best")
    if may_stand_in and (agent := find_pretrained(args.algo, args.env)):
        note(f"There is no run{wanted} in {folders[0]}, so this is the agent that comes with Canter.")
        note(f"To train your own: {' && '.join(agent.commands)}")
        return open_zip(agent.path, args)
    raise CanterError(
        f"there is no trained agent{wanted} in {folders[0]}. Name a run or its folder (-f), or train one: {command}"
    )


def on_given_env(checkpoint: "Checkpoint", args: argparse.Namespace) -> "Checkpoint":
    """Beside a RUN, `--env` replaces the run's env. Otherwise it has only chosen the run."""
    return dataclasses.replace(checkpoint, spec=on_env(checkpoint.spec, args.env if args.run else None))


def play_options(args: argparse.Namespace) -> "PlayOptions":
    from canter.agent.players import PlayOptions

    deterministic = False if args.stochastic else (args.deterministic or None)
    env_kwargs = assignments("--env-kwargs", args.env_kwargs)
    return PlayOptions.take(vars(args) | {"deterministic": deterministic, "env_kwargs": env_kwargs})


def is_deterministic(spec: RunSpec, args: argparse.Namespace) -> bool:
    from canter.agent.evaluation import is_scored_deterministically

    return not args.stochastic and (args.deterministic or is_scored_deterministically(spec))

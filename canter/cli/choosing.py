"""The flags with which `enjoy` and `eval` choose an agent and its env."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.cli.parsing import add_assignments, assignments, integer, path
from canter.config.values import assign
from canter.errors import CanterError

if TYPE_CHECKING:
    from canter.agent.agent import Agent
    from canter.runs.checkpoint import Checkpoint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", type=path, metavar="RUN", help="a run's folder or a checkpoint zip (default: the newest run)")
    add("-f", "--folder", type=path, default=Path("logs"), metavar="DIR", help="where to look for runs (default: logs)")
    add("--algo", type=str.lower, help="only runs of this algorithm")
    add("--env", help="only runs on this env")
    add("--exp-id", type=integer(0), default=0, metavar="N", help="the run's number (default: 0, the newest)")
    choose = parser.add_mutually_exclusive_group().add_argument
    choose("--load-best", dest="which", action="store_const", const="best", help="the best model (the default)")
    choose("--load-final", dest="which", action="store_const", const="final", help="the model as training ended")
    choose("--load-checkpoint", dest="which", type=integer(0), metavar="STEP", help="the checkpoint saved at this step")
    choose("--load-last-checkpoint", dest="which", action="store_const", const="last", help="the last numbered one")
    add("--seed", type=integer(0), default=0, help="episode i is seeded with SEED + i (default: 0)")
    add_assignments(parser, "--env-kwargs", help="arguments for the env, laid over the run's own")
    add("--device", default="cpu", help="cpu, cuda, ... (default: cpu)")
    add("--num-threads", type=integer(1, unset=True), metavar="N", help="threads for the policy (default: 1)")


def choose(args: argparse.Namespace) -> tuple["Checkpoint", "Agent", dict[str, Any]]:
    """The checkpoint, its agent, and the arguments for its env."""
    env_kwargs = assignments("--env-kwargs", args.env_kwargs)
    if args.run and (args.algo or args.env or args.exp_id):
        raise CanterError("choose a run by its path or by --algo, --env and --exp-id, not both.")
    if args.run and args.run.is_file() and args.which is not None:
        raise CanterError(f"{args.run} is one checkpoint. To choose among a run's, name its folder.")

    import torch

    from canter.agent.agent import agent_of
    from canter.runs.search import open_checkpoint, search_checkpoint

    torch.set_num_threads(args.num_threads or 1)
    if args.run:
        checkpoint = open_checkpoint(args.run, args.which)
    else:
        checkpoint = search_checkpoint(args.folder, args.algo, args.env, args.exp_id, args.which, _note)
    return checkpoint, agent_of(checkpoint, args.device), assign(checkpoint.spec.env_kwargs, env_kwargs)


def describe(checkpoint: "Checkpoint") -> str:
    return f"{checkpoint.path} ({checkpoint.spec.algo} on {checkpoint.spec.env_id}, step {checkpoint.step:,})"


def _note(message: str) -> None:
    print(message, file=sys.stderr)

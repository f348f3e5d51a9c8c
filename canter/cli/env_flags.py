"""The flags that give a command its env: by its id, with a preset's wrappers, or as a run had it."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.cli.parsing import Integer, add_assignments, add_trust, assignments, path
from canter.common.errors import CanterError
from canter.config.env_forms import with_env
from canter.config.env_overrides import merged_env_kwargs, with_env_overrides
from canter.config.features import load_files
from canter.config.presets import find_config
from canter.config.python_config import read_python_config
from canter.config.request import Request
from canter.config.spec import RunSpec

if TYPE_CHECKING:
    from canter.agent.agent import Agent
    from canter.runs.checkpoint import Checkpoint


def add_env_or_run_arguments(parser: argparse.ArgumentParser, run_flag: str | None = None) -> None:
    """Add the flags of a command that needs an env, and can use an agent. RUN is positional without `run_flag`."""
    add = parser.add_argument
    optional: dict[str, Any] = {} if run_flag else {"nargs": "?"}
    add(run_flag or "run", **optional, type=path, metavar="RUN", help="use this run's agent, env and wrappers")
    add("--env", help="a Gymnasium id, such as DriveBullet-v0, or module:factory")
    add_assignments(parser, "--env-kwargs", help="keyword arguments for the env, such as level:1")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules to import, which register your envs")
    add("--algo", type=str.lower, help="without RUN: wrap the env as this algorithm's preset does")
    add("-conf", "--conf-file", type=path, metavar="FILE", help="without RUN: wrap the env as this config does")
    add_frame_skip(parser)
    add_trust(parser)


def add_frame_skip(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--frame-skip", type=Integer(1), help="repeat each action for N env steps (default: the run's)")


def env_or_run(args: argparse.Namespace, for_frames: bool = False) -> tuple[RunSpec, "Agent | None"]:
    """The spec of the env that the flags ask for, and the run's agent if they name a run.

    With `for_frames`, a config's encoder and the wrappers after it are left out, since it may not be trained yet.
    """
    if not (args.run or args.env):
        raise CanterError("name an env with --env, or a run.")
    checkpoint = None
    if args.run:
        if args.conf_file:
            read_python_config(args.conf_file)
        checkpoint = open_zip(args.run, args)
        if args.algo not in (None, checkpoint.spec.algo):
            raise CanterError(f"{checkpoint.path} was trained with {checkpoint.spec.algo}, not {args.algo}.")
        spec = with_env(checkpoint.spec, args.env)
    elif args.algo or args.conf_file:
        config = args.conf_file and find_config(args.conf_file)
        spec = Request(args.algo or "sac", args.env, config, args.gym_packages).spec(0)
        spec = _without_encoder(spec) if for_frames else _with_encoder(spec)
    else:
        spec = RunSpec.of_env(args.env, gym_packages=args.gym_packages)
    spec = with_env_overrides(spec, assignments("--env-kwargs", args.env_kwargs), args.frame_skip)
    if checkpoint is None:
        return spec, None

    from canter.agent.agent import agent_from_checkpoint, spaces_of

    return spec, agent_from_checkpoint(dataclasses.replace(checkpoint, spec=spec, spaces=spaces_of(checkpoint)))


def _without_encoder(spec: RunSpec) -> RunSpec:
    from canter.vae.placement import split_wrappers_at_encoder

    return spec.model_copy(update={"random_features": False, "env_wrapper": split_wrappers_at_encoder(spec)[0]})


def _with_encoder(spec: RunSpec) -> RunSpec:
    if spec.random_features:
        raise CanterError("random_features are drawn anew for each run, so name a run that has them, not its config.")
    return load_files(spec, only=["vae_path"])


def open_zip(path: Path, args: argparse.Namespace) -> "Checkpoint":
    from canter.runs.search import open_checkpoint

    return open_checkpoint(path, None, args.gym_packages, args.trust)


def with_env_kwargs(spec: RunSpec, args: argparse.Namespace) -> RunSpec:
    """Apply `--env-kwargs`, which override the spec's own."""
    return with_env_overrides(spec, assignments("--env-kwargs", args.env_kwargs), None)


def env_kwargs(stored: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    return merged_env_kwargs(stored, assignments("--env-kwargs", args.env_kwargs))

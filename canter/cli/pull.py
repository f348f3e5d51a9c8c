"""Download an agent from the Hugging Face Hub into a new run folder."""

import argparse
from pathlib import Path

from canter.cli.parsing import Integer, path
from canter.common.errors import CanterError
from canter.common.shell import command_to_type
from canter.config.presets import preset_algos
from canter.runs.folder import env_name
from canter.runs.hub.reference import Reference

ZOO_ORGANIZATION = "sb3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("repo", nargs="?", metavar="REPO", help="hf:ORG/NAME, with an optional @REVISION (default: from the flags)")
    add("--algo", help="the agent's algorithm, for the repository's name")
    add("--env", help="the agent's env, for the repository's name")
    add("-orga", "--organization", metavar="ORG", help=f"the repository's owner (default: {ZOO_ORGANIZATION})")
    add("-name", "--repo-name", metavar="NAME", help="the repository's name (default: <algo>-<env>)")
    add("-f", "--folder", type=path, default=Path("logs"), metavar="DIR", help="where the run's folder is made")
    about = "the number in the run's name (default: 0, for the next one). -1 puts the files in DIR/<algo>/"
    add("--exp-id", type=Integer(-1), default=0, help=about)
    add("--force", action="store_true", help="if --exp-id names a run that exists, rename that run to <name>.old")
    add("--verbose", type=Integer(0), default=1, help="0 prints only the run's folder")


def run(args: argparse.Namespace) -> int:
    algo = args.algo and args.algo.replace(":", ".")
    algo = algo.lower() if algo and algo.lower() in preset_algos() else algo  # a class's name keeps its case
    reference = _reference(args, algo)

    from huggingface_hub.utils import disable_progress_bars

    from canter.hub.pull import pull

    if not args.verbose:
        disable_progress_bars()
    pulled = pull(reference, args.folder, algo, args.env, args.exp_id, args.force)
    if pulled.set_aside:
        print(f"The run that was in {pulled.path} is now in {pulled.set_aside}")
    if args.verbose:
        print(f"Pulled hf:{reference.repo}@{pulled.commit} into {pulled.path}")
        print(f"Next: {command_to_type('enjoy', pulled.path, '--gif')}")
    else:
        print(pulled.path)
    return 0


def _reference(args: argparse.Namespace, algo: str | None) -> Reference:
    if args.repo and (args.organization or args.repo_name):
        raise CanterError("name the repository as hf:ORG/NAME or with -orga and -name, not both.")
    if not (args.repo or args.repo_name or (algo and args.env)):
        raise CanterError("name a repository, as in `canter pull hf:sb3/ppo-CartPole-v1`, or give --algo and --env.")
    if args.repo:
        return Reference.parse(args.repo)
    name = args.repo_name or f"{algo}-{env_name(args.env)}"
    return Reference.parse(f"{args.organization or ZOO_ORGANIZATION}/{name}")

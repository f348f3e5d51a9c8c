"""Upload an agent to the Hugging Face Hub, with a model card, a score and a video. It is private by default."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from canter.cli import agent_flags, env_flags
from canter.cli.parsing import Integer, add_assignments, assignments, note, path
from canter.common.errors import CanterError
from canter.common.files import prepare_output, write_bytes
from canter.common.shell import command_to_type
from canter.runs.hub.reference import Reference, is_reference

if TYPE_CHECKING:
    from canter.hub.package import Package
    from canter.hub.upload import Destination
    from canter.runs.checkpoint import Checkpoint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    agent_flags.add_choice_arguments(parser)
    add = parser.add_argument_group("where to").add_argument
    add("repo", nargs="?", metavar="REPO", help="ORG/NAME or hf:ORG/NAME (default: from -orga and -name)")
    add("-orga", "--organization", metavar="ORG", help="the repository's owner: your user name or an organisation")
    add("-name", "--repo-name", metavar="NAME", help="the repository's name (default: <algo>-<env>)")
    add("-m", "--commit-message", metavar="TEXT", help="the commit's message (default: names the agent and its step)")
    add("--public", action="store_true", help="let everyone see the repository")
    add("--dry-run", action="store_true", help="make and list the files, but do not contact the Hub")
    add("-o", "--output", type=path, metavar="DIR", help="also write the files into this new folder, to look at them")
    add = (group := parser.add_argument_group("the card's score and video")).add_argument
    add("--episodes", type=Integer(0), default=10, help="episodes to score the agent on; 0 for no score")
    add("-n", "--n-timesteps", type=Integer(1), default=1000, help="env steps in the video")
    add("--no-render", action="store_true", help="record no video")
    add("--seed", type=Integer(0), default=0, metavar="SEED", help="episode i is seeded with SEED + i")
    agent_flags.add_sampling_arguments(group)
    add_assignments(group, "--env-kwargs", help="keyword arguments for the env, which the pushed agent keeps")
    add("--n-envs", type=Integer(1), help="has no effect, since the episodes are the same with any number of envs")
    add("--device", default="cpu", help="the torch device, such as cpu or cuda")
    add("--num-threads", type=Integer(1, unset=True), help="CPU threads for the policy (default: 1)")
    add("--verbose", type=Integer(0), default=1, help="0 hides the upload's progress bars")


def run(args: argparse.Namespace) -> int:
    _check_arguments(args)
    checkpoint = _with_env_kwargs(agent_flags.choose_checkpoint(args), args)

    from huggingface_hub.utils import disable_progress_bars

    from canter.agent.players import describe
    from canter.hub.package import agent_name, leaks_of, make_package
    from canter.hub.playing import Playing
    from canter.hub.upload import Destination, find_destination, upload

    if not args.verbose:
        disable_progress_bars()
    name = "-".join(agent_name(checkpoint.spec))
    repo = Reference.parse(args.repo or f"{args.organization}/{args.repo_name or name}").repo
    message = args.commit_message or f"Upload {name} at step {checkpoint.step:,}"
    if leak := leaks_of(checkpoint).in_text(message):
        raise CanterError(f"there is {leak} in the commit message. Leave it out.")
    destination = Destination(repo, args.public) if args.dry_run else find_destination(repo, args.public)
    print(f"Preparing {describe(checkpoint)}", flush=True)
    options = agent_flags.play_options(args).model_copy(update={"env_kwargs": {}})  # the checkpoint has them
    playing = Playing(args.episodes, 0 if args.no_render else args.n_timesteps, args.seed, options)
    package = make_package(checkpoint, repo, playing, args.trust, note)
    _print_contents(package, destination)
    if args.output:
        for file, content in package.files.items():
            prepare_output(args.output / file)
            write_bytes(args.output / file, content)
        print(f"Wrote them to {args.output}")
    if args.dry_run:
        print("This was a dry run, so nothing was uploaded.")
        return 0
    print(f"Pushed to {upload(package, destination, message)}")
    print(f"Next: {command_to_type('enjoy', f'hf:{repo}', '--gif', *(['--trust'] if args.trust else []))}")
    return 0


def _check_arguments(args: argparse.Namespace) -> None:
    if args.run and is_reference(args.run) and not (args.repo or args.organization):
        args.run, args.repo = None, str(args.run)  # `canter push hf:ORG/NAME` pushes the newest run
    if args.repo and (args.organization or args.repo_name):
        raise CanterError("name the repository as ORG/NAME or with -orga and -name, not both.")
    if not (args.repo or args.organization):
        raise CanterError("name the repository: `canter push RUN ORG/NAME`, `canter push hf:ORG/NAME`, or -orga ORG.")
    if Reference.parse(args.repo or f"{args.organization}/{args.repo_name or 'name'}").revision:
        raise CanterError("a push goes to the repository's main branch. Leave the @REVISION out.")
    output: Path | None = args.output
    if output and output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise CanterError(f"{output} exists. Give -o a new folder.")


def _with_env_kwargs(checkpoint: "Checkpoint", args: argparse.Namespace) -> "Checkpoint":
    """Apply `--env-kwargs` to the agent's env and to that of its evaluation alike."""
    if not args.env_kwargs:
        return checkpoint
    spec = env_flags.with_env_kwargs(checkpoint.spec, args)
    given = {name.partition(".")[0] for name in assignments("--env-kwargs", args.env_kwargs)}
    overrides = {name: value for name, value in spec.eval_env_kwargs.items() if name not in given}
    training_only = [name for name in spec.training_only_kwargs if name not in given]
    spec = spec.model_copy(update={"eval_env_kwargs": overrides, "training_only_kwargs": training_only})
    return dataclasses.replace(checkpoint, spec=spec)


def _print_contents(package: "Package", destination: "Destination") -> None:
    if package.score:
        print(f"Mean of {len(package.score.episodes)}: {package.score}")
    for name, leak in package.removed.items():
        print(f"Left out {name}, which holds {leak}.")
    if package.zoo_obstacle:
        print(f"RL Zoo cannot play this agent, since {package.zoo_obstacle}. The card says so.")
    print(f"Files for the {'public' if destination.public else 'private'} repository {destination.repo}:")
    for name, content in package.files.items():
        print(f"  {len(content):>13,} bytes  {name}{' (replaces one)' if name in destination.files else ''}")
    for name in destination.stale_files(package):
        print(f"  {'to delete':>19}  {name} (of the earlier agent)")
    if destination.exists and destination.is_private and destination.public:
        print("The repository becomes public, and so do its earlier commits.")
    print(end="", flush=True)

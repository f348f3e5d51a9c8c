"""Check a dataset against an env, print a summary of it, and convert it to another format."""

import argparse
from pathlib import Path

from canter.cli import env_flags
from canter.cli.parsing import add_actions_normalized, add_flatten_actions, note
from canter.common.errors import CanterError
from canter.common.files import MINARI, expand_home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "files or folders of JSON lines or Parquet, a Minari folder, or minari:ID"
    add("dataset", nargs="+", metavar="DATA", help=about)
    env_flags.add_env_or_run_arguments(parser, run_flag="--run")
    add_actions_normalized(parser)
    add("-o", "--output", metavar="DIR", help="write the episodes to this folder of JSON lines, or to minari:ID")
    add_flatten_actions(parser)


def run(args: argparse.Namespace) -> int:
    spec, _ = env_flags.env_or_run(args)
    given = {"dataset": args.dataset, "dataset_sha256": None, "actions_normalized": args.actions_normalized}
    spec = spec.model_copy(update=given)

    from canter.datasets.checks import DatasetCheck
    from canter.datasets.dataset import load_dataset
    from canter.datasets.recording import open_writer
    from canter.vec_env.single import make_env

    if args.flatten_actions and not args.output:
        raise CanterError("--flatten-actions is for what -o writes. Either layout is read without it.")
    if args.output and any(_place(args.output).is_relative_to(_place(name)) for name in args.dataset):
        raise CanterError(f"{args.output} is within the data that is read, which would then hold each episode twice.")
    with make_env(spec) as env:
        dataset = load_dataset(fit := DatasetCheck.of(spec, env, note))
        print(dataset)
        if args.output:
            first, *others = fit.other_envs
            if others:
                raise CanterError("this data is of several envs or arguments, which -o would lose. Convert each alone.")
            recorded_in = None
            if first:
                recorded_in = spec.model_copy(update={"env": first[0] or spec.env, "env_kwargs": first[1]})
            is_new = not any(_place(args.output).glob("*"))
            writer = open_writer(args.output, spec, env, args.flatten_actions, recorded_in)
            for episode in dataset.episodes():
                writer.add(episode)
            print(f"Wrote them to {args.output}" if is_new else f"Added them to what {args.output} already held")
    return 0


def _place(name: str) -> Path:
    from canter.datasets.minari_store import folder_of

    return (folder_of(name) if name.startswith(MINARI) else expand_home(name)).resolve()

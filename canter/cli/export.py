"""Export an agent as an ONNX file, which takes the unwrapped env's observation and returns its action."""

import argparse

from canter.cli import agent_flags
from canter.cli.parsing import path
from canter.common.errors import CanterError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    agent_flags.add_choice_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", type=path, metavar="FILE", help="the .onnx file to write (default: beside the checkpoint)")
    add("--policy-only", action="store_true", help="leave the run's env_wrapper out, for an env that you wrap yourself")


def run(args: argparse.Namespace) -> int:
    if args.output and args.output.suffix.lower() != ".onnx":
        raise CanterError(f"-o takes a file name that ends in .onnx, not '{args.output}'.")
    checkpoint = agent_flags.choose_checkpoint(args)

    from canter.agent.export.summary import export_to
    from canter.agent.players import describe

    print(f"Exporting {describe(checkpoint)}", flush=True)
    export_to(checkpoint, args.output, args.policy_only, print)
    return 0

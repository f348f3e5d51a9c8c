"""The `canter` command. Each subcommand is a module whose `add_arguments` defines its flags and whose `run` runs it.

They import torch, and what needs it, only after parsing, so that `--help` and mistakes in flags do not wait for it.
"""

import contextlib
import importlib
import io
import signal
import sys
import traceback
from collections.abc import Sequence

from canter.cli.parsing import Parser
from canter.common.errors import CanterError, RunError, hide_credentials
from canter.common.processes.children import reduce_garbage_collection
from canter.common.processes.exits import exits_as_errors
from canter.common.processes.hangs import exit_if_hung
from canter.common.processes.terminal import ignoring_closed_output, join_for_shell
from canter.common.version import __version__
from canter.config.credentials import without_secret_settings
from canter.config.python_config import add_cwd_to_path

NAMES = ["train", "enjoy", "eval", "runs", "plot", "export", "tune", "benchmark", "report"]
NAMES += ["vae", "teleop", "record", "dataset", "skills", "pull", "push"]
COMMANDS = {name: importlib.import_module(f"canter.cli.{'evaluate' if name == 'eval' else name}") for name in NAMES}
# These go on if their terminal closes: they print only progress, and their results are in files.
LONG_COMMANDS = {"train", "tune", "benchmark", "record", "vae", "skills"}


def make_parser() -> Parser:
    parser = Parser(prog="canter", description="Train, tune, compare and watch Stable-Baselines3 agents.")
    parser.add_argument("--version", action="version", version=f"canter {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def _print_traceback(_: type[BaseException], error: BaseException, __: object) -> None:
    """Print a traceback without passwords, since an env's error may quote one."""
    print(hide_credentials("".join(traceback.format_exception(error))), end="", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    reduce_garbage_collection()
    words = list(sys.argv[1:] if argv is None else argv)
    sys.argv[:] = map(without_secret_settings, sys.argv)  # libraries such as wandb record it
    sys.excepthook = _print_traceback
    add_cwd_to_path()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # a path need not be UTF-8
    with contextlib.ExitStack() as cleanup:
        try:
            args = make_parser().parse_args(words)
            module = COMMANDS[args.command]
            if args.command in LONG_COMMANDS:
                cleanup.enter_context(ignoring_closed_output())
            args.command = join_for_shell(["canter", *map(without_secret_settings, words)])
            with exit_if_hung(), exits_as_errors():
                return int(module.run(args))
        except (CanterError, RunError) as error:
            notes = map(hide_credentials, getattr(error, "__notes__", ()))
            print(f"error: {hide_credentials(str(error))}", *notes, sep="\n", file=sys.stderr)
            return 2 if isinstance(error, CanterError) else 1
        except KeyboardInterrupt:
            return 128 + signal.SIGINT

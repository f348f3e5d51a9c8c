"""What the commands' argument parsers share."""

import argparse
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from canter.config.values import as_number, parse_assignments
from canter.errors import CanterError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CanterError(f"{message} (see '{self.prog} --help')")


def integer(least: int, unset: bool = False) -> Callable[[str], int | None]:
    """A whole number, also as `1e5`. With `unset`, RL Zoo's -1 stands for 'not given'."""

    def parse(text: str) -> int | None:
        number = as_number(text)
        if unset and number == -1:
            return None
        if isinstance(number, str) or number % 1 or number < least:
            raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, not '{text}'")
        return int(number)

    return parse


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises on a name such as "~draft")


def truth(text: str) -> bool:
    # RL Zoo reads this flag with bool(), so its users pass an empty word for False.
    if text.lower() not in ("true", "1", "false", "0", ""):
        raise argparse.ArgumentTypeError(f"expected true or false, not '{text}'")
    return text.lower() in ("true", "1")


def note(message: str) -> None:
    print(message, file=sys.stderr)


def add_assignments(parser: argparse._ActionsContainer, *flags: str, help: str) -> None:
    parser.add_argument(*flags, nargs="+", action="extend", default=[], metavar="NAME:VALUE", help=help)


def assignments(flag: str, words: list[str]) -> dict[str, Any]:
    try:
        return parse_assignments(words)
    except CanterError as error:
        raise CanterError(f"{flag}: {error}") from None


def command_to_type(command: str, *words: object) -> str:
    """A command for the user to paste, started the way that they started this one."""
    program = Path(sys.argv[0])
    script = program.with_name(f"{command}.py")
    if program.stem == "canter":
        start = [_as_typed(sys.argv[0]), command]
    elif program.name in ("train.py", "enjoy.py") and script.is_file():
        start = [_as_typed(sys.executable), str(script)]
    else:
        start = [_as_typed(sys.executable), "-m", "canter", command]
    return shlex.join([*start, *map(str, words)])


def _as_typed(program: str) -> str:
    """The bare name where the shell would find that very program, which an inactive venv's is not."""
    name, full = Path(program).name, Path(program).absolute()
    if shutil.which(name) == str(full):
        return name
    return str(full.relative_to(Path.cwd())) if full.parent.parent.is_relative_to(Path.cwd()) else str(full)

"""What the commands share: the parser, the types of flags, common flags, and printing."""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from rich.console import Console
from rich.table import Table

from canter.common.errors import CanterError
from canter.common.files import expand_home
from canter.config.values import as_number, parse_assignments

path = expand_home  # the type of a flag that takes a path


class HelpFormatter(argparse.HelpFormatter):
    """Shows a flag's default unless its help describes one, and shows an integer as N."""

    def _get_help_string(self, action: argparse.Action) -> str:
        text, default = action.help or "", action.default
        is_shown = isinstance(default, str | int | float | Path) and not isinstance(default, bool)
        if is_shown and default != argparse.SUPPRESS and "default" not in text:
            return f"{text} (default: {default})"
        return text

    def _get_default_metavar_for_optional(self, action: argparse.Action) -> str:
        return "N" if isinstance(action.type, Integer) else action.dest.upper()


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=HelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        raise CanterError(f"{message} (see '{self.prog} --help')")


@dataclass(frozen=True)
class Integer:
    """The type of a flag that takes a whole number, which may be written as `1e5`."""

    least: int
    unset: bool = False  # whether -1 means "not given", as in RL Zoo

    def __call__(self, text: str) -> int | None:
        number = as_number(text)
        if self.unset and number == -1:
            return None
        if isinstance(number, str) or number % 1 or number < self.least:
            raise argparse.ArgumentTypeError(f"expected a whole number of at least {self.least}, not '{text}'")
        return int(number)


def _float(text: str, is_valid: Callable[[float], bool], expected: str) -> float:
    value = as_number(text)
    if isinstance(value, str) or not is_valid(value):
        raise argparse.ArgumentTypeError(f"expected {expected}, not '{text}'")
    return float(value)


def positive(text: str) -> float:
    return _float(text, lambda value: value > 0, "a number above 0")


def probability(text: str) -> float:
    return _float(text, lambda value: 0 <= value <= 1, "a chance from 0 to 1")


def number(least: float, below: float = math.inf) -> Callable[[str], float]:
    limit = "" if math.isinf(below) else f" and below {below}"
    return lambda text: _float(text, lambda value: least <= value < below, f"a number of at least {least}{limit}")


def boolean(text: str) -> bool:
    # RL Zoo reads this flag with bool(), so its users pass an empty word for False.
    if text.lower() not in ("true", "1", "false", "0", ""):
        raise argparse.ArgumentTypeError(f"expected true or false, not '{text}'")
    return text.lower() in ("true", "1")


def note(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(table: Table) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # so that a pipe gets whole lines
    console.print(table)


def add_assignments(parser: argparse._ActionsContainer, *flags: str, help: str) -> None:
    parser.add_argument(*flags, nargs="+", action="extend", default=[], metavar="NAME:VALUE", help=help)


def assignments(flag: str, words: list[str]) -> dict[str, Any]:
    try:
        return parse_assignments(words)
    except CanterError as error:
        raise CanterError(f"{flag}: {error}") from None


def add_trust(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--trust", action="store_true", help="allow code stored in the run: its pickles and modules")


def add_actions_normalized(parser: argparse._ActionsContainer) -> None:
    about = "whether data from another program has its actions in about [-1, 1], and not in the env's units"
    parser.add_argument("--actions-normalized", action=argparse.BooleanOptionalAction, help=about)


def add_flatten_actions(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--flatten-actions", action="store_true", help="write Dict and Tuple actions as flat rows")


def add_stuck_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--stuck-after", type=Integer(0), help="end an evaluation episode after N equal actions in a row; 0 for never")
    add("--stuck-tolerance", type=number(0), metavar="X", help="actions within X count as equal (default: 0.001)")


def add_teleop_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--record-folder", type=path, metavar="DIR", help="save camera frames here. The space bar starts and stops")
    add("--key-map", metavar="FILE", help="the keys that drive this env (default: hyperparams/teleop/keys.yml)")


def algo_name(text: str) -> str:
    """A stock name may be in any case. The path of a class keeps its own."""
    return text if set(text) & set(":.") else text.lower()

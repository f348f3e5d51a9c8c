"""What the commands' argument parsers share."""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from canter.common.errors import CanterError
from canter.common.files import expanded
from canter.config.values import as_number, parse_assignments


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
    return expanded(text)


def positive(text: str) -> float:
    number = as_number(text)
    if isinstance(number, str) or number <= 0:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not '{text}'")
    return float(number)


def number(least: float, below: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        value = as_number(text)
        if isinstance(value, str) or not least <= value < below:
            limit = "" if math.isinf(below) else f" and below {below}"
            raise argparse.ArgumentTypeError(f"expected a number of at least {least}{limit}, not '{text}'")
        return float(value)

    return parse


def chance(text: str) -> float:
    value = as_number(text)
    if isinstance(value, str) or not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"expected a chance from 0 to 1, not '{text}'")
    return float(value)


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


def add_trust(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--trust", action="store_true", help="let the run's own code run: its pickles and its modules")


def add_actions_normalized(parser: argparse._ActionsContainer) -> None:
    about = "another program's data has its actions in about [-1, 1]; with --no-, in the env's units"
    parser.add_argument("--actions-normalized", action=argparse.BooleanOptionalAction, help=about)


def add_flatten_actions(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--flatten-actions", action="store_true", help="write nested actions as flat rows")


def add_stuck_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--stuck-after", type=integer(0), metavar="N", help="end a scored episode after N equal actions; 0 for never")
    add("--stuck-tolerance", type=number(0), metavar="X", help="within which they count as equal (default: 0.001)")


def add_teleop_arguments(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--record-folder", type=path, metavar="DIR", help="where the space bar records frames to")
    parser.add_argument(
        "--key-map", metavar="FILE", help="the keys for this env (default: hyperparams/teleop/keys.yml)"
    )

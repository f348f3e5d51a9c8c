"""The errors that Canter reports, and helpers that word them."""

import difflib
import re
from collections.abc import Iterable

import pydantic


class CanterError(ValueError):
    """A mistake in a command, a setting or a file. Commands print it as one line and exit with 2."""


class SettingError(CanterError):
    """A mistake in one setting, which is named so that the file or flag that gave it can be."""

    def __init__(self, setting: str, message: str) -> None:
        super().__init__(setting, message)
        self.setting = setting

    def __str__(self) -> str:
        return str(self.args[1])


class DamagedFileError(CanterError):
    """A stored file that cannot be read."""


class RunError(RuntimeError):
    """Something that went wrong under way, such as NaN or a full disk. Commands print it and exit with 1."""


class DivergedError(RunError):
    """NaN or infinity, in the weights or in what an env returned."""


class NotFiniteError(DivergedError):
    """The same, where the step is not known. Whoever catches it adds that."""


class ProcessDiedError(RunError):
    """A worker process that ended without a word."""


def without_passwords(text: str) -> str:
    """For anything that is printed or stored, and may hold a database's URL."""
    return re.sub(r"(?i)(password=)[^&\s']*", r"\1***", re.sub(r"(://[^:/\s]*):.*@", r"\1:***@", text))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' for the nearest known word, or '' when none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def first_problem(error: pydantic.ValidationError) -> str:
    """Pydantic's first complaint as one line: the setting, the rule and the value."""
    problem = error.errors()[0]
    # Pydantic puts the members of a union in the path too, as in 'list[int]'.
    path = ".".join(str(part) for part in problem["loc"] if str(part).replace("_", "").isalnum())
    rule = problem["msg"].removeprefix("Value error, ")
    rule = rule[0].lower() + rule[1:]
    if problem["type"] == "extra_forbidden":
        rule = "there is no such setting"
    elif problem["type"] not in ("missing", "value_error"):
        rule += f", not {problem['input']!r}"
    return f"{path}: {rule}." if path else f"{rule}."

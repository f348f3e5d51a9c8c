"""The errors that Canter reports, and helpers that word their messages and hide secrets in them."""

import difflib
import re
from collections.abc import Iterable

import pydantic


class CanterError(ValueError):
    """A mistake in a command, a setting or a file. Commands print it as one line and exit with 2."""


class SettingError(CanterError):
    """A mistake in one setting. The setting's name lets the message point to the file or flag that gave it."""

    def __init__(self, setting: str, message: str) -> None:
        super().__init__(setting, message)
        self.setting = setting

    def __str__(self) -> str:
        return str(self.args[1])


class DamagedFileError(CanterError):
    """A stored file that cannot be read."""


class RunError(RuntimeError):
    """A failure during a run, such as NaN or a full disk. Commands print it and exit with 1."""


class DivergedError(RunError):
    """NaN or infinity, in the weights or in what an env returned."""


class NotFiniteError(DivergedError):
    """NaN or infinity, found where the step is not known. Whoever catches it adds the step."""


class NotFiniteActionError(NotFiniteError):
    """NaN or infinity in an action, which means that the policy is at fault and not the env."""


class ProcessDiedError(RunError):
    """A worker process that ended without reporting an error."""


HIDDEN = "***"
SHORTEST_SECRET = 4  # a shorter secret would be found in any text
# The last words of names such as db_password, X-Api-Key and accessToken.
SECRET_NAME = re.compile(
    r"(passphrase|secrets?|token|credentials?|(api|access|auth|bearer) tokens|(session|auth) cookies?)$"
    r"|passw(or)?ds?(?!.* (file|path|length|name|prompt)$)"
    r"|(api|access|secret|private|auth|licen[cs]e|encryption|signing|ssh|aws|hf|wandb|openai|anthropic) ?keys?$"
    r"|(^| )(pw|pwd|auth|authorization)$|(^|db |user |admin )pass$"
)
# The tokens of a language model or a board game are not secrets.
HARMLESS_TOKEN = re.compile(
    r"\b(pad|eos|bos|unk|sep|cls|mask|start|stop|end|special|blank|per|next|goal|target|player|empty) token$"
)
# A name and its value, in a URL's query, a connection string or JSON.
ASSIGNMENT = re.compile(
    r"""(?P<before>(?:^|[?&; '"])[\w-]{1,100}=|"[\w-]{1,100}": ?(?="))"""
    r"""(?P<secret>'[^']+'|"[^"]+"|[^&;\s']+)"""
)
_known_secrets: set[str] = set()


def is_secret_name(name: str) -> bool:
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name[-100:])).lower()
    return name == "Cookie" or (bool(SECRET_NAME.search(words)) and not HARMLESS_TOKEN.search(words))


def remember_secret(text: str) -> None:
    """Make `hide_credentials` hide `text` wherever it appears from now on, even in an env's own error."""
    if len(text) >= SHORTEST_SECRET:
        _known_secrets.update((text, repr(text)[1:-1]))


def hide_credentials(text: str) -> str:
    """Hide the credentials and the remembered secrets in a text that is about to be printed or stored."""
    for secret in sorted(_known_secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return split_credentials(text)[0]


def split_credentials(text: str) -> tuple[str, list[str]]:
    """Return the text with the credentials of its URLs and connection strings hidden, and those credentials."""
    found: list[str] = []

    def hide(match: re.Match[str]) -> str:
        found.append(match["secret"].strip('"'))
        return match["before"] + HIDDEN

    position = 0
    while match := ASSIGNMENT.search(text, position):
        position = match.end("before")  # a harmless value may hold further assignments
        before = match["before"].lower()
        if is_secret_name(match["before"]) or before.endswith(("?key=", "&key=", "?sig=", "&sig=", "signature=")):
            text = text[: match.start()] + hide(match) + text[match.end() :]
    text = re.sub(r"(?P<before>://[^:/\s]*:)(?!\d+(?:\s|/[^@\s]*/))(?P<secret>.+)(?=@)", hide, text)
    # A token may take the place of the user name.
    return re.sub(r"(?P<before>\b(?:https?|wss?)://)(?P<secret>[^:/\s@]+)(?=@)", hide, text), found


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return ' Did you mean ...?' for the nearest known word, or '' if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def describe_validation_error(error: pydantic.ValidationError) -> str:
    """Describe pydantic's first error in one line: the setting, the rule and the value."""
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

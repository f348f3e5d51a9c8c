"""Messages name the flags of a command. For a caller in Python, this rewrites those as keyword arguments."""

import contextlib
import re
from collections.abc import Iterator
from types import SimpleNamespace

from canter.common.errors import CanterError
from canter.common.patching import replaced

RENAMED = {"-n": "n_timesteps", "-i": "trained_agent", "-f": "log_folder", "-o": "output", "-conf": "conf_file"}
RENAMED |= {"-tb": "tensorboard_log", "-vae": "vae_path", "-params": "hyperparams", "--noise-type": "noise"}
PHRASES = {
    "--trust (in Python, trust=True)": "--trust",
    "-i (trained_agent)": "-i",
    "use --video": "write an .mp4",
    "Use --video": "Write an .mp4",
    "--no-actions-normalized": "actions_normalized=False",
}
SWITCHES = {"trust", "accept_code_changes", "actions_normalized", "replace_layers", "policy_only"}
WORDS = "cpu|cuda|sb3|jax|auto|ray|native|dummy|split|subproc"
FLAG = re.compile(
    rf"(?<![^\s(])(?P<flag>--[a-z]+(?:-[a-z]+)*|{'|'.join(RENAMED)})(?=[.,:;)]*(?:\s|$))"
    rf"(?: (?:(?P<word>{WORDS})\b|(?P<number>-?\d+)\b|(?P<key>[\w.]+):(?P<value>[\w.]*\w)))?"
)
COMMAND = re.compile(r"\b(?:canter|pip|train\.py) [a-z-].*")  # its flags are meant for a shell

_caller = SimpleNamespace(is_python=False)


@contextlib.contextmanager
def worded_for_python() -> Iterator[None]:
    """Make `worded`, and any CanterError that ends the block, name keyword arguments."""
    try:
        with replaced(_caller, "is_python", True):
            yield
    except CanterError as error:
        error.args = tuple(_for_python(part) if isinstance(part, str) else part for part in error.args)
        raise


def worded(message: str) -> str:
    """Return a message in the terms of whoever called Canter."""
    return _for_python(message) if _caller.is_python else message


def _for_python(message: str) -> str:
    end = command.start() if (command := COMMAND.search(message)) else len(message)
    prose = message[:end]
    for phrase, other in PHRASES.items():
        prose = prose.replace(phrase, other)
    return FLAG.sub(_as_keyword, prose) + message[end:]


def _as_keyword(match: re.Match[str]) -> str:
    name = RENAMED.get(match["flag"]) or match["flag"][2:].replace("-", "_")
    if match["key"]:
        value = repr(match["value"]) if "." in match["value"].strip("0123456789.") else match["value"]
        return f"{match['key']}={value}" if name == "hyperparams" else f"{name}={{{match['key']!r}: {value}}}"
    if match["word"] or match["number"]:
        return f"{name}={match['number'] or repr(match['word'])}"
    return f"{name}=True" if name in SWITCHES else name

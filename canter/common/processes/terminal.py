"""The user's terminal: how its shell quotes, and that it may go away."""

import contextlib
import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO


def join_for_shell(words: Iterable[object]) -> str:
    """A command to paste: as `shlex.join`, but on Windows with the double quotes that its shells know."""
    texts = [str(word) for word in words]
    return " ".join(map(_quoted_for_windows, texts)) if sys.platform == "win32" else shlex.join(texts)


def _quoted_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w+=:./\\~-]+", word):
        return word
    # list2cmdline quotes a word only for its spaces, but the shells also read & < > | ^ ( ) and more.
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]


@contextlib.contextmanager
def outliving_the_terminal() -> Iterator[None]:
    """For work whose result is in files. A closed terminal, a broken pipe or a full log file does not end it."""
    with contextlib.ExitStack() as cleanup:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            # On the stream itself, since loggers hold on to it, and cloudpickle knows it by its identity.
            for name in ("write", "flush"):
                cleanup.callback(setattr, stream, name, method := getattr(stream, name))
                setattr(stream, name, functools.partial(_forgiving, stream, method))
            cleanup.callback(stream.flush)
        yield


def _forgiving(stream: TextIO, method: Callable[..., Any], *text: str) -> Any:
    """After a failure the descriptor leads nowhere, since Python flushes it once more as it ends."""
    try:
        return method(*text)
    except OSError:
        with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return sum(map(len, text))

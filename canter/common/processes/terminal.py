"""Quotes commands for the user's shell, and keeps a run alive when its terminal closes."""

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

from canter.common.patching import replaced


def join_for_shell(words: Iterable[object]) -> str:
    """Join words as `shlex.join` does, but on Windows with the double quotes that its shells know."""
    texts = [str(word) for word in words]
    return " ".join(map(_quoted_for_windows, texts)) if sys.platform == "win32" else shlex.join(texts)


def _quoted_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w+=:./\\~-]+", word):
        return word
    # list2cmdline quotes a word only for its spaces, but the shells also read & < > | ^ ( ) and more.
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]


@contextlib.contextmanager
def ignoring_closed_output() -> Iterator[None]:
    """Ignore failed writes to stdout and stderr, as after a closed terminal, a broken pipe or a full log file."""
    with contextlib.ExitStack() as cleanup:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            # Patch the stream in place, since loggers hold on to it, and cloudpickle knows it by its identity.
            for name in ("write", "flush"):
                forgiving = functools.partial(_ignoring_failure, stream, getattr(stream, name))
                cleanup.enter_context(replaced(stream, name, forgiving))
            cleanup.callback(stream.flush)
        yield


def _ignoring_failure(stream: TextIO, method: Callable[..., Any], *text: str) -> Any:
    """Call `method`. If it fails, point the stream at the null device, since Python flushes it again at exit."""
    try:
        return method(*text)
    except OSError:
        with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return sum(map(len, text))

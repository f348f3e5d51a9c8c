"""The user's terminal: how its shell quotes, and that it may go away."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO, cast


def join_for_shell(words: Iterable[object]) -> str:
    """A command to paste: as `shlex.join`, but on Windows with the double quotes that its shells know."""
    texts = [str(word) for word in words]
    return " ".join(map(_quoted_for_windows, texts)) if sys.platform == "win32" else shlex.join(texts)


def _quoted_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w+=:./\\~-]+", word):
        return word
    # list2cmdline quotes a word only for its spaces, but the shells also read & < > | ^ ( ) and more.
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]


class _Forgiving:
    """A stream that drops all that is written to it, once a write has failed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError:
            self._give_up()
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError:
            self._give_up()

    def _give_up(self) -> None:
        """The descriptor itself, since Python flushes it once more as it ends."""
        with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())


@contextlib.contextmanager
def outliving_the_terminal() -> Iterator[None]:
    """For work whose result is in files. A closed terminal, a broken pipe or a full log file does not end it."""
    with contextlib.ExitStack() as cleanup:
        for stream, redirect in ((sys.stdout, contextlib.redirect_stdout), (sys.stderr, contextlib.redirect_stderr)):
            if stream is not None:
                forgiving = cast(TextIO, _Forgiving(stream))
                cleanup.enter_context(redirect(forgiving))
                cleanup.callback(forgiving.flush)
        yield

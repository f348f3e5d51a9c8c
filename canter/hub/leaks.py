"""Recognises what must not leave this machine: secrets, local paths, and the names of its user and host."""

import contextlib
import getpass
import io
import json
import os
import re
import socket
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from huggingface_hub import get_token

from canter.common.errors import is_secret_name, split_credentials
from canter.common.text import strings_in
from canter.config.credentials import SECRET, hide_secrets
from canter.hub.pickles import named_texts_in, texts_in

A_SECRET, A_PATH, A_NAME = "a secret", "a local path", "this machine's user or host name"
ABSOLUTE_PATH = re.compile(
    r"^/[\w.]"  # a whole value
    r"|(?<![\w./\\*)\]>}%-])/[\w.@+-]+/[\w.]"  # inside a longer text, but not in a URL or a formula
    r"|(?<!\w)~[\w-]*[/\\]|:///|(?<!\w)[A-Za-z]:[/\\]\w|^\\\\\w"
)
KNOWN_TOKEN = re.compile(
    rb"(?:hf_[A-Za-z0-9]{30}|gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30}|-----BEGIN [A-Z ]*PRIVATE KEY"
    rb"|AKIA(?<![\w+/]AKIA)[A-Z0-9]{16}(?![\w+/=])|sk-(?<![a-z]sk-)[\w-]{32})"
)
# These name nobody, and are common words in settings.
COMMON_NAMES = {"admin", "agent", "default", "human", "localhost", "robot", "root", "runner", "test", "ubuntu", "user"}
SHORTEST_NAME = 3
SHORTEST_IN_BYTES = 8  # a shorter text could occur among weights by chance


class Leaks:
    """Each method returns the kind of leak that it found, or None."""

    def __init__(self, run: Path, secrets: Iterable[Any] = ()) -> None:
        folders = (run.absolute(), run.resolve(), Path.home(), Path.cwd(), Path(sys.prefix))
        variables = (value for name, value in os.environ.items() if is_secret_name(name) and name != "PWD")
        values = [get_token() or "", *variables, *strings_in(list(secrets))]
        values += [part for value in values for part in split_credentials(value)[1]]
        known = dict.fromkeys(filter(_is_unusual, values), A_SECRET) | dict.fromkeys(map(str, folders), A_PATH)
        self._known = {os.fsencode(text): kind for text, kind in known.items() if len(text) >= SHORTEST_IN_BYTES}
        names = {socket.gethostname(), socket.gethostname().partition(".")[0], Path.home().name}
        with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
            names.add(getpass.getuser())
        self._names = [name for name in map(str.lower, names) if len(name) >= SHORTEST_NAME]

    def in_bytes(self, content: bytes) -> str | None:
        """Look for this machine's own secrets and folders, in any file, and in the members of a zip."""
        if found := next((kind for text, kind in self._known.items() if text in content), None):
            return found
        if content.startswith(b"PK\x03\x04") and zipfile.is_zipfile(file := io.BytesIO(content)):
            with zipfile.ZipFile(file) as archive:
                packed = [each for each in archive.infolist() if each.compress_type != zipfile.ZIP_STORED]
                if found := _first(self.in_bytes(archive.read(member)) for member in packed):
                    return found
        return A_SECRET if KNOWN_TOKEN.search(content) else None

    def in_text(self, text: str) -> str | None:
        """Also look for any absolute path or credentials, since the run may have been trained elsewhere."""
        if found := self.in_bytes(text.encode(errors="replace")):
            return found
        if split_credentials(text)[1]:
            return A_SECRET
        return A_PATH if ABSOLUTE_PATH.search(text) else None

    def in_setting(self, name: str, data: Any, with_names: bool = True) -> str | None:
        """Look in JSON data. With `with_names`, a value that names the user or the host counts too."""
        hide_secrets(data, name, secrets := {})  # type: ignore[var-annotated]
        if secrets:
            return A_SECRET
        if found := _first(map(self.in_text, strings_in(_without_markers(data), with_keys=True))):
            return found
        return A_NAME if with_names and any(map(self._names_us, strings_in(_without_markers(data)))) else None

    def in_file(self, content: bytes) -> str | None:
        """Look in a file of any kind: as a setting if it is JSON, and else line by line if it is text."""
        try:
            text = content.decode()
        except UnicodeDecodeError:
            return self.in_bytes(content)
        with contextlib.suppress(ValueError):
            return self.in_setting("", json.loads(text), with_names=False)
        return _first(map(self.in_text, text.splitlines()))

    def in_pickle(self, content: bytes) -> str | None:
        if any(is_secret_name(name) and value for name, value in named_texts_in(content)):
            return A_SECRET
        return self.in_bytes(content) or _first(map(self.in_text, texts_in(content)))

    def _names_us(self, text: str) -> bool:
        if re.fullmatch(r"[A-Za-z_][\w.]*[.:][A-Z]\w*|[A-Za-z_][\w.]*:[A-Za-z_][\w.]*", text):
            return False  # the path of a class or a function, which the agent needs as it is
        names = (name for name in self._names if name not in COMMON_NAMES)
        return any(re.search(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", text.lower()) for name in names)


def _is_unusual(value: str) -> bool:
    """Whether a secret is more than a word such as `disabled`, which any file might hold."""
    return len(value) >= 2 * SHORTEST_IN_BYTES or not value.replace("_", "").isalpha()


def _without_markers(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_markers(part) for key, part in data.items() if key != SECRET}
    return list(map(_without_markers, data)) if isinstance(data, list) else data


def _first(findings: Iterable[str | None]) -> str | None:
    return next(filter(None, findings), None)

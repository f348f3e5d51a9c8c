"""Names in benchmarks and studies: a safe folder name for any text, and a setting's value as text."""

import hashlib
import json
import re
import urllib.parse
from collections.abc import Collection
from pathlib import Path
from typing import Any

from canter.config.credentials import SECRET
from canter.config.typed_values import EXACT, NAME, tag_of

LONGEST_NAME = 100  # in bytes. File systems allow 255 for a name, and Windows 260 for a whole path.
NOT_ON_WINDOWS = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)|.*[ .]")


def quoted(name: str) -> str:
    return urllib.parse.quote(name, safe=" ", errors="surrogateescape")


def folder_name(name: str, usual: str, siblings: Collection[str], prefix: str = "") -> str:
    """A folder's name for `name`: `usual`, or a short one with a digest if that is invalid or clashes in case."""
    start = re.sub(r"[^\w-]+", "_", name).encode()[: LONGEST_NAME // 2].decode(errors="ignore")
    short = f"{prefix}{start}-{hashlib.sha256(quoted(name).encode()).hexdigest()[:10]}"
    if usual in siblings or short in siblings:
        return usual if usual in siblings else short
    is_taken = usual.casefold() in {sibling.casefold() for sibling in siblings}
    return short if is_taken or len(usual) > LONGEST_NAME or NOT_ON_WINDOWS.fullmatch(usual) else usual


def names_in(*folders: Path) -> set[str]:
    return {path.name for folder in folders for path in folder.glob("*")}


def as_text(data: Any) -> str:
    """A setting's value, for a table. Nothing that it names is imported."""
    tag = tag_of(data)
    if tag == "$tuple":
        return f"({as_text(data[tag])[1:-1]}{',' if len(data[tag]) == 1 else ''})"
    if tag in (EXACT, NAME, SECRET):
        return as_text(data[tag]["shown"] if tag == SECRET else data[tag])
    return data if isinstance(data, str) else json.dumps(data, sort_keys=True, default=str)

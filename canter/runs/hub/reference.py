"""Names agents on the Hugging Face Hub, and records where a download came from. It does not import the client."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import pydantic

from canter.common.errors import CanterError
from canter.common.files import check_version, write_text
from canter.common.reading import read_metadata, reading

PREFIX = "hf:"
ORIGIN = "hub.json"
FORMAT_VERSION = 1
NAME = r"\w(?:[\w.-]{0,94}\w)?"  # of an organisation or a repository
REFERENCE = re.compile(rf"(?:{PREFIX}/*)?({NAME}/{NAME})(?:@([^\s@]+))?", re.ASCII)


@dataclass(frozen=True)
class Reference:
    repo: str  # ORG/NAME
    revision: str | None = None  # a branch, a tag or a commit

    @classmethod
    def parse(cls, text: str | os.PathLike[str]) -> "Reference":
        match = REFERENCE.fullmatch(os.fspath(text))
        if not match or ".." in match[0] or "--" in match[1] or match[1].endswith(".git"):
            raise CanterError(f"'{text}' is not the name of a Hub repository, such as hf:sb3/ppo-CartPole-v1.")
        return cls(*match.groups())

    def __str__(self) -> str:
        return f"{PREFIX}{self.repo}@{self.revision}" if self.revision else f"{PREFIX}{self.repo}"


class Origin(pydantic.BaseModel):
    """The content of hub.json, in a run that came from the Hub."""

    format_version: int = FORMAT_VERSION
    repo: str
    commit: str
    pulled: pydantic.AwareDatetime | None = None  # None in the cache

    @classmethod
    def find(cls, run: Path) -> "Origin | None":
        if not (path := run / ORIGIN).is_file():
            return None
        with reading(path):
            data = json.loads(read_metadata(path))
            check_version(path, data["format_version"], FORMAT_VERSION)
            return cls.model_validate(data)

    def write(self, run: Path) -> None:
        write_text(run / ORIGIN, self.model_dump_json(indent=2) + "\n")


def is_reference(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith(PREFIX) and not Path(path).exists()


def cached_reference(path: Path) -> Reference | None:
    """Return the repository and commit of a run in the cache, or of its model. Any other path gives None."""
    run = path.parent if path.is_file() else path
    origin = Origin.find(run) if re.fullmatch("[0-9a-f]{40}", run.name) else None
    return Reference(origin.repo, origin.commit) if origin else None


def cached_repo(path: Path) -> str | None:
    """Return ORG/NAME for a run in Canter's cache or a snapshot in the client's own, or for the model in either."""
    if reference := cached_reference(path):
        return reference.repo
    snapshot = re.search(r"/models--([^/]+?)--([^/]+)/snapshots/", path.absolute().as_posix())
    return "/".join(snapshot.groups()) if snapshot else None

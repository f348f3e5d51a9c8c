"""Uploads a package as one commit, to a repository that is private unless the user asks otherwise."""

import contextlib
import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, constants, get_token

from canter.common.errors import CanterError
from canter.hub.card import VIDEO
from canter.hub.package import CARD, RESULTS, Package
from canter.runs.hub import download
from canter.runs.hub.client import LOG_IN, NoRepositoryError, client, files_in, hub_errors, repository_info
from canter.runs.hub.reference import Reference

OF_EVERY_PUSH = {download.ARGS, download.CONFIG, download.ENV_KWARGS, download.METRICS, download.STATISTICS}
OF_EVERY_PUSH |= {CARD, RESULTS, VIDEO}


@dataclass(frozen=True)
class Destination:
    """A repository, as it was before the push."""

    repo: str
    public: bool  # what the user asked for
    exists: bool = False
    is_private: bool = True
    commit: str | None = None
    files: frozenset[str] = frozenset()
    of_earlier_push: frozenset[str] = frozenset()

    def stale_files(self, package: Package) -> list[str]:
        """The files of an earlier agent, which would be taken for the new one's."""
        return sorted(self.of_earlier_push - package.files.keys())


def find_destination(repo: str, public: bool) -> Destination:
    """Look at the repository before any long work, and refuse a push that would publish more than was asked for."""
    if not get_token():
        raise CanterError(f"a push needs a Hugging Face token that may write. {LOG_IN}")
    try:
        info = repository_info(Reference(repo))
    except NoRepositoryError:
        return Destination(repo, public)
    if not (public or info.private):
        raise CanterError(f"{repo} exists and is public. Add --public to push to it, or name another repository.")
    files = files_in(info)
    earlier = (files & OF_EVERY_PUSH) | _earlier_model(Reference(repo, info.sha), files)
    if public and info.private and (others := sorted(files - earlier - {".gitattributes"})):
        raise CanterError(
            f"{repo} is private, and --public would also publish its other files, such as {others[0]!r}. "
            "Leave --public out, or make it public in its settings first."
        )
    return Destination(repo, public, True, bool(info.private), info.sha, frozenset(files), frozenset(earlier))


def upload(package: Package, destination: Destination, message: str) -> str:
    """Return the repository's URL. It stays private until the commit has succeeded."""
    api, repo = client(), destination.repo
    additions = [CommitOperationAdd(name, content) for name, content in package.files.items()]
    deletions = [CommitOperationDelete(name, is_folder=False) for name in destination.stale_files(package)]
    with hub_errors(Reference(repo)):
        if not destination.exists:
            api.create_repo(repo, private=True)  # this fails if someone has made it meanwhile
        api.create_commit(repo, [*additions, *deletions], commit_message=message, parent_commit=destination.commit)
        if destination.public and destination.is_private:
            api.update_repo_settings(repo, private=False)
    return f"{constants.ENDPOINT}/{repo}"


def _earlier_model(reference: Reference, files: set[str]) -> set[str]:
    """Return the zip that the repository's args.yml names, and the unpacked copy that RL Zoo uploads beside it."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(CanterError):
        get = functools.partial(download.download_file, reference, Path(scratch))
        model = download.agent_in(reference.repo, files, get).zip
        return {name for name in files if name == model or name.startswith(model.removesuffix(".zip") + "/")}
    return set()

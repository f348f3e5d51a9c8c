"""Makes the Hub's client, and turns its errors into one line each."""

import contextlib
import importlib
from collections.abc import Iterator

from huggingface_hub import HfApi, ModelInfo, constants, errors, get_session, get_token

from canter.common.errors import CanterError, RunError, remember_secret
from canter.common.version import __version__
from canter.runs.hub.reference import Reference

SECONDS_TO_ANSWER = 15
LOG_IN = "Log in with `hf auth login`, or set HF_TOKEN."


class NoRepositoryError(CanterError):
    """A repository that does not exist, or that the token may not see."""


class UnreachableError(RunError):
    """The Hub is down, or this machine is offline."""


def client() -> HfApi:
    remember_secret(get_token() or "")
    return HfApi(library_name="canter", library_version=__version__)


def repository_info(reference: Reference) -> ModelInfo:
    with hub_errors(reference):
        return client().model_info(reference.repo, revision=reference.revision, timeout=SECONDS_TO_ANSWER)


def files_in(info: ModelInfo) -> set[str]:
    return {file.rfilename for file in info.siblings or ()}


@contextlib.contextmanager
def hub_errors(reference: Reference) -> Iterator[None]:
    """Translate what the client raises in the block."""
    try:
        yield
    except (CanterError, RunError):
        raise
    except Exception as error:
        raise _translated(error, reference) from None


def _translated(error: BaseException, reference: Reference) -> Exception:
    repo, reason = reference.repo, " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
    if isinstance(error, errors.OfflineModeIsEnabled):
        return UnreachableError(f"cannot reach the Hub for {repo}: HF_HUB_OFFLINE is set.")
    if isinstance(error, errors.GatedRepoError):
        return CanterError(f"{repo} is gated. Ask for access at {constants.ENDPOINT}/{repo}. {LOG_IN}")
    if isinstance(error, errors.RevisionNotFoundError):
        return CanterError(f"{repo} has no branch, tag or commit '{reference.revision or 'main'}'.")
    if isinstance(error, errors.RepositoryNotFoundError):
        hint = "your token may not read it." if get_token() else f"it is private. {LOG_IN}"
        return NoRepositoryError(f"there is no repository {repo} at {constants.ENDPOINT}, or {hint}")
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        answer = " ".join(f"{status} {error.server_message or error.response.reason_phrase}".split())[:200].rstrip(".")
        if status in (401, 403):
            return CanterError(f"the Hub refused your token for {repo} ({answer}). {LOG_IN}")
        kind = UnreachableError if status == 429 or status >= 500 else RunError
        return kind(f"the Hub at {constants.ENDPOINT} failed for {repo}: {answer}.")
    # The client has changed its HTTP library between versions.
    http = importlib.import_module(type(get_session()).__module__.partition(".")[0])
    if isinstance(error, http.TransportError):
        return UnreachableError(f"cannot reach the Hub at {constants.ENDPOINT} for {repo}: {reason}.")
    if error.__cause__:  # the client wraps the failure of a file's transfer
        return _translated(error.__cause__, reference)
    return RunError(f"the transfer of {repo} failed: {reason}.")

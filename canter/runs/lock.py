"""One process trains in a run at a time. The system drops its lock when it dies, however it dies."""

import contextlib
from collections.abc import Iterator

import filelock

from canter.errors import CanterError
from canter.runs.folder import RunFolder

SECONDS_TO_WAIT = 1.0  # for someone who is only looking


@contextlib.contextmanager
def holding(run: RunFolder) -> Iterator[None]:
    try:
        held = filelock.FileLock(run.lock).acquire(SECONDS_TO_WAIT)
    except filelock.Timeout:
        raise CanterError(f"{run.path} is being trained by another process. Stop that one first.") from None
    except OSError as error:
        raise CanterError(f"cannot lock {run.lock}: {error.strerror}.") from None
    with held:
        yield


def is_abandoned(run: RunFolder) -> bool:
    """False where that cannot be told, as in someone else's folder."""
    try:
        with filelock.FileLock(run.lock).acquire(blocking=False):
            return True
    except OSError:  # a timeout is one
        return False

"""Locks a run, so that one process trains in it at a time. The system drops the lock when that process dies."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from canter.common.errors import CanterError
from canter.common.files import PARTIAL
from canter.runs.folder import RunFolder, env_name, numbered_folders, saved_step

SECONDS_TO_WAIT = 1.0  # since `is_abandoned` in another process holds the lock for a moment


@contextlib.contextmanager
def lock_run(run: RunFolder) -> Iterator[None]:
    try:
        held = filelock.FileLock(run.lock).acquire(SECONDS_TO_WAIT)
    except filelock.Timeout:
        raise CanterError(f"{run.path} is being trained by another process. Stop that one first.") from None
    except OSError as error:
        raise CanterError(f"cannot lock {run.lock}: {error.strerror}.") from None
    with held:
        yield


@contextlib.contextmanager
def create_locked_run(log_folder: Path, algo: str, env: str, unique: bool = False) -> Iterator[RunFolder]:
    """Make and lock a new run's folder, or reuse the stub of a start that was killed before it wrote run.json."""
    name = env_name(env)
    stubs = []
    if not unique:
        with contextlib.suppress(OSError, ValueError):  # there may be no run yet
            stubs.append(log_folder / algo / f"{name}_{max(numbered_folders(log_folder / algo, name))}")
    while True:
        is_new = not stubs
        run = RunFolder.create(log_folder, algo, env, unique) if is_new else RunFolder(stubs.pop(), name)
        with contextlib.ExitStack() as cleanup:
            try:
                if not _is_stub(run):  # before the lock, which would leave a file in it
                    continue
                cleanup.enter_context(filelock.FileLock(run.lock).acquire(blocking=False))
                if not _is_stub(run):
                    continue
                for path in set(run.path.iterdir()) - {run.lock}:
                    path.unlink()
            except OSError as error:  # a timeout is one: another start was quicker
                if is_new and not isinstance(error, filelock.Timeout | FileNotFoundError):
                    raise CanterError(f"cannot lock {run.lock}: {error.strerror}.") from None
                continue
            yield run
            return


def _is_stub(run: RunFolder) -> bool:
    """Whether the folder holds only what a run writes before its first step."""
    for path in run.path.iterdir():
        if path == run.resume_checkpoint:
            is_blank = saved_step(path) == 0
        elif path.name.endswith(".monitor.csv"):
            is_blank = path.stat().st_size < 2**16 and path.read_bytes().count(b"\n") <= 2
        else:
            is_blank = path.is_file() and (path == run.lock or path.name.startswith(PARTIAL))
        if not is_blank:
            return False
    return True


def is_abandoned(run: RunFolder) -> bool:
    """Whether no process holds the run's lock. It is False if that cannot be checked, as in someone else's folder."""
    try:
        with filelock.FileLock(run.lock).acquire(blocking=False):
            return True
    except OSError:  # a timeout is one
        return False

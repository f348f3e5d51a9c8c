"""One process trains in a run at a time. The system drops its lock when it dies, however it dies."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import filelock

from canter.common.errors import CanterError
from canter.common.files import PARTIAL
from canter.common.reading import Archive, reading
from canter.runs.folder import RunFolder, env_name, numbered_folders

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


@contextlib.contextmanager
def holding_a_new_run(log_folder: Path, algo: str, env: str, unique: bool = False) -> Iterator[RunFolder]:
    """A start that was killed before it wrote run.json left a stub. The next start takes the stub's place."""
    name = env_name(env)
    stubs = [] if unique else _newest_folder(log_folder / algo, name)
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


def _newest_folder(parent: Path, name: str) -> list[Path]:
    with contextlib.suppress(OSError, ValueError):
        return [parent / f"{name}_{max(numbered_folders(parent, name))}"]
    return []


def _is_stub(run: RunFolder) -> bool:
    """It holds nothing but what a run writes before its first step."""
    for path in run.path.iterdir():
        if path == run.resume_checkpoint:
            is_blank = _is_of_step_zero(path)
        elif path.name.endswith(".monitor.csv"):
            is_blank = path.stat().st_size < 2**16 and path.read_bytes().count(b"\n") <= 2
        else:
            is_blank = path.is_file() and (path == run.lock or path.name.startswith(PARTIAL))
        if not is_blank:
            return False
    return True


def _is_of_step_zero(checkpoint: Path) -> bool:
    with contextlib.suppress(CanterError), reading(checkpoint), Archive(checkpoint) as archive:
        return bool(json.loads(archive.description("data"))["num_timesteps"] == 0)
    return False


def is_abandoned(run: RunFolder) -> bool:
    """False where that cannot be told, as in someone else's folder."""
    try:
        with filelock.FileLock(run.lock).acquire(blocking=False):
            return True
    except OSError:  # a timeout is one
        return False

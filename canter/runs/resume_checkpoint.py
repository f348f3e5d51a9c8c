"""Writes resume.zip, a checkpoint with all the state that training continues from, and its replay buffer."""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field
from stable_baselines3.common.buffers import ReplayBuffer

from canter.common.errors import RunError
from canter.common.files import PARTIAL
from canter.runs.buffer_file import estimated_file_size, write_buffer
from canter.runs.checkpoint import CheckpointContent, write_checkpoint
from canter.runs.folder import RunFolder

# SB3's counts of updates, episodes and DQN's steps, which time delayed updates and logs.
COUNTERS = ("_n_updates", "_episode_num", "_n_calls")
BUFFER_PREFIX = "resume_buffer_"
BYTES_LEFT_FREE = 2**20  # a buffer must leave this much of the disk for the logs
BufferName = Annotated[str, Field(pattern=rf"^{BUFFER_PREFIX}\w+\.npz$")]


class ResumeState(BaseModel):
    counters: dict[str, int]
    recent_episodes: list[dict[str, float]]  # SB3's ep_info_buffer
    recent_successes: list[float]
    log_sizes: dict[str, int]  # of the monitor and term files
    unwritten_metrics: dict[str, str] = {}  # recorded for the next row of progress.csv
    buffer: BufferName | None
    other_buffers: dict[int, BufferName] = {}  # those of further learners, by their rank
    noise_scale: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None  # of parameter noise
    refill: Annotated[int, Field(ge=0)] = 0  # transitions that a lost buffer must hold again before the next update

    @property
    def buffers(self) -> list[str]:
        return list(filter(None, [self.buffer, *self.other_buffers.values()]))


def write_resume_checkpoint(
    run: RunFolder, content: CheckpointContent, state: ResumeState, buffer: ReplayBuffer | None
) -> RunError | None:
    """Write the buffer and then the zip. The earlier pair stays whole until the new zip is in place.

    If the buffer cannot be written, the checkpoint is saved without it, and the error is returned.
    """

    def commit(buffer_name: str | None) -> None:
        names = {"buffer": buffer_name, "other_buffers": state.other_buffers if buffer_name else {}}
        saved = state.model_copy(update=names)
        write_checkpoint(run.resume_checkpoint, content, resume=saved.model_dump())
        remove_leftovers(run, saved.buffers)

    if not (buffer and buffer.size()):
        write_freeing_space(run, lambda: commit(None))
        return None
    path = new_buffer_path(run.path, content.step)
    while True:
        try:
            _check_room(path, estimated_file_size(buffer) + BYTES_LEFT_FREE)
            write_buffer(path, buffer)
            commit(path.name)
            return None
        except RunError as error:
            path.unlink(missing_ok=True)
            frees_room = bool(_buffers(run))
            write_freeing_space(run, lambda: commit(None))
            if not frees_room:  # otherwise try again, now that the earlier buffer is gone
                return error


def new_buffer_path(folder: Path, step: int) -> Path:
    """The random part keeps two checkpoints of the same step apart, and the buffers of several learners."""
    return folder / f"{BUFFER_PREFIX}{step}_{os.urandom(6).hex()}.npz"


def write_freeing_space(run: RunFolder, write_model: Callable[[], None]) -> None:
    """Call `write_model`. If the disk is full, delete the saved replay buffer, which can be refilled, and retry."""
    try:
        write_model()
    except RunError as error:
        if getattr(error.__context__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT) or not _buffers(run):
            raise
        for path in _buffers(run):
            path.unlink()
            print(f"The disk is full, so {path} was deleted to make room for the model.", file=sys.stderr)
        write_model()


def _check_room(path: Path, size: int) -> None:
    usage = shutil.disk_usage(path.parent)
    if usage.total and usage.free < size:  # some network file systems give no figures
        raise RunError(f"cannot write {path}: it needs {size:,} bytes, and the disk has {usage.free:,}.")


def _buffers(run: RunFolder) -> list[Path]:
    return list(run.path.glob(f"{BUFFER_PREFIX}*.npz"))


def remove_leftovers(run: RunFolder, buffers_in_use: Collection[str] = ()) -> None:
    """Delete earlier buffers and half-written files. One with a suffix stays, since it may be a plot in progress."""
    partial_files = [path for path in run.path.glob(f"{PARTIAL}*") if not path.suffix]
    for path in [*_buffers(run), *partial_files]:
        if path.name not in buffers_in_use:
            path.unlink(missing_ok=True)

"""Writes replay_buffer.pkl as SB3's own pickle, for plain SB3 and RL Zoo, and reads it without running it."""

import copy
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer

from canter.common.errors import CanterError
from canter.common.files import atomic_write
from canter.common.frame_array import FrameArray
from canter.common.inert_pickle import Inert, read_inert, values_of
from canter.common.reading import reading
from canter.runs.frame_file import Known, stored_like, unpickled_frames

COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
HER_COLUMNS = ("ep_start", "ep_length", "_current_ep_start")
SKILL_COLUMNS = ("paths", "path_lengths")


def write_replay_buffer(path: Path, buffer: ReplayBuffer) -> None:
    if stock_class := vars(type(buffer)).get("stock_class"):  # of one of Canter's buffers, which plain SB3 lacks
        buffer = copy.copy(buffer)
        buffer.__class__ = stock_class
    with atomic_write(path) as file:
        pickle.dump(buffer, file, pickle.HIGHEST_PROTOCOL)


def restore_replay_buffer(path: Path, buffer: ReplayBuffer) -> None:
    """Fill `buffer` with the saved transitions. Like RL Zoo, it takes on the saved buffer's size."""
    names = list(COLUMNS)
    if isinstance(buffer, HerReplayBuffer):
        names += HER_COLUMNS
    if hasattr(buffer, "paths"):
        names += SKILL_COLUMNS
    with reading(path):
        saved, known = read_inert(path.read_bytes()).state, Known()
        for name in names:
            ours = getattr(buffer, name, None)
            column = _as_stored_in(ours, values_of(saved.get(name)), known)
            if _row_shape(column, name) != _row_shape(ours, name):
                raise CanterError(
                    f"{path} does not fit this run in its {name}: n_envs, the spaces and the buffer's class must be "
                    "as they were. To start without it, move it away."
                )
            if column is not None:
                setattr(buffer, name, column)
        buffer.buffer_size, buffer.pos, buffer.full = len(buffer.rewards), int(saved["pos"]), bool(saved["full"])
        if isinstance(buffer, HerReplayBuffer):
            buffer.infos = _infos(saved["infos"], buffer.rewards.shape)


def resize_replay_buffer(buffer: ReplayBuffer, rows: int) -> bool:
    """Keep the newest steps, in arrays of `rows` rows. Returns False for a buffer whose rows refer to each other."""
    columns = {name: getattr(buffer, name, None) for name in COLUMNS}
    arrays = [part for each in columns.values() for part in (each.values() if isinstance(each, dict) else [each])]
    is_linked = isinstance(buffer, HerReplayBuffer) or hasattr(buffer, "paths") or buffer.optimize_memory_usage
    if is_linked or not all(isinstance(array, np.ndarray) for array in arrays):
        return False
    kept = np.arange(buffer.pos - min(buffer.size(), rows), buffer.pos) % buffer.buffer_size

    def resized(column: Any) -> Any:
        if isinstance(column, dict):
            return {key: resized(part) for key, part in column.items()}
        array = np.zeros((rows, *column.shape[1:]), column.dtype)
        array[: len(kept)] = column[kept]
        return array

    vars(buffer).update({name: resized(column) for name, column in columns.items()})
    buffer.buffer_size, buffer.pos, buffer.full = rows, len(kept) % rows, len(kept) == rows
    return True


def truncate_unfinished_episodes(buffer: ReplayBuffer) -> None:
    """Mark unfinished episodes as truncated. They cannot continue, since the simulator's state was not saved."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings(action="ignore"):
            buffer.truncate_last_trajectory()
    elif buffer.handle_timeout_termination and buffer.size():
        # Otherwise n-step returns would join the last episode to the new run's first.
        is_open = buffer.dones[buffer.pos - 1] == 0
        buffer.dones[buffer.pos - 1, is_open] = buffer.timeouts[buffer.pos - 1, is_open] = 1


def _as_stored_in(ours: Any, column: Any, known: Known) -> Any:
    """Convert a column of RL Zoo or format 2, where scalars lack an axis and integers keep the env's dtype."""
    if isinstance(column, Inert):
        column = unpickled_frames(column)
    if isinstance(ours, dict) and isinstance(column, dict):
        return {key: _as_stored_in(ours.get(key), part, known) for key, part in column.items()}
    if FrameArray in (type(ours), type(column)) and _row_shape(ours, "") == _row_shape(column, ""):
        return stored_like(ours, column, known)
    if not (isinstance(ours, np.ndarray) and isinstance(column, np.ndarray)):
        return column
    column = column[..., None] if ours.shape[1:] == (*column.shape[1:], 1) else column
    return column.astype(ours.dtype, copy=False) if ours.dtype.kind == "f" and column.dtype.kind != "f" else column


def _row_shape(column: Any, name: str) -> Any:
    if isinstance(column, dict):
        return {key: _row_shape(part, name) for key, part in column.items()}
    if column is None:
        return None
    return column.shape if name == "_current_ep_start" else column.shape[1:]


def _infos(saved: Inert, shape: tuple[int, ...]) -> np.ndarray:
    """Rebuild HER's array of dicts, which NumPy pickles as a list."""
    infos = np.empty(np.prod(shape), object)
    infos[:] = [values_of(info) for info in saved.state[-1]]
    return infos.reshape(shape)

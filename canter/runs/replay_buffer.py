"""replay_buffer.pkl: written as SB3's own pickle, for plain SB3 and RL Zoo, and read without running it."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer

from canter.common.errors import CanterError
from canter.common.files import replacing
from canter.common.inert_pickle import Inert, read_inert, values_of
from canter.common.reading import reading

COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
HER_COLUMNS = ("ep_start", "ep_length", "_current_ep_start")
SKILL_COLUMNS = ("paths", "path_lengths")


def write_replay_buffer(path: Path, buffer: ReplayBuffer) -> None:
    with replacing(path) as file:
        pickle.dump(buffer, file, pickle.HIGHEST_PROTOCOL)


def restore_replay_buffer(path: Path, buffer: ReplayBuffer) -> None:
    """Fill `buffer` with the saved transitions. Like RL Zoo, it takes on the saved buffer's size."""
    is_her = isinstance(buffer, HerReplayBuffer)
    with reading(path):
        saved = read_inert(path.read_bytes()).state
        for name in (*COLUMNS, *HER_COLUMNS * is_her, *SKILL_COLUMNS * hasattr(buffer, "paths")):
            column = values_of(saved.get(name))
            column = _as_stored_in(getattr(buffer, name, None), column)
            if _row_shape(column, name) != _row_shape(getattr(buffer, name, None), name):
                fit = "n_envs, the spaces and the buffer's class must be as they were"
                raise CanterError(
                    f"{path} does not fit this run in its {name}: {fit}. To start without it, move it away."
                )
            if column is not None:
                setattr(buffer, name, column)
        buffer.buffer_size, buffer.pos, buffer.full = len(buffer.rewards), int(saved["pos"]), bool(saved["full"])
        if isinstance(buffer, HerReplayBuffer):
            buffer.infos = _infos(saved["infos"], buffer.rewards.shape)


def end_open_episodes(buffer: ReplayBuffer) -> None:
    """As time limits would have: the simulator's state was not saved, so they cannot go on."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings(action="ignore"):
            buffer.truncate_last_trajectory()
    elif buffer.handle_timeout_termination and buffer.size():
        # Or n-step returns would join the last episode to the new run's first.
        is_open = buffer.dones[buffer.pos - 1] == 0
        buffer.dones[buffer.pos - 1, is_open] = buffer.timeouts[buffer.pos - 1, is_open] = 1


def _as_stored_in(ours: Any, column: Any) -> Any:
    """RL Zoo and format 2 keep scalars and whole numbers as the env has them."""
    if isinstance(ours, dict) and isinstance(column, dict):
        return {key: _as_stored_in(ours.get(key), part) for key, part in column.items()}
    if not (isinstance(ours, np.ndarray) and isinstance(column, np.ndarray)):
        return column
    column = column[..., None] if ours.shape[1:] == (*column.shape[1:], 1) else column
    return column.astype(ours.dtype, copy=False) if ours.dtype.kind == "f" and column.dtype.kind != "f" else column


def _row_shape(column: Any, name: str) -> Any:
    if isinstance(column, dict):
        return {key: _row_shape(part, name) for key, part in column.items()}
    return None if column is None else column.shape[name != "_current_ep_start" :]


def _infos(saved: Inert, shape: tuple[int, ...]) -> np.ndarray:
    """An array of dicts, which NumPy pickles as a list."""
    infos = np.empty(np.prod(shape), object)
    infos[:] = [values_of(info) for info in saved.state[-1]]
    return infos.reshape(shape)

"""Refuses more envs, workers or stacked frames than memory can hold, before the system ends the process."""

from typing import Any

import numpy as np
import psutil
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from canter.common.errors import SettingError
from canter.common.machine import usable_memory
from canter.common.spaces import leaves_of
from canter.wrappers.base import Env

BYTES_OF_A_WORKER = 250_000_000  # a process that has loaded torch, before it has an env
MIN_SIGNIFICANT_GROWTH = 16_000_000  # in bytes; less may come from the allocator alone
COPIES_OF_AN_OBSERVATION = 3  # the VecEnv's, the one that it returned, and the model's last


class EnvMemory:
    """Measures the process as envs are made, and refuses the `setting` early if `total` envs will not fit."""

    def __init__(self, setting: str, total: int) -> None:
        self._setting, self._total = setting, total
        self._sizes = [_resident()]  # before the first env, and after each

    @property
    def first_env_bytes(self) -> int:
        """The bytes that the first env took with its imports, which every worker will need too."""
        return max(self._sizes[1] - self._sizes[0], 0) if len(self._sizes) > 1 else 0

    def count(self, env: Env) -> Env:
        self._sizes.append(_resident())
        made = len(self._sizes) - 1
        each = 0.0
        if made == 1 and self._setting == "n_envs":
            each = COPIES_OF_AN_OBSERVATION * _bytes_of(env.observation_space)
        elif made > 2:
            # Take the slower growth of the two halves, since a cache or an import grows the process only once.
            middle = (made + 1) // 2
            early, late = self._sizes[middle] - self._sizes[1], self._sizes[made] - self._sizes[middle]
            each = min(early / (middle - 1), late / (made - middle)) if early + late > MIN_SIGNIFICANT_GROWTH else 0
        _check(self._setting, self._total, "envs", each, taken=self._sizes[0])
        return env


def check_workers_fit(workers: int, bytes_of_an_env: int) -> None:
    _check("n_envs", workers, "worker processes", BYTES_OF_A_WORKER + bytes_of_an_env, _resident())


def check_learners_fit(learners: int, replay_buffer: object) -> None:
    columns = vars(replay_buffer).values() if replay_buffer else ()
    arrays = [array for each in columns for array in (each.values() if isinstance(each, dict) else [each])]
    buffer_bytes = sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))
    _check("learners", learners, "learners with their buffers", BYTES_OF_A_WORKER + buffer_bytes, _resident())


def check_stack_fits(frames: int, envs: VecEnv) -> None:
    # The space itself holds two bounds and two flags for each entry.
    each = _bytes_of(envs.observation_space) * (COPIES_OF_AN_OBSERVATION * envs.num_envs + 4)
    _check("frame_stack", frames, "stacked frames", each, _resident())


def _check(setting: str, count: int, things: str, each: float, taken: int) -> None:
    memory = usable_memory()
    if each > 0 and count > 1 and count * each > memory - taken:
        raise SettingError(
            setting,
            f"{setting}: {count:,} {things} need about {count * each / 1e9:,.1f} GB, and this process may use "
            f"{memory / 1e9:,.1f} GB. Lower it: half of that holds {max(int(memory / 2 / each), 1):,}.",
        )


def _bytes_of(space: spaces.Space[Any]) -> int:
    return sum(leaf.size * leaf.space.dtype.itemsize for leaf in leaves_of(space) if leaf.space.shape is not None)


def _resident() -> int:
    return int(psutil.Process().memory_info().rss)

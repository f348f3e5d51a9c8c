"""Refuses a replay buffer that memory cannot hold, before hours of training have filled it."""

import math
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.vec_env import VecEnv

from canter.errors import SettingError
from canter.machine import usable_memory

# Rewards, dones and timeouts. HER adds two indices and an empty dict.
BYTES_BESIDE, BYTES_FOR_HER = 12, 88


def check_buffer_fits(arguments: dict[str, Any], envs: VecEnv) -> None:
    kind = arguments.get("replay_buffer_class")
    if "buffer_size" not in arguments or (kind and not kind.__module__.startswith(("stable_baselines3.", "canter."))):
        return  # the user's own class may keep its rows anywhere
    observations = _bytes(envs.observation_space) * (1 if arguments.get("optimize_memory_usage") else 2)
    is_her = hasattr(kind, "truncate_last_trajectory")
    row = observations + 4 * get_action_dim(envs.action_space) + BYTES_BESIDE + BYTES_FOR_HER * is_her
    needed, memory = row * arguments["buffer_size"], usable_memory()
    if needed > memory:
        raise SettingError(
            "buffer_size",
            f"buffer_size: {arguments['buffer_size']:,} transitions need {needed:,} bytes ({needed / 1e9:,.1f} GB), "
            f"and this process may use {memory / 1e9:,.1f} GB. Lower it: half of that holds {memory // row // 2:,}.",
        )


def _bytes(space: Any) -> int:
    if isinstance(space, spaces.Dict):
        return sum(map(_bytes, space.values()))
    return int(math.prod(space.shape) * space.dtype.itemsize)

"""Refuses a replay buffer that memory cannot hold, before hours of training have filled it."""

import contextlib
import math
from pathlib import Path
from typing import Any

import psutil
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.vec_env import VecEnv

from canter.errors import SettingError

# Rewards, dones and timeouts. HER adds two indices and an empty dict.
BYTES_BESIDE, BYTES_FOR_HER = 12, 88


def check_buffer_fits(arguments: dict[str, Any], envs: VecEnv) -> None:
    kind = arguments.get("replay_buffer_class")
    if "buffer_size" not in arguments or (kind and not kind.__module__.startswith("stable_baselines3.")):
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


def usable_memory() -> int:
    """The machine's, or less under the limit of a container, a Slurm job or `ulimit -v`."""
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError, AttributeError):  # Linux only
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        group = Path(Path("/proc/self/cgroup").read_text().rpartition(":")[2].strip())
        files = [Path(f"/sys/fs/cgroup{folder}/memory.max") for folder in (group, *group.parents)]
        limits += [int(text) for file in files if file.is_file() and (text := file.read_text().strip()).isdigit()]
    return int(min(limit for limit in limits if limit > 0))


def _bytes(space: Any) -> int:
    if isinstance(space, spaces.Dict):
        return sum(map(_bytes, space.values()))
    return int(math.prod(space.shape) * space.dtype.itemsize)

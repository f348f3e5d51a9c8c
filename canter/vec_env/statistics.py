"""Copies VecNormalize's running statistics to and from named arrays, which can be stored without pickling."""

from collections.abc import Mapping

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

Statistics = Mapping[str, np.ndarray]
FIELDS = ("mean", "var", "count")


def copy_statistics(envs: VecEnv) -> Statistics:
    return {
        f"{name}/{field}": np.array(getattr(running, field))
        for name, running in running_statistics(envs).items()
        for field in FIELDS
    }


def restore_statistics(envs: VecEnv, statistics: Statistics, frozen: bool) -> None:
    for name, running in running_statistics(envs).items():
        shape = np.shape(running.mean)
        # Format 2 kept a scalar without an axis.
        if f"{name}/mean" not in statistics or (statistics[f"{name}/mean"].shape or (1,)) != (shape or (1,)):
            raise ValueError(f"it has no {name} statistics of shape {shape}")
        running.mean, running.var = (np.array(statistics[f"{name}/{field}"]).reshape(shape) for field in FIELDS[:2])
        running.count = float(statistics[f"{name}/count"])
    if frozen and (normalizer := unwrap_vec_normalize(envs)):
        normalizer.training = False


def running_statistics(envs: VecEnv) -> dict[str, RunningMeanStd]:
    normalizer = unwrap_vec_normalize(envs)
    if normalizer is None:
        return {}
    running = {"return": normalizer.ret_rms}
    if normalizer.norm_obs and isinstance(normalizer.obs_rms, dict):
        running |= {f"observation/{key}": part for key, part in normalizer.obs_rms.items()}
    elif normalizer.norm_obs:
        running["observation"] = normalizer.obs_rms
    return running

"""VecNormalize's running statistics as named arrays, which can be stored without pickling."""

from collections.abc import Mapping

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

Statistics = Mapping[str, np.ndarray]
FIELDS = ("mean", "var", "count")


def copy_statistics(envs: VecEnv) -> Statistics:
    return {
        f"{name}/{field}": np.array(getattr(running, field))
        for name, running in _running(envs).items()
        for field in FIELDS
    }


def freeze_statistics(envs: VecEnv, statistics: Statistics) -> None:
    """Make `envs` normalise with `statistics`, and stop updating them."""
    for name, running in _running(envs).items():
        for field in FIELDS:
            setattr(running, field, statistics[f"{name}/{field}"])
    if normalizer := unwrap_vec_normalize(envs):
        normalizer.training = False


def _running(envs: VecEnv) -> dict[str, RunningMeanStd]:
    normalizer = unwrap_vec_normalize(envs)
    if normalizer is None:
        return {}
    running = {"return": normalizer.ret_rms}
    if normalizer.norm_obs and isinstance(normalizer.obs_rms, dict):
        running |= {f"observation/{key}": part for key, part in normalizer.obs_rms.items()}
    elif normalizer.norm_obs:
        running["observation"] = normalizer.obs_rms
    return running

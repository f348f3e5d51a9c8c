"""Leaves the cores to the env workers while an on-policy algorithm collects a rollout."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.buffers.frames import holds_frames
from canter.common.spaces import leaves_of
from canter.common.threads import torch_threads
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec


class ActingOnOneThread(OnPolicyAlgorithm):
    """It goes before an on-policy class. After each action, torch's idle threads would spin on the workers' cores."""

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        with torch_threads(1):
            return super().collect_rollouts(*args, **kwargs)


def sharing_cores_with_workers(model_class: type[BaseAlgorithm], spec: RunSpec, envs: VecEnv) -> type[BaseAlgorithm]:
    """Return a class that acts on one thread, if the run learns from images on the CPU and has env workers."""
    has_images = any(holds_frames(leaf.space) for leaf in leaves_of(envs.observation_space))
    competes = spec.vec_env in ("split", "subproc") and spec.device == "cpu" and spec.engine == "sb3"
    if has_images and competes and issubclass(model_class, OnPolicyAlgorithm) and not is_own_algo(spec.algo):
        return type(model_class.__name__, (ActingOnOneThread, model_class), {})
    return model_class

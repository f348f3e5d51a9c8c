"""`recency_bias`: newer transitions are sampled more often than older ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from canter.algos.buffers.n_step import NStepDictReplayBuffer
from canter.algos.buffers.sampling import sampling_with

UNIFORM_BUFFERS = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer, NStepDictReplayBuffer)


def is_uniform(buffer: Any) -> bool:
    """Tell whether the buffer's `sample` is SB3's, which gives each stored step the same chance."""
    return type(buffer) in UNIFORM_BUFFERS and not buffer.optimize_memory_usage


def draw_steps(buffer: ReplayBuffer, bias: float, shape: int | tuple[int, int], ahead: int = 0) -> np.ndarray:
    """Draw places in the buffer as it will be once `ahead` more steps are in it.

    A step's chance grows as its rank from the oldest, to the power `bias`.
    """
    size = min(buffer.size() + ahead, buffer.buffer_size)
    if not bias:
        return np.random.randint(0, size, shape)
    ranks = (size * np.random.random(shape) ** (1 / (bias + 1))).astype(np.int64).clip(max=size - 1)
    return (buffer.pos + ahead - size + ranks) % buffer.buffer_size


def biased_sample(buffer: Any, bias: float) -> Callable[..., Any]:
    """Return what to call in place of the buffer's `sample`. A callback's buffer or `sample` decides for itself."""

    def sample(batch_size: int, env: VecNormalize | None = None) -> Any:
        return buffer._get_samples(draw_steps(buffer, bias, batch_size), env=env)

    return sample if bias and is_uniform(buffer) and "sample" not in vars(buffer) else buffer.sample


class FavouringRecent(OffPolicyAlgorithm):
    """It goes before an off-policy class."""

    recency_bias: float  # of the class, so that zips leave it out

    def train(self, *args: Any, **kwargs: Any) -> None:
        with sampling_with(self.replay_buffer, biased_sample(self.replay_buffer, self.recency_bias)):
            super().train(*args, **kwargs)

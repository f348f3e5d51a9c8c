"""`asymmetric_critic: true`: the end of each observation is privileged, and the actor's features leave it out."""

import functools
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor


class ActorExtractor(BaseFeaturesExtractor):
    """Gives `inner` only the first `seen` entries of each frame. A frame has `frame_size` entries."""

    def __init__(self, space: spaces.Box, inner: BaseFeaturesExtractor, seen: int, frame_size: int) -> None:
        super().__init__(space, inner.features_dim)
        self.inner, self.seen, self.frame_size = inner, seen, frame_size

    def forward(self, observations: Tensor) -> Tensor:
        frames = observations.unflatten(1, (-1, self.frame_size))
        features: Tensor = self.inner(frames[:, :, : self.seen].flatten(1))
        return features


class _Asymmetric:
    privileged_size: int
    frames: int

    def make_actor(self: Any, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        frame_size = math.prod(self.observation_space.shape) // self.frames
        seen = frame_size - self.privileged_size
        space = spaces.Box(-np.inf, np.inf, (self.frames * seen,), np.float32)
        inner = self.features_extractor_class(space, **self.features_extractor_kwargs)
        return super().make_actor(ActorExtractor(self.observation_space, inner, seen, frame_size))  # type: ignore[misc]


@functools.cache
def with_asymmetric_critic(policy: type[BasePolicy], privileged_size: int, frames: int) -> type[BasePolicy]:
    attributes = {"__module__": __name__, "privileged_size": privileged_size, "frames": frames}
    return type(policy.__name__, (_Asymmetric, policy), attributes)

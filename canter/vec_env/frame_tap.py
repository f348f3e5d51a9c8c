"""A wrapper that keeps the latest image that an env observed, for display and for collecting frames."""

from typing import Any

import gymnasium as gym
import numpy as np

from canter.common.images import images_in
from canter.wrappers.base import Env


class FrameTap(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps the observation's image, or the first image of a Dict. `layout` is None if there is none."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        images = images_in(env.observation_space)
        self._key = next(iter(images), None)
        self.layout = images.get(self._key)

    def observation(self, observation: Any) -> Any:
        self._latest = observation if self._key is None else observation[self._key]
        return observation

    def frame(self) -> np.ndarray:
        assert self.layout is not None
        return self.layout.to_frame(self._latest)

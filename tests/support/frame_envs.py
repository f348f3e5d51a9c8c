"""An env whose observations are frames of any space, in short episodes that end in either way."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SPACES = {
    "grey": spaces.Box(0, 255, (36, 40, 1), np.uint8),
    "rgb": spaces.Box(0, 255, (3, 36, 40), np.uint8),
    "depth": spaces.Box(0, 5, (16, 20, 1)),
    "flat depth": spaces.Box(0, np.inf, (32, 36)),
    "dict": spaces.Dict(camera=spaces.Box(0, 255, (36, 36, 1), np.uint8), state=spaces.Box(0, 1, (2,))),
    "depth in dict": spaces.Dict(camera=spaces.Box(0, 1, (1, 16, 16)), state=spaces.Box(0, 1, (2,))),
}


class Frames(gym.Env):
    def __init__(self, kind="grey", continuous=False):
        self.observation_space = SPACES[kind]
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(self.observation_space), {}

    def step(self, action):
        return self._draw(self.observation_space), self.np_random.normal(), self.np_random.random() < 0.1, False, {}

    def _draw(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self._draw(part) for key, part in space.items()}
        values = self.np_random.random(space.shape)
        return (values * 256 if space.dtype == np.uint8 else values).astype(space.dtype)


gym.register("Frames-v0", Frames, max_episode_steps=12)

"""An env that takes both memory and action masks."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Doors(gym.Env):
    """Shows the right door at the first step only. Each step locks two others at random, which only the masks tell.

    The right door earns 1, and a locked one raises. Some episodes end before their time limit. Without memory, an
    agent expects 1/3 at each later step.
    """

    def __init__(self, kind="Discrete", in_dict=False, masked=True, ends=0.0):
        self.masked, self.in_dict, self.ends = masked, in_dict, ends
        seen = spaces.Box(0, 1, (5,), np.float32)
        self.observation_space = spaces.Dict(door=seen, first=spaces.Discrete(2)) if in_dict else seen
        self.action_space = spaces.Discrete(5) if kind == "Discrete" else spaces.MultiDiscrete([5, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right = self.np_random.integers(5)
        return self._observe(first=True), {}

    def step(self, action):
        door = np.ravel(action)[0]
        assert not (self.masked and door in self.locked)
        return self._observe(first=False), float(door == self.right), self.np_random.random() < self.ends, False, {}

    def action_masks(self):
        return ~np.isin(np.arange(5 if isinstance(self.action_space, spaces.Discrete) else 7), self.locked)

    def _observe(self, first):
        self.locked = (self.right + 1 + self.np_random.permutation(4)[:2]) % 5
        door = np.eye(5, dtype=np.float32)[self.right] * first
        return {"door": door, "first": int(first)} if self.in_dict else door


gym.register("Doors-v0", Doors, max_episode_steps=10)
gym.register("BriefDoors-v0", Doors, max_episode_steps=7, kwargs={"ends": 0.2})
gym.register("OpenDoors-v0", Doors, max_episode_steps=7, kwargs={"ends": 0.2, "masked": False})
gym.register("DoorPairs-v0", Doors, max_episode_steps=7, kwargs={"ends": 0.2, "kind": "MultiDiscrete", "in_dict": True})
gym.register("OpenDoorPairs-v0", Doors, max_episode_steps=7, kwargs={"kind": "MultiDiscrete", "masked": False})

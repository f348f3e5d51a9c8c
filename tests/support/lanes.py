"""A tiny camera env, and encoders for it. Importing the module registers the envs."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from canter.vae.file_format import to_bytes
from canter.vae.network import Vae, VaeConfig

SHAPE = 24, 32, 3
STORED_AS = {
    "rgb": lambda frame: frame,
    "rgba": lambda frame: np.dstack([frame, frame[..., 0]]),
    "channels first": lambda frame: frame.transpose(2, 0, 1),
    "floats": lambda frame: (frame / 255).astype(np.float32),
    "grey": lambda frame: frame[..., 0],
}


def stripe(place):
    """A bright band, at the left edge for 0 and at the right for 1."""
    band = 255 * np.exp(-(((np.linspace(0, 1, SHAPE[1]) - place) / 0.12) ** 2))
    return np.broadcast_to(band[:, None] * (1, 0.8, 0.3), SHAPE).astype(np.uint8)


class Lane(gym.Env):
    """Shows a stripe. The best action is its place, on a scale from 2 to 6. It writes down all that happens to it."""

    metadata = {"render_modes": [], "render_fps": 400}  # noqa: RUF012
    made = []  # noqa: RUF012

    def __init__(self, kind="rgb", is_discrete=False, breaks_after=None):
        self.store, self.breaks_after = STORED_AS[kind], breaks_after
        white = self.store(np.full(SHAPE, 255, np.uint8))
        self.observation_space = spaces.Box(0 * white, white, dtype=white.dtype)
        self.action_space = spaces.Discrete(3) if is_discrete else spaces.Box(2, 6, (1,), np.float32)
        self.actions, self.frames, self.resets = [], [], 0
        self.made[:] = [*self.made[-3:], self]

    def observe(self):
        self.place = self.np_random.random()
        return self.store(stripe(self.place))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        return self.observe(), {}

    def step(self, action):
        if len(self.actions) == self.breaks_after:
            raise RuntimeError("the simulator broke")
        self.actions.append(float(np.ravel(action)[0]))
        reward = -abs(self.actions[-1] - 2 - 4 * self.place)
        self.frames.append(self.observe())
        return self.frames[-1], reward, False, False, {}


gym.register("Lane-v0", Lane, max_episode_steps=10)
gym.register("EndlessLane-v0", Lane)


def write_encoder(path, seed=0, shape=SHAPE, z_size=4):
    """With random weights, and marked as trained."""
    vae = Vae.untrained(VaeConfig.for_frames(shape, z_size=z_size), seed)
    vae.config = vae.config.model_copy(update={"training": {"seed": seed}})
    Path(path).write_bytes(to_bytes(vae))
    return str(path)


class AllAllowed(gym.Wrapper):
    def action_masks(self):
        return np.ones(3, bool)

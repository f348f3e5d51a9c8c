"""An env whose frames come in every form that a `render()` may give."""

import os

import gymnasium as gym
import numpy as np
from toys import Aim

COLOUR = (204, 102, 51)
FORMS = {
    "bytes": lambda image, step: image,
    "fractions": lambda image, step: image / 255,
    "floats": lambda image, step: image.astype(np.float32),
    "integers": lambda image, step: image.astype(int),
    "deep": lambda image, step: image.astype(np.uint16) * 257,
    "alpha": lambda image, step: np.dstack([image / 255, np.ones(image.shape[:2])]),
    "channels_first": lambda image, step: image.transpose(2, 0, 1),
    "growing": lambda image, step: image.repeat(step, 0).repeat(step, 1),
    "noise": lambda image, step: np.random.default_rng(step).integers(0, 256, image.shape, np.uint8),
    "nan": lambda image, step: image * (np.nan if step > 2 else 1.0),
    "signed": lambda image, step: image / 127.5 - 1,
    "bright": lambda image, step: image * 4.0,
    "batch": lambda image, step: np.stack([image, image]),
    "text": lambda image, step: "a frame",
}


class Screen(Aim):
    def __init__(self, render_mode=None, form="bytes", size=15, signal=None):
        super().__init__(render_mode, fps=25)
        self.form, self.size, self.signal = FORMS[form], size, signal

    def render(self):
        if self.signal and self.steps == 50:
            os.kill(os.getpid(), self.signal)
        return self.form(np.full((self.size, self.size, 3), COLOUR, np.uint8), self.steps)


gym.register("Screen-v0", Screen, max_episode_steps=10)

"""An env and a callback with something to minimise. Importing the module registers the env."""

import gymnasium as gym
import numpy as np
import toys
from stable_baselines3.common.callbacks import BaseCallback


class Costly(toys.Aim):
    """Its `cost` is `knob`'s distance from 3, plus 1. It ends after `knob` steps, and succeeds only from 3 on."""

    def __init__(self, knob=0.0, render_mode=None):
        super().__init__(render_mode, offset=0.0)
        self.knob, self.age = knob, 0

    def reset(self, **options):
        self.age = 0
        return super().reset(**options)

    def step(self, action):
        self.age += 1
        ends = self.age >= self.knob
        info = {"cost": abs(self.knob - 3) + 1, "is_success": ends and self.knob >= 3}
        return self.observe(), np.nan if self.knob < 0 else 1.0, ends, False, info


class LogGamma(BaseCallback):
    def _on_step(self):
        self.logger.record("mine/miss", abs(self.model.gamma - 0.5) + 1 / self.num_timesteps)
        return True


gym.register("Costly-v0", Costly, max_episode_steps=10, disable_env_checker=True)

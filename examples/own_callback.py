"""Logs a number of your own from an SB3 callback, and reads its curve back from the run."""

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

import canter


class CountFalls(BaseCallback):
    """Logs how often CartPole's pole falls, as opposed to the cart leaving the track or the time running out."""

    def _on_step(self) -> bool:
        for done, info in zip(self.locals["dones"], self.locals["infos"], strict=True):
            fell = done and abs(info["terminal_observation"][2]) > np.radians(12)
            self.logger.record_mean("cartpole/falls_per_1000_steps", 1000.0 * fell)
        return True  # False would stop the training


run = canter.train("ppo", "CartPole-v1", 15_000, callback=CountFalls(), seed=0)

falls = run.metrics["cartpole/falls_per_1000_steps"].values
print(f"Falls per 1,000 steps: {falls[:5].mean():.0f} at the start, and {falls[-5:].mean():.0f} at the end.")
print(f"To draw the curve: canter plot {run.path} --metric cartpole/falls_per_1000_steps")

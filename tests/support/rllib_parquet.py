"""Has RLlib record episodes as Parquet files: python rllib_parquet.py FOLDER. That made tests/fixtures/rllib-parquet.

Each dataset has a `NAME.npz` beside it, with the steps as the env saw them.
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from canter.vec_env import cluster

# RLlib's options for each dataset. Without `output_max_rows_per_file`, each write repeats all earlier rows.
DATASETS = {
    "episodes": {"output_max_rows_per_file": 3},
    "repeated-episodes": {},
    "table": {"output_write_episodes": False, "output_max_rows_per_file": 8},
    "repeated-plain-table": {"output_write_episodes": False, "output_compress_columns": []},
}


class Drift(gym.Env):
    """Its episodes are in turn terminated after 4 steps, and truncated after 7."""

    observation_space = spaces.Box(-100, 100, (2,), np.float32)
    action_space = spaces.Box(0, 10, (2,), np.float32)
    steps = []  # noqa: RUF012

    def __init__(self, config=None):
        self.episode = 0

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = self.episode + 1, 0
        return np.array([self.episode, 0], np.float32), {"label": "start"}

    def step(self, action):
        self.time += 1
        ends = self.episode % 2 == 1 and self.time == 4, self.time == 7
        self.steps.append([self.episode, self.time, *action, reward := self.time / 2 - self.episode, *ends])
        return np.array([self.episode, self.time], np.float32), reward, *ends, {"ragged": np.array([[1], None], object)}


gym.register("Drift-v0", Drift, disable_env_checker=True)


def record(folder):
    with cluster.connection("local", []):
        from ray.rllib.algorithms.ppo import PPOConfig
        from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner

        for name, options in DATASETS.items():
            config = PPOConfig().environment(Drift).env_runners(num_env_runners=0).debugging(seed=0)
            config.offline_data(
                output=str(folder / name),
                output_write_remaining_data=bool(options.get("output_max_rows_per_file")),
                output_write_method_kwargs={"min_rows_per_file": 100},
                **options,
            )
            runner = OfflineSingleAgentEnvRunner(config=config, worker_index=1)
            Drift.steps.clear()
            for _ in range(2):
                runner.sample(num_timesteps=9)
            runner.stop()
            np.savez(folder / f"{name}.npz", steps=np.array(Drift.steps, np.float32))


if __name__ == "__main__":
    record(Path(sys.argv[1]).absolute())

"""Trains on a Gymnasium vector env of your own, which steps all of its envs in one NumPy call."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import canter


class Homing(VectorEnv):
    """Each env is a point that should reach the origin within 40 steps."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
    single_observation_space = gym.spaces.Box(-1, 1, (2,))
    single_action_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.points = np.zeros((num_envs, 2), np.float32)
        self.steps = np.zeros(num_envs, int)
        self.ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.restart((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        return self.points.copy(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        self.points[:] = np.clip(self.points + 0.1 * actions, -1, 1)
        self.steps += 1
        playing = ~self.ended  # the others spend this step on their reset
        self.restart(~playing)
        distances = np.linalg.norm(self.points, axis=1)
        terminated, truncated = playing & (distances < 0.1), self.steps == 40
        self.ended = terminated | truncated
        return self.points.copy(), -distances * playing, terminated, truncated, {"is_success": terminated}

    def restart(self, mask: np.ndarray) -> None:
        self.points[mask] = self.np_random.uniform(-1, 1, (mask.sum(), 2))
        self.steps[mask], self.ended[mask] = 0, False


# Canter passes n_envs as num_envs, and evaluates on a second instance with one env.
run = canter.train("ppo", Homing, 20_000, n_envs=64, n_steps=16, batch_size=256, learning_rate=1e-3, seed=0)

print("Random actions:", canter.evaluate(policy="random", env=Homing, episodes=50, seed=0))
print("The agent:", canter.evaluate(run, episodes=50, seed=0))

"""Trains on an env class of your own, which needs no id, and records the agent."""

from typing import Any

import gymnasium as gym
import numpy as np

import canter

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Grid(gym.Env):
    """Walk to a goal that is somewhere else in each episode."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}
    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(len(MOVES))

    def __init__(self, size: int = 5, render_mode: str | None = None) -> None:
        self.size, self.render_mode = size, render_mode

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        cells = self.np_random.choice(self.size**2, 2, replace=False)
        self.walker, self.goal = np.transpose(np.divmod(cells, self.size))
        return self.observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.walker = np.clip(self.walker + MOVES[action], 0, self.size - 1)
        arrived = np.array_equal(self.walker, self.goal)
        return self.observe(), 1.0 if arrived else -0.05, arrived, False, {"is_success": arrived}

    def observe(self) -> np.ndarray:
        return ((self.goal - self.walker) / self.size).astype(np.float32)

    def render(self) -> Any:
        image = np.full((self.size, self.size, 3), 240, np.uint8)
        image[*self.goal], image[*self.walker] = (220, 20, 60), (0, 0, 128)
        return image.repeat(32, axis=0).repeat(32, axis=1)


env_kwargs = {"size": 7, "max_episode_steps": 30}
run = canter.train("ppo", Grid, 10_000, env_kwargs=env_kwargs, n_envs=4, n_steps=64, gamma=0.9, seed=0)

print("Random actions:", canter.evaluate(policy="random", env=Grid, env_kwargs=env_kwargs, episodes=50, seed=0))
print("The agent:", canter.evaluate(run, episodes=50, seed=0))
print("Its video:", canter.record_video(run))

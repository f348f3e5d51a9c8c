"""A tiny goal env with two skills, and an env whose own action is a choice with parameters."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

STRIDE, NEAR = 0.25, 0.08
SKILLS = """
env: crates:Crate-v0
commit_for: 8
goal_tolerance: 0.08
skills:
  walk:
    function: crates:walk
    parameters:
      to: {low: -1, high: 1, spread: 0.1}
    aim: crates:at_the_crate
    stop: crates:is_there
  drag:
    function: crates:drag
    parameters:
      to: {low: -1, high: 1, spread: 0.1}
    aim: crates:at_the_goal
    stop: crates:is_there
    success: crates:has_dragged
"""


class Crate(gym.Env):
    """On a line. The crate comes along while the walker is beside it and grips, which the second entry does."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode, self.action_space = render_mode, spaces.Box(np.float32([-STRIDE, 0]), np.float32([STRIDE, 1]))
        sizes = {"observation": 3, "achieved_goal": 1, "desired_goal": 1}
        self.observation_space = spaces.Dict({key: spaces.Box(-3, 3, (size,)) for key, size in sizes.items()})

    def observe(self):
        parts = [self.walker, self.crate, self.crate - self.walker], [self.crate], [self.goal]
        return dict(zip(("observation", "achieved_goal", "desired_goal"), map(np.float32, parts), strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.walker, self.crate = self.np_random.uniform(-1, 1, 2)
        self.goal = -np.sign(self.crate) * self.np_random.uniform(0.3, 0.9)
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space, action
        is_gripped = action[1] > 0.8 and abs(self.crate - self.walker) < NEAR
        self.walker = float(np.clip(self.walker + action[0], -1, 1))
        self.crate = self.walker if is_gripped else self.crate
        reward = float(self.compute_reward(np.array([self.crate]), np.array([self.goal]), None))
        return self.observe(), reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.abs(achieved_goal - desired_goal)[..., 0] < NEAR) - 1.0

    def render(self):
        return np.zeros((160, 160, 3), np.uint8)


def walk(observation, parameters):
    return [parameters[0] - observation["observation"][0], 0]


def drag(observation, parameters):
    return [parameters[0] - observation["observation"][0], 1]


def at_the_crate(observation):
    return observation["achieved_goal"]


def at_the_goal(observation):
    return observation["desired_goal"]


def is_there(observation, parameters):
    return abs(observation["observation"][0] - parameters[0]) < 1e-3


def has_dragged(observation, parameters):
    return abs(observation["achieved_goal"][0] - parameters[0]) < NEAR


def write_skills(folder=".", text=SKILLS):
    (path := Path(folder, "crate.yml")).write_text(text)
    return str(path)


class Throw(gym.Env):
    """Shows a number from -1 to 1. Its sign says which tool pays, if that tool's own parameter is 10 + 5 x."""

    def __init__(self):
        self.observation_space = spaces.Box(-1, 1, (1,))
        self.action_space = spaces.Dict({"tool": spaces.Discrete(2, start=1), "power": spaces.Box(0, 20, (2,))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        assert action in self.action_space, action
        tool = action["tool"] - 1
        reward = float(tool == (self.x[0] > 0)) - abs(action["power"][tool] - 10 - 5 * self.x[0]) / 10
        return self.x, float(reward), True, False, {}


gym.register("Crate-v0", Crate, max_episode_steps=20)
gym.register("Throw-v0", Throw)

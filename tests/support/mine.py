"""A user's own modules, which a test edits between commands."""

import importlib
import sys
from pathlib import Path

import gymnasium as gym

MODULES = {
    "my_env": """
import gymnasium as gym
import numpy as np


class Mine(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, **options):
        self.options = options

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        from my_pay import PAY

        return np.zeros(1, np.float32), PAY, False, False, {}


gym.register("Mine-v0", Mine, max_episode_steps=5)
""",
    "my_pay": "PAY = 1\n",
    "my_wrapper": "import gymnasium as gym\n\n\nclass Same(gym.Wrapper):\n    pass\n",
    "my_policy": "def act(observation):\n    return [0.0]\n",
    "my_notes": "UNUSED = 1\n",
}
ENV = "my_env:Mine-v0"


def write_all(folder="."):
    for name, text in MODULES.items():
        Path(folder, f"{name}.py").write_text(text)
    forget()


def edit(name, addition="# edited\n"):
    path = Path(f"{name}.py")
    path.write_text(path.read_text() + addition)
    forget()


def forget():
    """As a new process would."""
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]
    gym.registry.pop("Mine-v0", None)
    importlib.invalidate_caches()

"""Tiny envs, wrappers and callbacks for tests. Importing the module registers the envs."""

import ctypes

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecEnvWrapper


class Aim(gym.Env):
    """Shows a number far from zero; the best action is that number less `offset`, for a return of 0.

    Episodes end both ways: an action above 2.5 terminates, and the time limit truncates.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(self, render_mode=None, offset=50.0, reports_success=False, chatty=False, fps=60, breaks_after=None):
        self.render_mode, self.offset = render_mode, offset
        self.reports_success, self.chatty, self.breaks_after = reports_success, chatty, breaks_after
        self.metadata = {**self.metadata, "render_fps": fps}
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Box(-1, 3, (1,), np.float32)
        self.steps = 0

    def observe(self):
        self.goal = self.np_random.uniform(0, 2)
        return np.array([self.goal + self.offset, self.np_random.normal()], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.chatty:
            print("chatter from Python")
            ctypes.CDLL(None).puts(b"chatter from C")
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        if self.steps == self.breaks_after:
            raise RuntimeError("the simulator broke")
        miss = abs(float(action[0]) - self.goal)
        info = {"is_success": miss < 0.5} if self.reports_success else {}
        return self.observe(), -miss - 20.0 * (action[0] > 2.5), bool(action[0] > 2.5), False, info

    def render(self):
        return np.full((8, 8, 3), self.steps * 5 % 256, np.uint8)


def aim_well(observation):
    return observation[:1] - 50


def hold_still(observation):
    return np.ones(1)


class AimBySight(Aim):
    """The state is noise, and the number is the length of a bar in the image."""

    def __init__(self, image="rgb", **kwargs):
        super().__init__(**kwargs)
        self.image = {
            "rgb": spaces.Box(0, 255, (16, 20, 3), np.uint8),
            "channels first": spaces.Box(0, 1, (3, 16, 20)),
            "depth": spaces.Box(0.5, 4, (16, 20, 1)),
            "millimetres": spaces.Box(0, 4000, (16, 20), np.uint16),
        }[image]
        self.observation_space = spaces.Tuple([spaces.Box(-np.inf, np.inf, (1,)), self.image])

    def observe(self):
        state, axis = super().observe()[1:], self.image.shape.index(20)
        bar = np.indices(self.image.shape)[axis] < 10 * self.goal
        return state, np.where(bar, self.image.high, self.image.low)


class AimInDict(Aim):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.observation_space = spaces.Dict([("z", self.observation_space), ("a", spaces.Box(0, 1, (1,)))])

    def observe(self):
        return {"z": super().observe(), "a": np.ones(1, np.float32)}


class AimInImage(Aim):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.observation_space = spaces.Box(0, 255, (36, 40, 3), np.uint8)

    def observe(self):
        super().observe()
        return self.np_random.integers(0, 1 + int(127 * self.goal), (36, 40, 3), np.uint8)


class Pick(gym.Env):
    """Shows which of three actions earns 1. With `masked`, another one is forbidden, and taking it raises."""

    def __init__(self, masked=False, kind="Discrete"):
        self.masked = masked
        self.observation_space = spaces.Box(0, 1, (3,), np.float32)
        kinds = {
            "Discrete": spaces.Discrete(3),
            "MultiDiscrete": spaces.MultiDiscrete([3, 2]),
            "MultiBinary": spaces.MultiBinary(2),
        }
        self.action_space = kinds[kind]

    def observe(self):
        self.best, self.forbidden, _ = self.np_random.permutation(3)
        return np.eye(3, dtype=np.float32)[self.best]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        choice = np.ravel(action)[0]
        assert not (self.masked and choice == self.forbidden)
        reward = float(choice == self.best)
        return self.observe(), reward, False, False, {"reward_hit": reward, "reward_note": "text", "other": 1.0}

    def action_masks(self):
        size = {spaces.Discrete: 3, spaces.MultiDiscrete: 5, spaces.MultiBinary: 4}[type(self.action_space)]
        return (np.arange(size) != self.forbidden) | (not self.masked)


def pick_wrongly(observation):
    return (observation.argmax() + 1) % 3


class Recall(Pick):
    """Shows the best action only at an episode's first step."""

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.shown = self.best
        return observation, info

    def step(self, action):
        return np.zeros(3, np.float32), float(action == self.shown), False, False, {}


class HalveActions(VecEnvWrapper):
    def step_async(self, actions):
        self.venv.step_async(actions / 2)

    def step_wait(self):
        return self.venv.step_wait()

    def reset(self):
        return self.venv.reset()


gym.register("Bits-v0", BitFlippingEnv, kwargs={"n_bits": 6}, disable_env_checker=True)
gym.register("ContinuousBits-v0", BitFlippingEnv, kwargs={"n_bits": 4, "continuous": True}, disable_env_checker=True)
for toy in (Aim, AimBySight, AimInDict, AimInImage, Pick, Recall):
    gym.register(f"{toy.__name__}-v0", toy, max_episode_steps=10)


class ScaleReward(gym.RewardWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


class Call(BaseCallback):
    """Calls a function with itself at each step."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def _on_step(self):
        return self.function(self) is not False


class StopAt(BaseCallback):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def _on_step(self):
        return self.num_timesteps < self.step

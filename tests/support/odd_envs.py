"""Envs with fixed odd spaces, and wrappers that skip, end or scale. Importing the module registers the envs."""

import mmap

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3.common.vec_env import VecEnvWrapper

ACTIONS = {"from one": Discrete(3, start=1), "whole": Box(0, 20, (2,), np.int64)}


class Odd(gym.Env):
    """It takes any action. From step `broken_from` on, its observation is a scalar."""

    def __init__(self, actions="whole", broken_from=None, high=None):
        self.action_space, self.broken_from, self.steps = ACTIONS[actions], broken_from, 0
        self.action_space = self.action_space if high is None else Box(0, high, (2,), np.int64)
        self.observation_space = Box(0, 9, (3,), np.int64)
        self.illegal = []

    def observe(self):
        is_broken = self.broken_from is not None and self.steps >= self.broken_from
        return self.np_random.integers(10, size=None if is_broken else 3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.illegal += [] if action in self.action_space else [action]
        return self.observe(), 1.0, False, False, {"reward_alive": 1.0}


class Repeat(gym.Wrapper):
    """A frame skip that Canter does not know by name. It goes through the given counts."""

    def __init__(self, env, counts):
        super().__init__(env)
        self.counts = list(counts)

    def step(self, action):
        self.counts = [*self.counts[1:], self.counts[0]]
        for _ in range(self.counts[0]):
            result = self.env.step(action)
            if result[2] or result[3]:
                break
        return result


class Lives(gym.Wrapper):
    """Ends the agent's episode every third step, and like Atari's lets the game go on."""

    steps, is_over = 0, True

    def reset(self, **kwargs):
        if self.is_over:
            self.seen, self.steps = self.env.reset(**kwargs)[0], 0
        return self.seen, {}

    def step(self, action):
        self.seen, reward, terminated, truncated, info = self.env.step(action)
        self.steps, self.is_over = self.steps + 1, terminated or truncated
        return self.seen, reward, terminated or self.steps % 3 == 0, truncated, info


class Centre(gym.ObservationWrapper):
    """Takes off a mean: of all that it saw, of this episode, or a fixed one."""

    def __init__(self, env, over):
        super().__init__(env)
        self.observation_space = Box(-np.inf, np.inf, env.observation_space.shape, np.float64)
        self.over, self.mean, self.count = over, np.zeros(self.observation_space.shape), 0

    def reset(self, **kwargs):
        if self.over == "episode":
            self.mean, self.count = 0 * self.mean, 0
        return super().reset(**kwargs)

    def observation(self, observation):
        if self.over != "nothing":
            self.count += 1
            self.mean = self.mean + (observation - self.mean) / (self.count + 1)
        return observation - self.mean


class VecCentre(VecEnvWrapper):
    def __init__(self, venv):
        super().__init__(venv)
        self.running_mean = np.zeros(self.observation_space.shape)

    def reset(self):
        return self.venv.reset() - self.running_mean

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        self.running_mean = 0.9 * self.running_mean + 0.1 * observations.mean(0)
        return observations - self.running_mean, *rest


def normalized(env):
    return gym.wrappers.NormalizeObservation(env)


class Heavy(Odd):
    def __init__(self):
        super().__init__()
        # Pages of its own. From the heap it could get some that earlier tests left, and the process would not grow.
        self.ballast = np.frombuffer(mmap.mmap(-1, 40_000_000))
        self.ballast[:] = 1


class Count(gym.Env):
    """A goal env whose goals are choices that start at 5."""

    def __init__(self):
        keys = "achieved_goal", "desired_goal"
        self.observation_space = Dict({key: Discrete(3, start=5) for key in keys} | {"height": Box(0, 1, ())})
        self.action_space = Discrete(3, start=5)

    def observe(self, achieved):
        return {"achieved_goal": achieved, "desired_goal": self.goal, "height": np.array(0.5, np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = int(self.np_random.integers(5, 8))
        return self.observe(5), {}

    def step(self, action):
        return self.observe(action), float(self.compute_reward(action, self.goal, {})), False, False, {}

    def compute_reward(self, achieved, desired, info):
        assert np.ndim(achieved) < 2
        assert np.isin([achieved, desired], [5, 6, 7]).all()
        return -1.0 * np.not_equal(achieved, desired)


for each in (Odd, Heavy, Count):
    gym.register(f"{each.__name__}-v0", each, max_episode_steps=10, disable_env_checker=True)
gym.register("Normalized-v0", lambda: normalized(Odd()), max_episode_steps=10)
gym.register("ScaledRewards-v0", lambda: gym.wrappers.NormalizeReward(Odd()), max_episode_steps=10)

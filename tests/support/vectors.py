"""One task as a single env and as vector envs of each kind, which all give the same episodes from the same seed."""

import functools
import threading

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

OBSERVATIONS, ACTIONS = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Box(-1, 1, (1,))
LIMIT, EDGE = 6, 1.0


def start(seed, episode):
    return (seed % 17 * 5 + episode * 7) % 17 / 10 - 0.8


class Walk(gym.Env):
    """Ends at an edge, or is truncated after a few steps. Its reward is its position."""

    observation_space, action_space = OBSERVATIONS, ACTIONS
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, pay=1.0):
        self.render_mode, self.pay, self.key, self.episode, self.is_closed = render_mode, pay, 0, 0, False

    def reset(self, *, seed=None, options=None):
        self.key, self.episode = (self.key, self.episode + 1) if seed is None else (seed, 0)
        self.x, self.t = start(self.key, self.episode), 0
        return np.array([self.x, self.t], np.float32), {}

    def step(self, action):
        self.x, self.t = self.x + 0.4 * float(action[0]), self.t + 1
        info = {"reward_place": self.x, "is_success": bool(self.x > EDGE)}
        return np.array([self.x, self.t], np.float32), self.pay * self.x, abs(self.x) > EDGE, self.t >= LIMIT, info

    def render(self):
        return np.full((16, 16, 3), 40 * self.t, np.uint8)

    def close(self):
        self.is_closed = True


class ArrayWalk(VectorEnv):
    """Ignores `reset_mask`, has the envs on the last axis of its state, and reuses the arrays that it returns."""

    single_observation_space, single_action_space = OBSERVATIONS, ACTIONS

    def __init__(self, num_envs=1, mode=AutoresetMode.NEXT_STEP):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": mode}
        self.observation_space, self.action_space = batch_space(OBSERVATIONS, num_envs), batch_space(ACTIONS, num_envs)
        self.state, self.ended = np.zeros((2, num_envs)), np.zeros(num_envs, bool)
        self.keys, self.episodes = np.zeros(num_envs, int), np.zeros(num_envs, int)
        self.shown, self.paid = np.zeros((num_envs, 2), np.float32), np.zeros(num_envs)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.keys, self.episodes = seed + np.arange(self.num_envs), np.full(self.num_envs, -1)
        return self.restart(np.ones(self.num_envs, bool)), {}

    def restart(self, rows):
        self.episodes[rows] += 1
        self.state[0, rows], self.state[1, rows] = start(self.keys[rows], self.episodes[rows]), 0
        self.ended[rows] = False
        self.shown[:] = self.state.T
        return self.shown

    def step(self, actions):
        pending = self.ended.copy()
        self.state += [0.4 * actions[:, 0].astype(float), np.ones(self.num_envs)]
        self.restart(pending)
        self.paid[:] = self.state[0] * ~pending
        terminated, truncated = np.abs(self.state[0]) > EDGE, self.state[1] >= LIMIT
        self.ended = terminated | truncated
        infos = {"reward_place": self.paid, "is_success": self.state[0] > EDGE}
        if self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP and self.ended.any():
            infos |= {"final_obs": self.shown.copy(), "_final_obs": self.ended.copy()}
            self.restart(self.ended.copy())
        return self.shown, self.paid, terminated, truncated, infos


class OpaqueWalk(ArrayWalk):
    """Holds something like a simulator, so it can be neither rolled back nor pickled."""

    def __init__(self, num_envs=1, mode=AutoresetMode.NEXT_STEP):
        super().__init__(num_envs, mode)
        self.simulator = threading.Lock()


class MaskedWalk(OpaqueWalk):
    def reset(self, *, seed=None, options=None):
        return (self.restart(options["reset_mask"]), {}) if options else super().reset(seed=seed)


class Counted(gym.vector.VectorWrapper):
    """Gives each env's step count anew, from a counter that any reset clears for all."""

    def reset(self, **kwargs):
        self.counts, self.ended = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        return self.env.reset(**kwargs)

    def step(self, actions):
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        self.counts, self.ended = (self.counts + 1) * ~self.ended, terminated | truncated
        return np.stack([observations[:, 0], self.counts], 1), rewards, terminated, truncated, infos


class StubbedWalk(VecEnv):
    """An SB3 VecEnv of one's own, which implements no more than SB3 needs to learn."""

    def __init__(self, num_envs):
        self.walks = DummyVecEnv([Walk] * num_envs)
        super().__init__(num_envs, OBSERVATIONS, ACTIONS)

    def reset(self):
        self.walks.seed(self._seeds[0])
        return self.walks.reset()

    def step_async(self, actions):
        self.walks.step_async(actions)

    def step_wait(self):
        return self.walks.step_wait()

    def get_attr(self, attr_name, indices=None):
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = lambda *_, **__: None


def sync(count, mode=AutoresetMode.NEXT_STEP):
    return SyncVectorEnv([Walk] * count, copy=False, autoreset_mode=mode)


VECTOR_ENVS = {
    **{f"sync {mode.value}": functools.partial(sync, mode=mode) for mode in AutoresetMode},
    **{f"arrays {mode.value}": functools.partial(ArrayWalk, mode=mode) for mode in AutoresetMode},
    "reset_mask": MaskedWalk,
    "wrapped sync": lambda count: gym.wrappers.vector.RecordEpisodeStatistics(Counted(sync(count))),
    "wrapped arrays": lambda count: gym.wrappers.vector.RecordEpisodeStatistics(Counted(ArrayWalk(count))),
    "own sb3": StubbedWalk,
    "sb3": lambda count: DummyVecEnv([Walk] * count),
}


def in_processes(count, mode):
    return AsyncVectorEnv([Walk] * count, autoreset_mode=mode, context="spawn")


def walk(pay=1.0, render_mode=None):
    return Walk(render_mode, pay)


def three_walks(render_mode=None):
    return SyncVectorEnv([lambda: Walk(render_mode)] * 3)


def some_walks(num_envs=3):
    return ArrayWalk(num_envs)


if "Walk-v0" not in gym.registry:
    gym.register("Walk-v0", Walk, vector_entry_point=ArrayWalk)
    gym.register("OnlyVector-v0", vector_entry_point="vectors:ArrayWalk")
    gym.register("ReturnsVector-v0", "vectors:three_walks")

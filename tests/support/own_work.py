"""The source of a script or a notebook that defines one of everything: env, wrapper, schedule, callback, algorithm."""

IMPORTS = """
import os, pathlib, time
import canter, gymnasium as gym, numpy as np
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback

NOTES = pathlib.Path("notes").absolute()
NOTES.mkdir(exist_ok=True)

def note(what):
    (NOTES / f"{what} {os.getpid()}").touch()

def noted():
    names = {path.name.split()[0] for path in NOTES.iterdir() if path.name.split()[1] != str(os.getpid())}
    for path in NOTES.iterdir():
        path.unlink()
    return sorted(names)
"""
# Every episode returns 4 * PAY * pay, whatever the agent does.
ENV = """
PAY = 1.0

class Flat(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), PAY * self.pay, self.steps == 4, False, {}

gym.register("Flat-v0", "__main__:Flat", kwargs={"pay": 2.0})
"""
PARTS = """
class Noting(gym.Wrapper):
    def step(self, action):
        note("wrapper")
        return super().step(action)

class Counting(BaseCallback):
    def _on_step(self):
        assert self.n_calls == self.model.num_timesteps, "this callback has seen another run"
        note("callback")
        return True

class MyA2C(A2C):
    def train(self):
        note("algorithm")
        super().train()

def schedule(progress):
    note("schedule")
    return 1e-3 * progress

SETTINGS = dict(n_timesteps=20, env_wrapper=Noting, learning_rate=schedule, callback=Counting())
SETTINGS |= dict(eval_episodes=1, verbose=0)

def compare(envs=("Flat-v0",), **options):
    result = canter.benchmark(algos=[MyA2C], envs=envs, episodes=1, **SETTINGS | dict(seeds=2) | options)
    return [row["mean_return"] for row in result.rows], noted()
"""
ALL_PARTS = ["algorithm", "callback", "schedule", "wrapper"]

"""Envs and callbacks that go wrong on cue. Importing the module registers the envs."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import toys
from stable_baselines3.common.callbacks import BaseCallback


class Faulty(toys.Aim):
    """At its step `at`, it does `fault`. With `only_if`, only while that file exists."""

    def __init__(self, fault=None, at=30, only_if=None, notes=None, render_mode=None):
        super().__init__(render_mode, offset=0.0)
        self.fault, self.at, self.only_if = fault, at, only_if
        self.note = notes and Path(notes, f"{os.getpid()}-{id(self)}")
        self.write_note("open")

    def write_note(self, text):
        if self.note:
            self.note.write_text(text)

    def step(self, action):
        observation, reward, *rest = super().step(np.minimum(action, 2))  # every episode is 10 steps
        if self.steps == self.at and (self.only_if is None or Path(self.only_if).exists()):
            match self.fault:
                case "raise":
                    raise RuntimeError("the gearbox jammed")
                case "die":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "hang":
                    self.write_note("hanging")
                    time.sleep(600)
                case "hang in native code" | "hang with the GIL":
                    self.hang(ctypes.PyDLL(None) if "GIL" in self.fault else ctypes.CDLL(None))
                case "exit":
                    sys.exit(0)
                case "refuse":
                    raise ValueError("the action is out of range, and fails to satisfy the constraint")
                case "bad distribution":
                    torch.distributions.Normal(0.0, -1.0, validate_args=True)
                case "nan observation":
                    observation[1] = np.nan
                case "infinite reward":
                    reward = np.inf
        return observation, reward, *rest

    def hang(self, library):
        """On a mutex, which no signal interrupts, and with a simulator of its own."""
        simulator = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.note.with_name(f"{simulator.pid}-simulator").write_text("running")
        mutex = ctypes.create_string_buffer(64)
        library.pthread_mutex_lock(mutex)
        self.write_note("hanging")
        library.pthread_mutex_lock(mutex)

    def close(self):
        self.write_note("closed")


class OnlyOne(toys.Aim):
    """A simulator that allows one live instance, and notes each episode's first observation."""

    built, live = [], []

    def __init__(self, render_mode=None):
        assert not self.live, "the simulator is in use"
        super().__init__(render_mode, offset=0.0)
        self.built.append(self)
        self.live.append(self)
        self.starts, self.cut_short, self.steps_in_episode = [], 0, 0

    def reset(self, *, seed=None, options=None):
        self.cut_short += 0 < self.steps_in_episode < 10
        self.steps_in_episode = 0
        observation, info = super().reset(seed=seed)
        self.starts.append(float(observation[0]))
        return observation, info

    def step(self, action):
        self.steps_in_episode += 1
        return super().step(np.minimum(action, 2))

    def close(self):
        self.live.remove(self)


class Paid(toys.Aim):
    """Pays `bonus_weight` at every step. Its score falls with `knob`'s distance from 3, whatever the agent does."""

    def __init__(self, bonus_weight=1.0, knob=0.0, render_mode=None):
        super().__init__(render_mode, offset=0.0)
        self.bonus_weight, self.knob = bonus_weight, knob

    def step(self, action):
        observation, *_ = super().step(np.zeros(1))
        reward = self.bonus_weight - abs(self.knob - 3)
        return observation, reward, False, False, {"laps": 2 * self.knob, "is_success": self.knob > 1}


class Gated(toys.Aim):
    """With a `gate`, it steps only once that file names a process. It pays 1,000 more in any other process."""

    def __init__(self, gate=None, render_mode=None):
        super().__init__(render_mode, offset=0.0)
        self.gate = gate and Path(gate)

    def step(self, action):
        while self.gate and not (self.gate.exists() and self.gate.read_text()):
            time.sleep(0.01)
        observation, reward, *rest = super().step(action)
        return observation, reward + 1000 * bool(self.gate and self.gate.read_text() != str(os.getpid())), *rest


for env in (Faulty, Gated, OnlyOne, Paid):
    gym.register(f"{env.__name__}-v0", env, max_episode_steps=10, disable_env_checker=True)


class Endless(gym.Env):
    """It has no time limit, and ends after `length` steps, if ever."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, length=None, reward=1.0):
        self.length, self.reward = length, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), self.reward, self.steps == self.length, False, {}


gym.register("Endless-v0", Endless, disable_env_checker=True)


class ExitIn(BaseCallback):
    """Calls sys.exit(0) in one of its methods, once step 50 has come."""

    def __init__(self, method):
        super().__init__()
        setattr(self, method, lambda: self.model.num_timesteps < 50 or sys.exit(0))

    def _on_step(self):
        return True


class SignalAt(BaseCallback):
    """Sends its own process a signal, once in a run, at each of the steps."""

    def __init__(self, steps, name="SIGTERM"):
        super().__init__()
        self.steps, self.name = steps, name

    def _on_step(self):
        if self.num_timesteps in self.steps:
            os.kill(os.getpid(), getattr(signal, self.name))
        return True


class Poison(BaseCallback):
    """Puts NaN into the last of the policy's weights that are learned."""

    def __init__(self, step):
        super().__init__()
        self.step = step

    def _on_step(self):
        if self.num_timesteps == self.step:
            network = getattr(self.model, "critic", None) or getattr(self.model, "q_net", None) or self.model.policy
            list(network.parameters())[-1].data.fill_(torch.nan)
        return True


LEAKED = []


def tell_pid(folder, line):
    return os.getpid()


def leak(folder, line):
    LEAKED.append(b"x" * 2**28)
    return os.getpid()

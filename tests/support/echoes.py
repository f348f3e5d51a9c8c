"""An env, wrappers, a network and a callback that write down their arguments. Importing it registers the envs."""

import enum
import functools
import os
import pickle
from pathlib import Path

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecMonitor
from toys import Pick


def note(who, arguments):
    """In the folder that the variable ECHOES names, so that workers can too."""
    with Path(os.environ["ECHOES"], f"{os.getpid()}.pickle").open("ab") as file:
        pickle.dump((who, arguments), file)


def take_notes():
    """Each as (process, who, arguments)."""
    notes = []
    for path in Path(os.environ["ECHOES"]).iterdir():
        with path.open("rb") as file:
            while file.peek(1):
                notes.append((int(path.stem), *pickle.load(file)))
        path.unlink()
    return notes


class Gait(enum.Enum):
    TROT = 1


class Echo(Pick):
    def __init__(self, complains=False, **arguments):
        super().__init__()
        note("env", arguments)
        self.complaint = complains and f"cannot log in with {arguments}"

    def step(self, action):
        if self.complaint:
            raise ConnectionError(self.complaint)
        return super().step(action)


class Typed(Pick):
    def __init__(self, size=(1, 1), count=1, scale=1, version: str = ""):
        super().__init__()
        note("env", {"size": size, "count": count, "scale": scale})


class Wrapper(gym.Wrapper):
    def __init__(self, env, **arguments):
        super().__init__(env)
        note("wrapper", arguments)


def vec_wrapper(venv, **arguments):
    note("vec_wrapper", arguments)
    return VecMonitor(venv)


class Callback(BaseCallback):
    def __init__(self, **arguments):
        super().__init__()
        note("callback", arguments)

    def _on_step(self):
        return True


class Extractor(FlattenExtractor):
    def __init__(self, observation_space, **arguments):
        super().__init__(observation_space)
        note("extractor", arguments)


class Policy(ActorCriticPolicy):
    def __init__(self, *args, value=None, activation_fn=None, **kwargs):
        super().__init__(*args, activation_fn=activation_fn, **kwargs)
        note("policy", {"value": value})


def scale_rewards(inner, factor=0.5):
    return gym.wrappers.TransformReward(inner, lambda reward: factor * reward)


def forgetful(env):
    gym.wrappers.TransformReward(env, abs)


def unwrapping(env):
    return gym.wrappers.TransformReward(env.unwrapped, abs)


double_rewards = functools.partial(scale_rewards, factor=2)

gym.register("Echo-v0", Echo, max_episode_steps=2)
gym.register("Typed-v0", Typed, max_episode_steps=2)

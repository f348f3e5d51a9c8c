"""Makes and inspects the files of Hub repositories."""

import base64
import contextlib
import io
import re
import zipfile

import gymnasium as gym
import numpy as np
from stable_baselines3 import SAC
from toys import Aim, Pick


class Remote(Aim):
    """Takes the arguments of a simulator that has files and a login."""

    def __init__(self, render_mode=None, map_file=None, password=None, server=None, title=None, shift=0.0):
        super().__init__(render_mode, offset=50.0 + shift)


class Unbounded(Aim):
    def __init__(self):
        super().__init__()
        self.action_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)


class Blind(Pick):
    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self):
        super().__init__()


for toy in (Remote, Unbounded, Blind):
    gym.register(f"{toy.__name__}-v0", toy, max_episode_steps=10)


class Logging(SAC):
    def __init__(self, *args, folder="logs", **kwargs):
        self.folder, self.api_key, self.latest = folder, "key-2468", None
        super().__init__(*args, **kwargs)

    def train(self, *args, **kwargs):
        self.latest = f"{self.folder}/{self.num_timesteps}.log"
        super().train(*args, **kwargs)


class Calibrated(Logging):
    def predict(self, *args, **kwargs):
        actions, state = super().predict(*args, **kwargs)
        return actions / len(self.folder), state


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def every_form(content):
    """The bytes, and all that unpacking and base64 decoding get out of them, again and again."""
    yield content
    if content.startswith(b"PK\x03\x04") and zipfile.is_zipfile(io.BytesIO(content)):
        for name, member in unzipped(content).items():
            yield name.encode()
            yield from every_form(member)
        return
    for text in re.findall(rb"[A-Za-z0-9+/]{24,}={0,2}", content):
        with contextlib.suppress(ValueError):
            yield from every_form(base64.b64decode(text))


def found_in(contents, *texts):
    forms = [form for content in contents for form in every_form(content)]
    return [str(text) for text in texts if any(str(text).encode() in form for form in forms)]


def actions_of(agent):
    agent.reset()
    observations = np.random.default_rng(0).normal(size=(5, *agent.observation_space.shape)).astype(np.float32)
    return np.array([agent.act(observation) for observation in observations]).tolist()

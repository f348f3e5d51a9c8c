"""`canter vae collect`: gathers frames with a trained agent, a scripted driver or random actions."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from canter.agent.agent import Agent
from canter.agent.rollout import masks_of
from canter.envs.drivers import has_script, random_driver, scripted_driver
from canter.vec_env.frame_tap import FrameTap
from canter.wrappers.base import Env


def choose_driver(env: Env, agent: Agent | None, noise: float, seed: int) -> tuple[str, Callable[[Any], Any]]:
    """Return the driver's description and its policy. `noise` is how far a scripted driver's steering drifts."""
    if agent:
        masks = masks_of(env)
        return "the agent, sampling its actions", lambda observation: agent.act(observation, False, masks())
    rng = np.random.default_rng([seed, 1])
    drive = scripted_driver(env, noise, rng) if has_script(env) else random_driver(env.action_space, rng)
    return "the scripted driver" if has_script(env) else "random actions", lambda _: drive()


def frames_of(
    env: Env, tap: FrameTap, act: Callable[[Any], Any], agent: Agent | None, seed: int, episode_steps: int
) -> Iterator[np.ndarray]:
    """Yield the frame after each step, without end. The env is reset at least every `episode_steps` steps."""
    for episode in itertools.count():
        observation, _ = env.reset(seed=None if episode else seed)
        if agent:
            agent.reset()
        for _ in range(episode_steps):
            observation, _, terminated, truncated, _ = env.step(act(observation))
            yield tap.frame()
            if terminated or truncated:
                break

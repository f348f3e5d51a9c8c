"""Makes SB3's `AtariWrapper` step faster, with identical results.

Its frame skip keeps only the last two frames, but the emulator converts every frame to RGB.
"""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv, NoopResetEnv, StickyActionEnv

from canter.vec_env.monitor import RunMonitor
from canter.wrappers.base import Env, Step

# These do not look at a frame's pixels.
BLIND_WRAPPERS = {NoopResetEnv, StickyActionEnv, RunMonitor, TimeLimit, OrderEnforcing, PassiveEnvChecker}


def is_atari_game(env: Env) -> bool:
    kind = type(env.unwrapped)
    return (kind.__module__, kind.__name__) == ("ale_py.env", "AtariEnv")


def skip_unseen_frames(env: Env) -> None:
    """Give an Atari env's frame skip a faster `step`. Any other env is left unchanged."""
    while isinstance(env, gym.Wrapper) and is_atari_game(env):
        if type(env) is MaxAndSkipEnv and hasattr(env.unwrapped, "_get_obs") and _is_stock(MaxAndSkipEnv.step):
            vars(env).setdefault("step", functools.partial(_step, env))
        env = env.env


def _step(skipping: MaxAndSkipEnv, action: int) -> Step:
    inner, frames = skipping.env, skipping._obs_buffer
    game: Any = _game_if_unwatched(inner)
    if game is None:
        return MaxAndSkipEnv.step(skipping, action)
    total = 0.0
    for place in range(2 - skipping._skip, 2):  # in `frames`, which those below 0 never reach
        if place < 0:
            game._get_obs = functools.partial(np.empty_like, frames[0])
        try:
            frame, reward, terminated, truncated, info = inner.step(action)
        finally:
            vars(game).pop("_get_obs", None)
        if place >= 0:
            frames[place] = frame
        total += float(reward)
        if terminated or truncated:
            break
    return np.maximum(frames[0], frames[1]), total, terminated, truncated, info


def _game_if_unwatched(env: Any) -> Env | None:
    """Return the bare env, unless something on the way there may look at each frame. A callback can add that."""
    while type(env) in BLIND_WRAPPERS and "step" not in vars(env):
        env = env.env
    is_plain = not isinstance(env, gym.Wrapper) and vars(env).keys().isdisjoint(("step", "_get_obs"))
    return env if is_plain and env.observation_space.dtype == np.uint8 else None


def _is_stock(method: Any) -> bool:
    return getattr(method, "__globals__", {}).get("__name__") == MaxAndSkipEnv.__module__

"""Spares Atari and CarRacing from drawing the frames that a frame skip drops. The results are identical."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv, NoopResetEnv, StickyActionEnv

from canter.vec_env.monitor import RunMonitor
from canter.wrappers.actions import FrameSkip
from canter.wrappers.base import Env, Step

# These do not look at a frame's pixels.
BLIND_WRAPPERS = {NoopResetEnv, StickyActionEnv, RunMonitor, TimeLimit, OrderEnforcing, PassiveEnvChecker}


def is_atari_game(env: Env) -> bool:
    return _class_name(env) == "ale_py.env.AtariEnv"


def _class_name(env: Env) -> str:
    return f"{type(env.unwrapped).__module__}.{type(env.unwrapped).__name__}"


def skip_unseen_frames(env: Env) -> None:
    """Give the frame skip of those games a faster `step`. Any other env is left unchanged."""
    is_atari = is_atari_game(env) and hasattr(env.unwrapped, "_get_obs") and _is_stock(MaxAndSkipEnv.step)
    is_car = _class_name(env) == "gymnasium.envs.box2d.car_racing.CarRacing" and hasattr(env.unwrapped, "_render")
    while isinstance(env, gym.Wrapper):
        if is_atari and type(env) is MaxAndSkipEnv:
            vars(env).setdefault("step", functools.partial(_step_atari, env))
        elif is_car and type(env) is FrameSkip and env.render_mode != "human":
            vars(env).setdefault("step", functools.partial(_step_car, env))
        env = env.env


def _step_car(skipping: FrameSkip, action: Any) -> Step:
    """Drawing takes nearly all of CarRacing's time, and changes nothing in it."""
    game: Any = _game_if_unwatched(skipping.env, "_render")
    if game is None:
        return FrameSkip.step(skipping, action)
    scores = []  # a frame shows the score from before its step's time penalty

    def note_score(_: str) -> np.ndarray:
        scores.append(game.reward)
        return np.array(game.state)

    game._render = note_score
    try:
        _, reward, terminated, truncated, info = FrameSkip.step(skipping, action)
    finally:
        del game._render
    score, game.reward = game.reward, scores[-1]
    game.state, game.reward = game._render("state_pixels"), score
    return game.state, reward, terminated, truncated, info


def _step_atari(skipping: MaxAndSkipEnv, action: int) -> Step:
    inner, frames = skipping.env, skipping._obs_buffer
    game: Any = _game_if_unwatched(inner, "_get_obs")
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


def _game_if_unwatched(env: Any, drawing_method: str) -> Env | None:
    """Return the bare env, unless something on the way there may look at each frame. A callback can add that."""
    while type(env) in BLIND_WRAPPERS and "step" not in vars(env):
        env = env.env
    is_plain = not isinstance(env, gym.Wrapper) and vars(env).keys().isdisjoint(("step", drawing_method))
    return env if is_plain and env.observation_space.dtype == np.uint8 else None


def _is_stock(method: Any) -> bool:
    return getattr(method, "__globals__", {}).get("__name__") == MaxAndSkipEnv.__module__

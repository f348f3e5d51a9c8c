"""Policies for collecting images without training: scripts that read the simulator's state, and random actions."""

import cmath
import math
from collections.abc import Callable
from typing import Any, cast

import gymnasium as gym
import numpy as np

Driver = Callable[[], Any]  # returns the next action
CORRELATION = 0.9  # of the noise from one step to the next, so that it lasts about ten steps


def _drive_bullet(env: Any) -> list[float]:
    """Steer by pure pursuit of a point on the centre line."""
    from canter.envs.drive.car import FULL_LOCK, WHEELBASE  # late, since it imports PyBullet

    position, heading, speed = env.state
    target = (env.track.pose_at(env.place.along + 1.5 + 0.25 * speed)[0] - position) / heading
    steering = -math.atan(2 * WHEELBASE * target.imag / abs(target) ** 2) / FULL_LOCK
    return [steering, max(0.6 - 1.2 * abs(steering), -0.3)]


def _car_racing(env: Any) -> list[float]:
    road, hull = np.array([complex(x, y) for _, _, x, y in env.track]), env.car.hull
    position, speed = complex(*hull.position), math.hypot(*hull.linearVelocity)
    target = road[(np.abs(road - position).argmin() + 4) % len(road)]
    steering = -cmath.phase((target - position) / cmath.rect(1, hull.angle + math.pi / 2))
    wanted = 50 + 25 * math.sin(0.6 * env.t + len(road))  # it varies, so that an encoder learns to read the speedometer
    return [steering, 0.5 if speed < wanted else 0.0, 0.5 if speed > wanted + 5 else 0.0]


SCRIPTS = {"DriveBullet-v0": _drive_bullet, "CarRacing-v3": _car_racing}


def has_script(env: gym.Env[Any, Any]) -> bool:
    """Whether a script can drive this env. It cannot if a wrapper or an argument has changed the action space."""
    is_unchanged = isinstance(env.action_space, gym.spaces.Box) and env.action_space == env.unwrapped.action_space
    return is_unchanged and env.spec is not None and env.spec.id in SCRIPTS


def scripted_driver(env: gym.Env[Any, Any], noise: float, rng: np.random.Generator) -> Driver:
    """Follow the road, with correlated steering noise of standard deviation `noise`, to visit its edges too."""
    assert env.spec is not None
    space = cast(gym.spaces.Box, env.action_space)
    script = SCRIPTS[env.spec.id]
    drift = 0.0

    def act() -> np.ndarray:
        nonlocal drift
        drift = CORRELATION * drift + math.sqrt(1 - CORRELATION**2) * rng.standard_normal()
        action = np.array(script(env.unwrapped))
        action[0] += noise * drift
        return np.asarray(action.clip(space.low, space.high), space.dtype)

    return act


def random_driver(space: gym.Space[Any], rng: np.random.Generator) -> Driver:
    """Take random actions, and hold each for a few steps, since new ones at every step would cancel out."""
    space.seed(int(rng.integers(2**31)))
    held = space.sample()

    def act() -> Any:
        nonlocal held
        held = held if rng.random() < CORRELATION else space.sample()
        return held

    return act

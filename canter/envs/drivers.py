"""Drivers that need no training: scripts that steer by a simulator's own state, and smooth random actions."""

import cmath
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

Driver = Callable[[], Any]  # the next action
# Each step keeps this much of a drift, which so lasts for about ten steps.
DRIFT_MEMORY = 0.9


def _drive_bullet(env: Any) -> list[float]:
    """Pure pursuit of a point on the centre line."""
    from canter.envs.drive.car import FULL_LOCK, WHEELBASE  # here, since importing PyBullet prints a line

    position, heading, speed = env.state
    target = (env.track.pose_at(env.place.along + 1.5 + 0.25 * speed)[0] - position) / heading
    steering = -math.atan(2 * WHEELBASE * target.imag / abs(target) ** 2) / FULL_LOCK
    return [steering, max(0.6 - 1.2 * abs(steering), -0.3)]


def _car_racing(env: Any) -> list[float]:
    road, hull = np.array([complex(x, y) for _, _, x, y in env.track]), env.car.hull
    position, speed = complex(*hull.position), math.hypot(*hull.linearVelocity)
    target = road[(np.abs(road - position).argmin() + 4) % len(road)]
    steering = -cmath.phase((target - position) / cmath.rect(1, hull.angle + math.pi / 2))
    return [steering, 0.3 * (speed < 45), 0.3 * (speed > 55)]


SCRIPTS = {"DriveBullet-v0": _drive_bullet, "CarRacing-v3": _car_racing}


def has_script(env: gym.Env[Any, Any]) -> bool:
    """Wrappers or arguments may have changed what actions mean."""
    is_unchanged = isinstance(env.action_space, gym.spaces.Box) and env.action_space == env.unwrapped.action_space
    return is_unchanged and env.spec is not None and env.spec.id in SCRIPTS


def scripted_driver(env: gym.Env[Any, Any], noise: float, rng: np.random.Generator) -> Driver:
    """Its steering drifts by about `noise`, so that it also sees the road from the verges."""
    assert env.spec is not None
    script, drift = SCRIPTS[env.spec.id], 0.0
    space: Any = env.action_space

    def act() -> np.ndarray:
        nonlocal drift
        drift = DRIFT_MEMORY * drift + math.sqrt(1 - DRIFT_MEMORY**2) * rng.standard_normal()
        action = np.array(script(env.unwrapped))
        action[0] += noise * drift
        return np.asarray(action.clip(space.low, space.high), space.dtype)

    return act


def random_driver(space: gym.Space[Any], rng: np.random.Generator) -> Driver:
    """It holds each action for a few steps, since fresh ones at every step would cancel out."""
    space.seed(int(rng.integers(2**31)))
    held = space.sample()

    def act() -> Any:
        nonlocal held
        held = held if rng.random() < DRIFT_MEMORY else space.sample()
        return held

    return act

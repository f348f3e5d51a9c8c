"""DriveBullet-v0: lap the track without leaving the road, from the front camera alone."""

import cmath
import math
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
import pydantic
from pydantic import Field, FiniteFloat

from canter.common.errors import CanterError
from canter.envs.base import ImageRenderingEnv, Info, RenderMode, env_metadata, parse_arguments
from canter.envs.drive.camera import Camera
from canter.envs.drive.car import CONTROL_PERIOD, TOP_SPEED, Car
from canter.envs.drive.scenery import scenery_of
from canter.envs.drive.track import HALF_WIDTH, LENGTH, fixed_track, sample_track
from canter.envs.drive.view import ChaseView

WIDTH, HEIGHT = 160, 120
CAMERA_AHEAD = 0.3
START_ACROSS, START_ANGLE = 0.4, 0.15  # the largest offsets of the start from the centre line, in m and rad
CRASH_REWARD, CRASH_REWARD_AT_TOP_SPEED = -10.0, -20.0
MAX_ADVANCE = TOP_SPEED * CONTROL_PERIOD
# The light on level 1: the ranges of an episode's brightness and tint, and how far the brightness varies in a lap.
BRIGHTNESS, TINT, SWING = (0.6, 1.15), 0.1, 0.2


class Config(pydantic.BaseModel, frozen=True):
    level: Literal[0, 1] = 0
    random_track: bool = False
    max_cross_track_error: Annotated[FiniteFloat, Field(gt=START_ACROSS)] = HALF_WIDTH


class DriveEnv(ImageRenderingEnv[np.ndarray, np.ndarray]):
    """A car that observes 160x120 RGB images, and acts by steering and throttle. See docs/driving.md.

    :param render_mode: `rgb_array`, which needs no display, or `human` for a window in real time.
    :param level: 0, or 1 for sharper bends, patches of shade, and changing light.
    :param random_track: Give each episode a new track.
    :param max_cross_track_error: The distance from the centre line, in metres, at which an episode terminates.
    """

    metadata = env_metadata(round(1 / CONTROL_PERIOD), episode_metrics=["laps", "steering_change"])

    def __init__(self, render_mode: RenderMode = None, **arguments: Any) -> None:
        self.config = parse_arguments("DriveBullet-v0", Config, render_mode, arguments)
        super().__init__("DriveBullet-v0", render_mode)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = gym.spaces.Box(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
        self._camera = Camera((WIDTH, HEIGHT), focal_length=70, horizon=24, height=1.1)
        self._chase = ChaseView()
        self.car = Car()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        rng, level = self.np_random, self.config.level
        self.track = sample_track(rng, level) if self.config.random_track else fixed_track(level)
        self._scenery = scenery_of(self.track, has_shade=level == 1)
        self._tint = rng.uniform(*BRIGHTNESS) * rng.uniform(1 - TINT, 1 + TINT, 3) if level else np.ones(3)
        position, direction = self.track.pose_at(rng.uniform(0, LENGTH), rng.uniform(-START_ACROSS, START_ACROSS))
        self.car.reset(position, direction * cmath.rect(1, rng.uniform(-START_ANGLE, START_ANGLE)))
        self.state = self.car.measure()
        self.place = self.track.locate(self.state.position)
        self._distance = self._steering = self._steering_changes = 0.0
        self._steps = self._laps = 0
        return self._observe(), self._info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Info]:
        action = np.asarray(action, np.float64)
        if action.shape != (2,) or not np.isfinite(action).all():
            raise CanterError(f"DriveBullet-v0 takes an action of 2 finite numbers, not {action}.")
        steering, throttle = action.clip(-1, 1).tolist()
        self.car.drive(steering, throttle)
        self._steps += 1
        self._steering_changes += abs(steering - self._steering)
        self._steering = steering
        before = self.place
        self.state = self.car.measure()
        self.place = self.track.locate(self.state.position)
        is_on_road = max(abs(before.across), abs(self.place.across)) <= HALF_WIDTH
        advance = math.remainder(self.place.along - before.along, LENGTH) * is_on_road
        self._distance += advance
        self._laps = max(self._laps, int(self._distance // LENGTH))
        crashed = abs(self.place.across) > self.config.max_cross_track_error
        terms = {
            "reward_progress": advance / MAX_ADVANCE,
            "reward_crash": self.failure_reward() if crashed else 0.0,
        }
        return self._observe(), sum(terms.values()), crashed, False, terms | self._info()

    def failure_reward(self) -> float:
        """Return the reward for leaving the road, or for a takeover in teleoperation, at the current speed."""
        return CRASH_REWARD + (CRASH_REWARD_AT_TOP_SPEED - CRASH_REWARD) * self.state.speed / TOP_SPEED

    def close(self) -> None:
        self.car.bullet.close()
        super().close()

    def _observe(self) -> np.ndarray:
        position, heading, _ = self.state
        image = self._camera.render(self._scenery, position + CAMERA_AHEAD * heading, heading)
        self._observation = np.asarray(image.point(self._light()) if self.config.level else image)
        self._update_window()
        return self._observation.copy()

    def _draw(self) -> np.ndarray:
        return self._chase.show(self._scenery, self.car, self.state, self._light(), self._observation)

    def _light(self) -> list[int]:
        """Return the lookup table for `Image.point` that applies the light to red, green and blue."""
        swing = 1 + self.config.level * SWING * math.sin(3 * math.tau * self.place.along / LENGTH)
        return np.outer(swing * self._tint, np.arange(256)).clip(0, 255).astype(int).ravel().tolist()

    def _info(self) -> Info:
        return {
            "cross_track_error": self.place.across,
            "speed": self.state.speed,
            "distance": self._distance,
            "laps": self._laps,
            "is_success": self._laps > 0,
            "steering_change": self._steering_changes / max(self._steps, 1),
        }

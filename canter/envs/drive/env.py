"""The task: lap the track without leaving the road, from the front camera alone."""

import cmath
import math
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
import pydantic
from pydantic import Field, FiniteFloat

from canter.common.errors import CanterError
from canter.envs.arguments import checked_arguments
from canter.envs.display import Screen
from canter.envs.drive.car import CONTROL_PERIOD, TOP_SPEED, Car
from canter.envs.drive.chase import ChaseView
from canter.envs.drive.lens import Lens
from canter.envs.drive.scenery import scenery_of
from canter.envs.drive.track import HALF_WIDTH, LENGTH, draw_track, fixed_track

WIDTH, HEIGHT = 160, 120
CAMERA_AHEAD = 0.3
START_ACROSS, START_ANGLE = 0.4, 0.15  # at most, either way
CRASH_REWARD, CRASH_REWARD_AT_TOP_SPEED = -10.0, -20.0
LONGEST_STEP = TOP_SPEED * CONTROL_PERIOD
# Of the light on level 1: an episode's brightness and tint, and how far the brightness swings along the lap.
BRIGHTNESS, TINT, SWING = (0.6, 1.15), 0.1, 0.2


class Task(pydantic.BaseModel, frozen=True):
    """The env's arguments, apart from `render_mode`."""

    level: Literal[0, 1] = 0
    random_track: bool = False
    max_cross_track_error: Annotated[FiniteFloat, Field(gt=START_ACROSS)] = HALF_WIDTH


class DriveEnv(gym.Env[np.ndarray, np.ndarray]):
    """docs/driving.md describes every argument."""

    metadata: dict[str, Any] = {  # noqa: RUF012 (Gymnasium's own convention)
        "render_modes": ["human", "rgb_array"],
        "render_fps": round(1 / CONTROL_PERIOD),
        "episode_metrics": ["laps", "steering_change"],
    }

    def __init__(self, render_mode: Literal["human", "rgb_array"] | None = None, **arguments: Any) -> None:
        self.task = checked_arguments("DriveBullet-v0", Task, render_mode, arguments)
        self.render_mode = render_mode
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = gym.spaces.Box(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
        self._screen = Screen("DriveBullet-v0", self.metadata["render_fps"]) if render_mode == "human" else None
        self._camera, self._chase = Lens((WIDTH, HEIGHT), focal_length=70, horizon=24, height=1.1), ChaseView()
        self.car = Car()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        rng, level = self.np_random, self.task.level
        self.track = draw_track(rng, level) if self.task.random_track else fixed_track(level)
        self._scenery = scenery_of(self.track, has_shade=level == 1)
        self._tint = rng.uniform(*BRIGHTNESS) * rng.uniform(1 - TINT, 1 + TINT, 3) if level else np.ones(3)
        position, direction = self.track.pose_at(rng.uniform(0, LENGTH), rng.uniform(-START_ACROSS, START_ACROSS))
        self.car.reset(position, direction * cmath.rect(1, rng.uniform(-START_ANGLE, START_ANGLE)))
        self.state = self.car.measure()
        self.place = self.track.locate(self.state.position)
        self._distance = self._steering = self._steering_changes = 0.0
        self._steps = self._laps = 0
        return self._observe(), self._info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action, np.float64)
        if action.shape != (2,) or not np.isfinite(action).all():
            raise CanterError(f"DriveBullet-v0 takes an action of 2 finite numbers, not {action}.")
        steering, throttle = action.clip(-1, 1).tolist()
        self.car.drive(steering, throttle)
        self._steps += 1
        self._steering, self._steering_changes = steering, self._steering_changes + abs(steering - self._steering)
        before, self.state = self.place, self.car.measure()
        self.place = self.track.locate(self.state.position)
        is_on_road = max(abs(before.across), abs(self.place.across)) <= HALF_WIDTH
        advance = math.remainder(self.place.along - before.along, LENGTH) * is_on_road
        self._distance += advance
        self._laps = max(self._laps, int(self._distance // LENGTH))
        crashed = abs(self.place.across) > self.task.max_cross_track_error
        terms = {"reward_progress": advance / LONGEST_STEP, "reward_crash": self.failure_reward() if crashed else 0.0}
        return self._observe(), sum(terms.values()), crashed, False, terms | self._info()

    def failure_reward(self) -> float:
        """For leaving the road, or for being taken over, at the present speed."""
        return CRASH_REWARD + (CRASH_REWARD_AT_TOP_SPEED - CRASH_REWARD) * self.state.speed / TOP_SPEED

    def render(self) -> Any:
        return self._show() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self.car.bullet.close()
        if self._screen:
            self._screen.close()

    def _observe(self) -> np.ndarray:
        position, heading, _ = self.state
        image = self._camera.look(self._scenery, position + CAMERA_AHEAD * heading, heading)
        self._seen = np.asarray(image.point(self._light()) if self.task.level else image)
        if self._screen:
            self._screen.show(self._show())
        return self._seen.copy()

    def _show(self) -> np.ndarray:
        return self._chase.show(self._scenery, self.car, self.state, self._light(), self._seen)

    def _light(self) -> list[int]:
        """What each value of red, green and blue becomes."""
        swing = 1 + self.task.level * SWING * math.sin(3 * math.tau * self.place.along / LENGTH)
        return np.outer(swing * self._tint, np.arange(256)).clip(0, 255).astype(int).ravel().tolist()

    def _info(self) -> dict[str, Any]:
        return {
            "cross_track_error": self.place.across,
            "speed": self.state.speed,
            "distance": self._distance,
            "laps": self._laps,
            "is_success": self._laps > 0,
            "steering_change": self._steering_changes / max(self._steps, 1),
        }

"""SensorTasking-v0: choose which object to measure, until every position is known well enough."""

import math
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
import pydantic
from pydantic import Field, FiniteFloat

from canter.common.errors import CanterError
from canter.envs.base import ImageRenderingEnv, Info, RenderMode, env_metadata, parse_arguments
from canter.envs.sensor.filters import INITIAL_SIGMAS, Filters
from canter.envs.sensor.orbits import GEOSYNCHRONOUS, propagate, sample_orbits
from canter.envs.sensor.site import MEASUREMENT_NOISE, Site
from canter.envs.sensor.sky import draw_sky

# Errors of position, in km.
KNOWN_WITHIN, LOST_BEYOND = 30.0, 5000.0
TRINARY_LIMITS = (10.0, 10_000.0)
SHAPING = 1 / 480
LOW_ORBIT_SPEED = 8.0


class Config(pydantic.BaseModel, frozen=True):
    rso_count: Annotated[int, Field(ge=2, le=1000)] = 10
    reward: Literal["jones", "shaped", "trinary"] = "jones"
    observation: Literal["state", "aer"] = "state"
    obs_limit: Annotated[FiniteFloat, Field(ge=-90, lt=90)] = -90.0
    time_step: Annotated[FiniteFloat, Field(gt=0, le=600)] = 20.0


def greedy(observation: object, env: gym.Env[Any, Any]) -> int:
    """Choose the object whose position is least certain."""
    return int(env.get_wrapper_attr("filters").position_variances.argmax())


def visible_greedy(observation: object, env: gym.Env[Any, Any]) -> int:
    """Choose the least certain of the objects above `obs_limit`."""
    return int((env.get_wrapper_attr("filters").position_variances * env.get_wrapper_attr("action_masks")()).argmax())


class SensorTaskingEnv(ImageRenderingEnv[np.ndarray, np.int64]):
    """One ground sensor tracks orbiting objects. The action is an object's index. See docs/sensor-tasking.md.

    :param render_mode: `rgb_array`, which needs no display, or `human` for a window in real time.
    :param rso_count: The number of resident space objects.
    :param reward: `jones` pays 1 on success. `shaped` also pays for choosing the least certain object. `trinary` pays
        at each step for small errors, and never terminates.
    :param observation: `state` has 12 numbers an object: its estimated position and velocity, and their log sigmas.
        `aer` has 4: azimuth, elevation, range, and the log sigma of the position.
    :param obs_limit: The lowest elevation at which an object can be measured, in degrees.
    :param time_step: The length of a step, in seconds.
    """

    metadata = env_metadata(4, episode_metrics=["steps"])
    policies = {"greedy": greedy, "visible_greedy": visible_greedy}  # noqa: RUF012

    def __init__(self, render_mode: RenderMode = None, **arguments: Any) -> None:
        self.config = config = parse_arguments("SensorTasking-v0", Config, render_mode, arguments)
        super().__init__("SensorTasking-v0", render_mode)
        self._chosen: int | None = None
        self.action_space = gym.spaces.Discrete(config.rso_count)
        width = 12 if config.observation == "state" else 4
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width * config.rso_count,), np.float32)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self.truth = sample_orbits(self.np_random, self.config.rso_count)
        self.filters = Filters(self.np_random.normal(self.truth, INITIAL_SIGMAS), self.config.time_step)
        self._steps = 0
        self._return = 0.0
        self._chosen = None
        self._advance()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        """Measure the object before time advances, so that the latest action mask holds for the measurement."""
        count = self.config.rso_count
        if np.size(action) != 1 or (chosen := np.asarray(action).item()) not in range(count):
            raise CanterError(f"SensorTasking-v0 takes an object's number, 0 to {count - 1}, not {action}.")
        self._chosen = chosen = int(chosen)
        was_least_certain = chosen == self.filters.position_variances.argmax()
        # Sampled even for a hidden object, so that under one seed every policy meets the same noise.
        measurement = self.np_random.normal(self._measurements[chosen], MEASUREMENT_NOISE)
        if self._is_visible[chosen]:
            self.filters.update(chosen, measurement, self._site)
        errors = self._errors()
        self._steps += 1
        self._advance()
        largest = float(errors.max())
        is_known = largest < KNOWN_WITHIN
        terminated = self.config.reward != "trinary" and (is_known or largest > LOST_BEYOND)
        reward = self._reward(errors, bool(was_least_certain), terminated, is_known)
        self._return += reward
        info = {"is_success": is_known, "steps": self._steps, "largest_error": largest}
        return self._observe(), reward, terminated, False, info

    def action_masks(self) -> np.ndarray:
        """Allow the objects above `obs_limit`, or all of them if none is."""
        return np.asarray(self._is_visible | ~self._is_visible.any())

    def _advance(self) -> None:
        self.truth = propagate(self.truth, self.config.time_step)
        self.filters.predict()
        self._site = Site((self._steps + 1) * self.config.time_step)
        self._measurements = self._site.measure(self.truth[:, :3])
        self._is_visible = self._measurements[:, 1] >= math.radians(self.config.obs_limit)

    def _errors(self) -> np.ndarray:
        return np.asarray(np.linalg.norm((self.filters.means - self.truth)[:, :3], axis=1))

    def _reward(self, errors: np.ndarray, was_least_certain: bool, terminated: bool, is_known: bool) -> float:
        if self.config.reward == "trinary":
            return float(np.mean([errors < limit for limit in TRINARY_LIMITS]))
        if terminated or self.config.reward == "jones":
            return 1 - self._return if is_known else 0.0
        return SHAPING if was_least_certain else -SHAPING

    def _observe(self) -> np.ndarray:
        self._update_window()
        filters, site = self.filters, self._site
        if self.config.observation == "state":
            position, velocity = site.local(filters.means[:, :3]), filters.means[:, 3:] @ site.axes.T
            uncertainty = np.log10(filters.variances / INITIAL_SIGMAS**2) / 2
            columns = [position / GEOSYNCHRONOUS, velocity / LOW_ORBIT_SPEED, uncertainty]
        else:
            uncertainty = np.log10(filters.position_variances / (3 * INITIAL_SIGMAS[0] ** 2)) / 2
            estimates = site.measure(filters.means[:, :3])
            columns = [estimates / (math.pi, math.pi / 2, GEOSYNCHRONOUS), uncertainty[:, None]]
        return np.concatenate(columns, axis=1, dtype=np.float32).ravel()

    def _draw(self) -> np.ndarray:
        sigmas = np.sqrt(self.filters.position_variances)
        limit = self.config.obs_limit
        return draw_sky(self._measurements, sigmas, self._errors(), KNOWN_WITHIN, limit, self._chosen, self._steps)

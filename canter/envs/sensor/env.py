"""The task: choose which object to measure, until every position is known well enough."""

import math
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
import pydantic
from pydantic import Field, FiniteFloat

from canter.common.errors import CanterError
from canter.envs.arguments import checked_arguments
from canter.envs.display import Screen
from canter.envs.sensor.filters import FIRST_SIGMAS, Filters
from canter.envs.sensor.orbits import GEOSYNCHRONOUS, draw_orbits, propagate
from canter.envs.sensor.site import SIGHTING_NOISE, Site
from canter.envs.sensor.sky import draw_sky

# Errors of position, in km.
KNOWN, LOST = 30.0, 5000.0
TRINARY_LIMITS = (10.0, 10_000.0)
SHAPING = 1 / 480
LOW_ORBIT_SPEED = 8.0


class Task(pydantic.BaseModel, frozen=True):
    """The env's arguments, apart from `render_mode`."""

    rso_count: Annotated[int, Field(ge=2, le=1000)] = 10
    reward: Literal["jones", "shaped", "trinary"] = "jones"
    observation: Literal["state", "aer"] = "state"
    obs_limit: Annotated[FiniteFloat, Field(ge=-90, lt=90)] = -90.0
    time_step: Annotated[FiniteFloat, Field(gt=0, le=600)] = 20.0


def greedy(observation: Any, env: gym.Env[Any, Any]) -> int:
    """The object whose position is least certain."""
    return int(env.get_wrapper_attr("filters").position_variances.argmax())


def visible_greedy(observation: Any, env: gym.Env[Any, Any]) -> int:
    return int((env.get_wrapper_attr("filters").position_variances * env.get_wrapper_attr("action_masks")()).argmax())


class SensorTaskingEnv(gym.Env[np.ndarray, np.int64]):
    """docs/sensor-tasking.md describes every argument."""

    metadata: dict[str, Any] = {  # noqa: RUF012 (Gymnasium's own convention)
        "render_modes": ["human", "rgb_array"],
        "render_fps": 4,
        "episode_metrics": ["steps"],
    }
    policies = {"greedy": greedy, "visible_greedy": visible_greedy}  # noqa: RUF012

    def __init__(self, render_mode: Literal["human", "rgb_array"] | None = None, **arguments: Any) -> None:
        self.task = task = checked_arguments("SensorTasking-v0", Task, render_mode, arguments)
        self.render_mode = render_mode
        self._chosen: int | None = None
        self.action_space = gym.spaces.Discrete(task.rso_count)
        width = 12 if task.observation == "state" else 4
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width * task.rso_count,), np.float32)
        self._screen = Screen("SensorTasking-v0", self.metadata["render_fps"]) if render_mode == "human" else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.truth = draw_orbits(self.np_random, self.task.rso_count)
        self.filters = Filters(self.np_random.normal(self.truth, FIRST_SIGMAS), self.task.time_step)
        self._steps, self._paid, self._chosen = 0, 0.0, None
        self._let_time_pass()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """The measurement is taken at the moment that was observed, so a mask holds for it."""
        if np.size(action) != 1 or (chosen := np.asarray(action).item()) not in range(self.task.rso_count):
            raise CanterError(
                f"SensorTasking-v0 takes an object's number, 0 to {self.task.rso_count - 1}, not {action}."
            )
        self._chosen = chosen = int(chosen)
        was_least_certain = chosen == self.filters.position_variances.argmax()
        # Drawn either way, so that under one seed every policy meets the same noise.
        sighting = self.np_random.normal(self._sightings[chosen], SIGHTING_NOISE)
        if self._is_visible[chosen]:
            self.filters.update(chosen, sighting, self._site)
        errors = self._errors()
        self._steps += 1
        self._let_time_pass()
        largest = float(errors.max())
        is_known = largest < KNOWN
        terminated = self.task.reward != "trinary" and (is_known or largest > LOST)
        reward = self._reward(errors, bool(was_least_certain), terminated, is_known)
        self._paid += reward
        info = {"is_success": is_known, "steps": self._steps, "largest_error": largest}
        return self._observe(), reward, terminated, False, info

    def action_masks(self) -> np.ndarray:
        """The objects above `obs_limit`. With none there, every choice wastes the step alike, and all are allowed."""
        return np.asarray(self._is_visible | ~self._is_visible.any())

    def render(self) -> Any:
        return self._draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._screen:
            self._screen.close()

    def _let_time_pass(self) -> None:
        self.truth = propagate(self.truth, self.task.time_step)
        self.filters.predict()
        self._site = Site((self._steps + 1) * self.task.time_step)
        self._sightings = self._site.sight(self.truth[:, :3])
        self._is_visible = self._sightings[:, 1] >= math.radians(self.task.obs_limit)

    def _errors(self) -> np.ndarray:
        return np.asarray(np.linalg.norm((self.filters.means - self.truth)[:, :3], axis=1))

    def _reward(self, errors: np.ndarray, was_least_certain: bool, terminated: bool, is_known: bool) -> float:
        if self.task.reward == "trinary":
            return float(np.mean([errors < limit for limit in TRINARY_LIMITS]))
        if terminated or self.task.reward == "jones":
            return 1 - self._paid if is_known else 0.0
        return SHAPING if was_least_certain else -SHAPING

    def _observe(self) -> np.ndarray:
        if self._screen:
            self._screen.show(self._draw())
        filters, site = self.filters, self._site
        if self.task.observation == "state":
            position, velocity = site.local(filters.means[:, :3]), filters.means[:, 3:] @ site.axes.T
            doubt = np.log10(filters.variances / FIRST_SIGMAS**2) / 2
            columns = [position / GEOSYNCHRONOUS, velocity / LOW_ORBIT_SPEED, doubt]
        else:
            doubt = np.log10(filters.position_variances / (3 * FIRST_SIGMAS[0] ** 2)) / 2
            columns = [site.sight(filters.means[:, :3]) / (math.pi, math.pi / 2, GEOSYNCHRONOUS), doubt[:, None]]
        return np.concatenate(columns, axis=1, dtype=np.float32).ravel()

    def _draw(self) -> np.ndarray:
        sigmas, errors = np.sqrt(self.filters.position_variances), self._errors()
        return draw_sky(self._sightings, sigmas, errors, KNOWN, self.task.obs_limit, self._chosen, self._steps)

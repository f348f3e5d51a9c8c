"""AidaBullet-v0: walk from waypoint to waypoint without falling."""

import math
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import pydantic
from pydantic import Field, FiniteFloat, PositiveInt

from canter.common.errors import CanterError
from canter.envs.aida import rewards
from canter.envs.aida.model import STANCE_HEIGHT
from canter.envs.aida.robot import REACH, STANCE, Robot
from canter.envs.aida.route import Route, sample_waypoints
from canter.envs.aida.views import AidaCamera, AidaWindow
from canter.envs.base import Info, RenderMode, env_metadata, parse_arguments
from canter.envs.legged.rewards import has_fallen
from canter.envs.legged.state import CONTROL_PERIOD, MOTORS, PerMotor
from canter.envs.legged.terrain import TERRAINS, Area

OBSERVATION_SIZE = 43
OBSERVATION_LIMIT = 10.0
FALLEN_BELOW_HEIGHT = 0.3
START_ANGLE_SPREAD = 0.03
SECONDS_BETWEEN_PUSHES = 3.0
MAX_OBSERVED_DISTANCE = 3.0
INFO_KEYS = {term: f"reward_{term}" for term in rewards.WEIGHTS}
OTHER_LEG = (1, 0, 3, 2)
OTHER_JOINT = tuple(3 * leg + joint for leg in OTHER_LEG for joint in range(3))
# Left and right change places, and the reference trot is half a period further. docs/aida.md lists the entries.
MIRROR = {
    "observation_order": (*range(15), *np.add(OTHER_JOINT, 15), *np.add(OTHER_JOINT, 27), *np.add(OTHER_LEG, 39)),
    "observation_signs": tuple(-1 if index in (1, 3, 4, 7, 10, 12, 14) else 1 for index in range(OBSERVATION_SIZE)),
    "action_order": OTHER_JOINT,
}

NonNegative = Annotated[FiniteFloat, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Config(pydantic.BaseModel, frozen=True):
    commands: Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(min_length=1)] | None = None
    area: Area = "flat"
    on_rack: bool = False
    action_repeat: PositiveInt = 1
    motor_kp: Annotated[float, Field(gt=0, le=1)] = 0.15
    motor_kd: Annotated[float, Field(gt=0, le=1)] = 1.0
    observation_noise_stdev: NonNegative = 0.0
    push_speed: NonNegative = 0.0
    mass_range: Fraction = 0.0
    friction_range: Fraction = 0.0


_WEIGHT_FIELDS: dict[str, Any] = {f"{term}_weight": (FiniteFloat, weight) for term, weight in rewards.WEIGHTS.items()}
ConfigWithWeights = pydantic.create_model("ConfigWithWeights", __base__=Config, **_WEIGHT_FIELDS)


class AidaEnv(gym.Env[np.ndarray, np.ndarray]):
    """A quadruped with 12 motors that follows waypoints. docs/aida.md describes its spaces and reward terms.

    :param render_mode: `rgb_array`, which needs no display, or `human` for a window in real time.
    :param commands: The waypoints, as [x, y] in metres, followed in a loop. By default each episode has a random route.
    :param area: The terrain: `flat`, `step` (a 6 cm kerb) or `uneven` (bumps of up to 5 cm).
    :param on_rack: Fix the trunk 1 m above the ground.
    :param action_repeat: The number of 0.02 s control periods that each action lasts.
    :param motor_kp: The position gain of PyBullet's motors.
    :param motor_kd: The velocity gain of PyBullet's motors.
    :param observation_noise_stdev: The standard deviation of Gaussian noise on the observation.
    :param push_speed: The speed, in m/s, of pushes from random directions, which come every 3 s on average.
    :param mass_range: Each episode scales the masses by up to this fraction either way.
    :param friction_range: Each episode scales the feet's friction by up to this fraction either way.
    :param <term>_weight: The weight of a reward term, such as `speed_weight`. `rewards.WEIGHTS` has the defaults.
    """

    metadata = env_metadata(round(1 / CONTROL_PERIOD), episode_metrics=["waypoints_reached"])

    def __init__(self, render_mode: RenderMode = None, **arguments: Any) -> None:
        self.config: Config = parse_arguments("AidaBullet-v0", ConfigWithWeights, render_mode, arguments)
        self._weights = {term: getattr(self.config, f"{term}_weight") for term in rewards.WEIGHTS}
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": self.metadata["render_fps"] / self.config.action_repeat}
        self.action_space = gym.spaces.Box(-1, 1, (MOTORS,), np.float32)
        self.observation_space = gym.spaces.Box(-OBSERVATION_LIMIT, OBSERVATION_LIMIT, (OBSERVATION_SIZE,), np.float32)
        if type(self) is AidaEnv:  # a subclass may have another task
            self.mirror = MIRROR
        terrain = TERRAINS[self.config.area]()
        self._view = {"human": AidaWindow, "rgb_array": AidaCamera}[render_mode](terrain) if render_mode else None
        self.robot = Robot(terrain, self.config.on_rack, self.config.motor_kp, self.config.motor_kd)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        if seed is not None:
            self.robot.rebuild_world()
        # Separate streams, so that turning on noise or pushes leaves a seed's routes as they were.
        rng, self._noise_rng, self._push_rng = map(np.random.default_rng, self.np_random.integers(2**63, size=3))
        self.robot.reset(
            angles=(STANCE + rng.uniform(-START_ANGLE_SPREAD, START_ANGLE_SPREAD, MOTORS)).tolist(),
            mass_scales=1 + self.config.mass_range * rng.uniform(-1, 1),
            friction=1 + self.config.friction_range * rng.uniform(-1, 1),
        )
        self.route = Route(self.config.commands or sample_waypoints(rng))
        self._seconds = 0.0
        self._last_action: PerMotor = [0.0] * MOTORS
        self.state = self.robot.measure()
        if self.render_mode == "human":
            self.render()
        return self._observe(), {"waypoints_reached": 0}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Info]:
        action = np.asarray(action, np.float64)
        if action.shape != (MOTORS,) or not math.isfinite(sum(numbers := action.tolist())):
            raise CanterError(f"AidaBullet-v0 takes an action of {MOTORS} finite numbers, not {action}.")
        clipped = [each if -1 <= each <= 1 else math.copysign(1, each) for each in numbers]
        weighted = dict.fromkeys(INFO_KEYS.values(), 0.0)
        for _ in range(self.config.action_repeat):
            terms, fell = self._advance(clipped)
            for term, value in terms.items():
                weighted[INFO_KEYS[term]] += self._weights[term] * value
            if fell:
                break
        if self.render_mode == "human":
            self.render()
        info = weighted | {"waypoints_reached": self.route.reached}
        return self._observe(), sum(weighted.values()), fell, False, info

    def render(self) -> Any:
        return self._view.show(self.state, self.route.target, self._seconds) if self._view else None

    def close(self) -> None:
        self.robot.close()
        if self._view:
            self._view.close()

    def _advance(self, action: PerMotor) -> tuple[dict[str, float], bool]:
        """Simulate one control period. Returns the reward terms, and whether the robot fell."""
        if self.config.push_speed and self._push_rng.random() < CONTROL_PERIOD / SECONDS_BETWEEN_PUSHES:
            angle = self._push_rng.uniform(-math.pi, math.pi)
            self.robot.push(self.config.push_speed * math.cos(angle), self.config.push_speed * math.sin(angle))
        self.robot.drive(action)
        self._seconds += CONTROL_PERIOD
        self.state = state = self.robot.measure()
        fell = has_fallen(state, FALLEN_BELOW_HEIGHT)
        terms = rewards.reward_terms(state, self._goal(), math.dist(action, self._last_action), fell)
        self._last_action = action
        self.route.visit(state.position[:2])
        return terms, fell

    def _goal(self) -> rewards.Goal:
        (target_x, target_y), (x, y, _) = self.route.target, self.state.position
        course = math.atan2(target_y - y, target_x - x)
        yaw = math.atan2(self.state.forward[1], self.state.forward[0])
        return rewards.Goal(
            heading=(math.cos(course), math.sin(course)),
            bearing=math.remainder(course - yaw, math.tau),
            distance=math.hypot(target_x - x, target_y - y),
            trot_phase=math.tau * self._seconds / rewards.TROT_PERIOD,
        )

    def _observe(self) -> np.ndarray:
        """Return the observation, which is in the body frame and scaled to about unit size."""
        state, goal = self.state, self._goal()
        numbers = [
            *(math.cos(goal.bearing), math.sin(goal.bearing), min(goal.distance, MAX_OBSERVED_DISTANCE) - 1),
            *(math.cos(goal.trot_phase), math.sin(goal.trot_phase)),
            10 * (state.height - STANCE_HEIGHT),
            *(5 * state.forward[2], 5 * state.left[2], 5 * (state.up[2] - 1)),
            *state.in_body_frame(*state.velocity),
            *[rate / 2 for rate in state.in_body_frame(*state.angular_velocity)],
            *[(angle - stance) / reach for angle, stance, reach in zip(state.angles, STANCE, REACH, strict=True)],
            *[speed / 5 for speed in state.joint_speeds],
            *[float(foot.touching) for foot in state.feet],
        ]
        if self.config.observation_noise_stdev:
            numbers = self._noise_rng.normal(numbers, self.config.observation_noise_stdev).tolist()
        observation = np.array(numbers, np.float32)
        is_far_out = math.hypot(*numbers) > OBSERVATION_LIMIT  # faster than clipping every observation
        return observation.clip(-OBSERVATION_LIMIT, OBSERVATION_LIMIT) if is_far_out else observation

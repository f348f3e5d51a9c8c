"""The task: follow commanded speeds without falling, though the body, the floor and the motors vary."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from canter.common.errors import CanterError
from canter.envs.base import Info, RenderMode, env_metadata, parse_arguments
from canter.envs.legged.rewards import has_fallen
from canter.envs.legged.state import CONTROL_PERIOD, MOTORS
from canter.envs.legged.terrain import TERRAINS, Flat
from canter.envs.quadruped import commands, model, observation, rewards
from canter.envs.quadruped.arguments import WEIGHTS, Arguments, ArgumentsWithWeights
from canter.envs.quadruped.bullet_robot import BulletQuadruped
from canter.envs.quadruped.commands import Command
from canter.envs.quadruped.motors import Motors, Simulator
from canter.envs.quadruped.setup import setup_of
from canter.envs.quadruped.trot import Trot
from canter.envs.quadruped.views import open_view

FALLEN_BELOW = 0.5  # of the stance's height
START_ANGLE_SPREAD = 0.03
SECONDS_BETWEEN_PUSHES = 5.0
STEPS_TO_STOP = round(observation.SECONDS_TO_STOP / CONTROL_PERIOD)
NOMINAL = dict.fromkeys(
    ("mass_range", "friction_range", "strength_range", "max_delay", "sensor_noise", "push_speed"), 0
)
INFO_KEYS = {term: f"reward_{term}" for term in WEIGHTS}


class Quadruped(gym.Env[np.ndarray, np.ndarray], ABC):
    """docs/own-robot.md describes the arguments, the spaces and the reward terms."""

    metadata = env_metadata(round(1 / CONTROL_PERIOD), episode_metrics=["speed_error", "turn_error", "fell"])

    def __init__(self, render_mode: RenderMode = None, **arguments: Any) -> None:
        self._id = f"{type(self).__name__}-v0"
        given: Arguments = parse_arguments(self._id, ArgumentsWithWeights, render_mode, arguments)
        self.config = given if given.randomize else given.model_copy(update=NOMINAL)
        self.setup, terrain = setup_of(given), TERRAINS[given.area]()
        self.sensors, self._trot = observation.Sensors(self.setup, self.config.sensor_noise), Trot(self.setup)
        self._weights = {term: getattr(given, f"{term}_weight") for term in WEIGHTS}
        self.render_mode = render_mode
        self.action_space = gym.spaces.Box(-1, 1, (MOTORS,), np.float32)
        self.observation_space = gym.spaces.Box(-observation.LIMIT, observation.LIMIT, (observation.SIZE,), np.float32)
        self.privileged_space = gym.spaces.Box(-np.inf, np.inf, (observation.PRIVILEGED_SIZE,), np.float32)
        if type(self).__module__ == __name__ and (mirror := observation.mirror_of(self.setup)):
            self.mirror = mirror  # a subclass may have another task
        top_speeds = np.array([given.max_speed, given.max_speed, given.max_turn_rate], np.float32)
        self.command_space = gym.spaces.Box(-top_speeds, top_speeds)
        self._held_command = Command(*given.command) if given.command else None
        self.robot = self._make_robot(terrain)
        self._view = open_view(render_mode, self.setup, given, terrain) if render_mode else None

    @abstractmethod
    def _make_robot(self, terrain: Flat) -> Simulator: ...

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        if seed is not None:
            self.robot.rebuild_world()
        # Separate streams, so that a seed has the same commands with any randomisation, and in either simulator.
        streams = map(np.random.default_rng, self.np_random.integers(2**63, size=4))
        rng, self._command_rng, self._noise_rng, self._push_rng = streams
        config, setup = self.config, self.setup
        self.robot.reset(
            (setup.stance + rng.uniform(-START_ANGLE_SPREAD, START_ANGLE_SPREAD, MOTORS)).tolist(),
            1 + config.mass_range * rng.uniform(-1, 1, len(model.LINKS)),
            1 + config.friction_range * rng.uniform(-1, 1),
        )
        strength = 1 + config.strength_range * rng.uniform(-1, 1, MOTORS)
        self._motors = Motors(setup, strength, int(rng.integers(round(config.max_delay * setup.substeps) + 1)))
        self._steps, self._speed_errors, self._turn_errors, self._next_command_at = 0, 0.0, 0.0, 0.0
        self._steps_until_standing = 0
        self._actions = [0.0] * MOTORS * observation.REMEMBERED_ACTIONS
        self.state = self.robot.measure()
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Info]:
        action = np.asarray(action, np.float64)
        if action.shape != (MOTORS,) or not math.isfinite(sum(action.tolist())):
            raise CanterError(f"{self._id} takes an action of {MOTORS} finite numbers, not {action}.")
        action = np.minimum(np.maximum(action, -1), 1)
        if self.config.push_speed and self._push_rng.random() < CONTROL_PERIOD / SECONDS_BETWEEN_PUSHES:
            angle = self._push_rng.uniform(-math.pi, math.pi)
            self.robot.push(self.config.push_speed * math.cos(angle), self.config.push_speed * math.sin(angle))
        self._motors.aim(action)
        self.robot.drive(self._motors)
        self._steps += 1
        state, motors = self.robot.measure(), self._motors
        self.state = state = state._replace(torques=motors.torques(motors.targets, state.angles, state.joint_speeds))
        fell = state.body_touches_ground or has_fallen(state, FALLEN_BELOW * self.setup.height)
        self._actions = action.tolist() + self._actions[:-MOTORS]
        terms = rewards.terms(self.setup, state, self.command, self._phase(), self._actions, self.reference, fell)
        weighted = {INFO_KEYS[term]: self._weights[term] * value for term, value in terms.items()}
        info = weighted | self._score(fell)
        return self._observe(), sum(weighted.values()), fell, False, info

    def privileged_observation(self) -> list[float]:
        """What a critic may see beside the latest observation."""
        return self.state.in_body_frame(*self.state.velocity) + self.reference

    def hold_command(self, command: Sequence[float]) -> None:
        """Replace the random commands, from the next observation on. A diagonal one is cut to `max_speed`."""
        forward, left, turn = map(float, command)
        share = min(self.config.max_speed / (math.hypot(forward, left) or 1), 1)
        self._held_command = Command(share * forward, share * left, turn)

    def render(self) -> Any:
        return self._view.show(self.state, self.command, self._steps * CONTROL_PERIOD) if self._view else None

    def close(self) -> None:
        self.robot.close()
        if self._view:
            self._view.close()

    def _phase(self) -> float | None:
        """The gait's clock, or None while the robot should stand."""
        if not self._steps_until_standing:
            return None
        return math.tau * self._steps * CONTROL_PERIOD / self.setup.gait_period

    def _score(self, fell: bool) -> Info:
        """The episode so far."""
        speed_error, turn_error = self.command.errors(self.state)
        self._speed_errors, self._turn_errors = self._speed_errors + speed_error, self._turn_errors + turn_error
        speed_error, turn_error = self._speed_errors / self._steps, self._turn_errors / self._steps
        is_success = not fell and speed_error < commands.SPEED_TOLERANCE and turn_error < commands.TURN_TOLERANCE
        return {"speed_error": speed_error, "turn_error": turn_error, "fell": fell, "is_success": is_success}

    def _observe(self) -> np.ndarray:
        """Choose the next step's command, and show it with the sensors' readings."""
        if self._steps * CONTROL_PERIOD >= self._next_command_at:
            self._sampled = commands.sample_command(self._command_rng, self.config.max_speed, self.config.max_turn_rate)
            self._next_command_at += self._command_rng.uniform(*commands.SECONDS_OF_A_COMMAND)
        self.command = self._held_command or self._sampled
        self._steps_until_standing = STEPS_TO_STOP + 1 if any(self.command) else max(self._steps_until_standing - 1, 0)
        phase = self._phase()
        self.reference = self._trot.action(self.state, self.command, phase)
        if self.render_mode == "human":
            self.render()
        return self.sensors.observe(self.state, self.command, phase, self._actions, self._noise_rng)


class QuadrupedBullet(Quadruped):
    def _make_robot(self, terrain: Flat) -> Simulator:
        return BulletQuadruped(self.setup, terrain)


class QuadrupedMujoco(Quadruped):
    def _make_robot(self, terrain: Flat) -> Simulator:
        from canter.envs.quadruped.mujoco_robot import MujocoQuadruped

        if self.config.area != "flat":
            raise CanterError(f"{self._id} has only the area 'flat'.")
        return MujocoQuadruped(self.setup)

"""The quadruped's reward: named terms, each times its weight, summed. Lengths and powers are scaled to the robot."""

import math

import numpy as np

from canter.envs.legged.rewards import foot_lift, orientation, penalties
from canter.envs.legged.state import MOTORS, RobotState
from canter.envs.quadruped.commands import Command
from canter.envs.quadruped.setup import Setup

# The errors, in m/s, rad/s and an action, at which those terms are 1/e. Were they negative, falling early would pay.
SPEED_ERROR, TURN_ERROR, ACTION_ERROR = 0.4, 0.6, 0.35
POWER_PER_KG = 2.7  # in W, at which the energy term is -1, as for Aida
FIRST_PAIR = np.repeat([1, -1, -1, 1], 3)  # diagonal legs move together


class Reward:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._unit_power = POWER_PER_KG * setup.anatomy.mass
        self._stride = setup.stride_angles * FIRST_PAIR[:, None] * setup.gait_period / 4
        self._swings = FIRST_PAIR > 0, FIRST_PAIR < 0

    def trot(self, command: Command, phase: float) -> np.ndarray:
        """The joints' angles from the stance in a trot. The first pair of feet swings while sin(phase) > 0."""
        sin = math.sin(phase)
        lift = self._setup.lift_angles * self._swings[sin < 0] * abs(sin)
        return np.asarray(self._stride @ command * math.cos(phase) + lift)

    def reference_action(self, command: Command, phase: float) -> np.ndarray:
        """The trot's action. A leg that bears weight must aim further, since its motors give way like springs."""
        setup = self._setup
        if not any(command):
            return np.asarray(setup.sag_angles / 4 / setup.action_range)
        bearing = self._swings[math.sin(phase) >= 0] * setup.sag_angles / 2
        return np.asarray((self.trot(command, phase) + bearing) / setup.action_range)

    def terms(
        self, state: RobotState, command: Command, phase: float, actions: list[float], fell: bool
    ) -> dict[str, float]:
        """Return each term before its weight. `actions` has this step's, and then the one before."""
        setup, (speed_error, turn_error) = self._setup, command.errors(state)
        action, previous = actions[:MOTORS], actions[MOTORS : 2 * MOTORS]
        action_error = math.dist(action, self.reference_action(command, phase).tolist()) / math.sqrt(MOTORS)
        all_down = sum(foot.touching for foot in state.feet) / 2 - 1
        return {
            "speed": math.exp(-speed_error / SPEED_ERROR),
            "turn": math.exp(-turn_error / TURN_ERROR),
            "height": math.exp(-(((state.height / setup.height - 1) / 0.12) ** 2)),
            "orientation": orientation(state),
            "mimic": math.exp(-action_error / ACTION_ERROR),
            "foot_lift": foot_lift(state, phase, 0.7 * setup.step_height) if any(command) else all_down,
            **penalties(state, math.dist(action, previous), fell, self._unit_power),
        }

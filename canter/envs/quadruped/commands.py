"""The speeds that the robot is told to move at, and how well it follows them."""

import math
from typing import NamedTuple

import numpy as np

from canter.envs.legged.state import RobotState

SECONDS_OF_A_COMMAND = (3.0, 6.0)
SHARE_STANDING = 0.05
SHARE_OF_ZEROS = 0.2  # of commands that do not turn, and of those that only turn: keys give those
# The mean errors below which an episode without a fall is a success.
SPEED_TOLERANCE, TURN_TOLERANCE = 0.2, 0.3


class Command(NamedTuple):
    forward: float  # m/s
    left: float
    turn: float  # rad/s, to the left

    def errors(self, state: RobotState) -> tuple[float, float]:
        """Of the trunk's level velocity, and of its rate of turning about the vertical."""
        yaw = math.atan2(state.forward[1], state.forward[0])
        cos, sin, (x, y, _) = math.cos(yaw), math.sin(yaw), state.velocity
        speed_error = math.hypot(cos * x + sin * y - self.forward, cos * y - sin * x - self.left)
        return speed_error, abs(state.angular_velocity[2] - self.turn)


def sample_command(rng: np.random.Generator, max_speed: float, max_turn_rate: float) -> Command:
    """Velocities are uniform over a disc, so every direction is as likely, and as fast."""
    area, direction, turn, kind = rng.random(4).tolist()
    moves, turns = not SHARE_STANDING <= kind < SHARE_OF_ZEROS / 2, kind < 1 - SHARE_OF_ZEROS
    if kind < SHARE_STANDING:
        return Command(0, 0, 0)
    speed = moves * max_speed * math.sqrt(area)
    return Command(
        speed * math.cos(math.tau * direction),
        speed * math.sin(math.tau * direction),
        turns * max_turn_rate * (2 * turn - 1),
    )

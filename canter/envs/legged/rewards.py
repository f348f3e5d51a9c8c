"""The reward terms that any trotting robot has."""

import math
import operator

from canter.envs.legged.state import MOTORS, RobotState

TOLERATED_TILT = 0.15  # rad
FALLEN_BEYOND_TILT = math.radians(45)


def has_fallen(state: RobotState, least_height: float) -> bool:
    return state.height < least_height or state.up[2] < math.cos(FALLEN_BEYOND_TILT)


def orientation(state: RobotState) -> float:
    return 1 - math.acos(min(state.up[2], 1)) / TOLERATED_TILT


def foot_lift(state: RobotState, phase: float, full_clearance: float) -> float:
    """Reward the clearance of the trot's swinging pair of feet, minus that of the standing pair."""
    front_left, front_right, rear_left, rear_right = (min(foot.clearance / full_clearance, 1) for foot in state.feet)
    first, second = (front_left, rear_right), (front_right, rear_left)
    swinging, standing = (first, second) if math.sin(phase) > 0 else (second, first)
    return math.pi / 2 * abs(math.sin(phase)) * (min(swinging) - max(standing))


def penalties(state: RobotState, action_change: float, fell: bool, unit_power: float) -> dict[str, float]:
    """`action_change` is the distance from the previous action, and `unit_power` is in watts."""
    return {
        "action_rate": -(action_change**2) / MOTORS,
        "energy": -sum(map(abs, map(operator.mul, state.torques, state.joint_speeds))) / unit_power,
        "foot_slip": -sum(foot.ground_speed_squared for foot in state.feet if foot.touching),
        "wobble": -(state.angular_velocity[0] ** 2 + state.angular_velocity[1] ** 2 + 4 * state.velocity[2] ** 2),
        "fall": -float(fell),
    }

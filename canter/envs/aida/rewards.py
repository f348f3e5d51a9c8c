"""Aida's reward: named terms, each times its weight, summed."""

import math
from typing import NamedTuple

import numpy as np

from canter.envs.aida.model import STANCE_HEIGHT
from canter.envs.aida.robot import RobotState

WEIGHTS = {
    "speed": 1.0,
    "direction": 0.3,
    "turn": 0.5,
    "height": 0.1,
    "orientation": 0.15,
    "mimic": 0.6,
    "action_rate": 0.3,
    "energy": 0.02,
    "foot_slip": 0.05,
    "wobble": 0.02,
    "collision": 1.0,
    "fall": 20.0,
}

TOP_SPEED = 1.2
TOP_TURN_RATE = 1.5
FULL_TURN_BEYOND = 0.6
TOLERATED_TILT = 0.15
TROT_PERIOD = 0.48
TROT_CLEARANCE = 0.08
TROT_SIGNS = (1, -1, -1, 1)  # diagonal legs move together


class Goal(NamedTuple):
    """What is asked of the robot at this moment."""

    heading: tuple[float, float]  # unit vector to the target, in the world frame
    bearing: float  # of the target from the nose; positive to the left
    distance: float
    trot_phase: float


def trot_error(state: RobotState, phase: float) -> float:
    """Mean distance of the feet from a trot's heights, as a share of the trot's clearance."""
    wave = TROT_CLEARANCE * math.sin(phase)
    misses = (abs(foot.clearance - max(sign * wave, 0)) for foot, sign in zip(state.feet, TROT_SIGNS, strict=True))
    return sum(misses) / len(TROT_SIGNS) / TROT_CLEARANCE


def reward_terms(state: RobotState, goal: Goal, action_change: np.ndarray, fell: bool) -> dict[str, float]:
    """Each term before its weight. Costs are negative."""
    speed = state.velocity[0] * goal.heading[0] + state.velocity[1] * goal.heading[1]
    wanted_turn = max(-1.0, min(goal.bearing / FULL_TURN_BEYOND, 1.0))
    return {
        "speed": min(speed / TOP_SPEED, 1.0),
        "direction": 1 - 2 * abs(goal.bearing) / math.pi,
        "turn": abs(wanted_turn) - abs(wanted_turn - state.spin[2] / TOP_TURN_RATE),
        "height": math.exp(-((state.height - STANCE_HEIGHT) ** 2) / 0.007),
        "orientation": 1 - math.acos(min(state.rotation[2, 2], 1)) / TOLERATED_TILT,
        # Feet that never leave the ground miss by 1 / pi over a cycle, and so earn nothing.
        "mimic": 1 - math.pi * trot_error(state, goal.trot_phase),
        "action_rate": -float(action_change @ action_change) / len(action_change),
        "energy": -float(np.abs(state.torques) @ np.abs(state.joint_speeds)) / 100,
        "foot_slip": -sum(foot.ground_speed_squared for foot in state.feet if foot.touching),
        "wobble": -(state.spin[0] ** 2 + state.spin[1] ** 2 + 4 * state.velocity[2] ** 2),
        "collision": -float(state.body_touches_ground),
        "fall": -float(fell),
    }

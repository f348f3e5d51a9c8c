"""Aida's reward: named terms, each times its weight, summed."""

import math
from typing import NamedTuple

from canter.envs.aida.model import STANCE_HEIGHT
from canter.envs.aida.robot import STANCE
from canter.envs.legged.rewards import foot_lift, orientation, penalties
from canter.envs.legged.state import PerMotor, RobotState

WEIGHTS = {
    "speed": 2.5,
    "direction": 0.3,
    "turn": 0.7,
    "height": 0.1,
    "orientation": 0.25,
    "mimic": 0.6,
    "foot_lift": 0.6,
    "action_rate": 1.0,
    "energy": 0.02,
    "foot_slip": 0.05,
    "wobble": 0.02,
    "collision": 1.0,
    "fall": 50.0,
}

# Units are m, s and rad.
TOP_SPEED = 1.2
TOP_TURN_RATE = 1.8
FULL_TURN_BEYOND = 0.6  # the bearing from which she should turn at the top rate
UNIT_POWER = 100
TROT_PERIOD = 0.4
TROT_SWING = 0.25
TROT_LIFT = 0.18
FULL_CLEARANCE = 0.05


class Goal(NamedTuple):
    """Where the next waypoint lies, and the phase of the reference trot."""

    heading: tuple[float, float]  # unit vector to the target, in the world frame
    bearing: float  # of the target from the nose; positive to the left
    distance: float
    trot_phase: float


def trot_offsets(phase: float) -> PerMotor:
    """Return each joint's angle from the stance in the reference trot. Diagonal legs move together."""

    def leg(phase: float) -> tuple[float, float, float]:
        # Folding the knee twice as far as the hip lifts the foot straight up.
        lift = TROT_LIFT * max(math.sin(phase), 0)
        return 0, TROT_SWING * math.cos(phase) + lift, -2 * lift

    first, second = leg(phase), leg(phase + math.pi)
    return first + second + second + first


def trot_error(angles: PerMotor, phase: float) -> float:
    joints = zip(angles, STANCE, trot_offsets(phase), strict=True)
    return sum([abs(angle - stance - offset) for angle, stance, offset in joints])


STANDING_TROT_ERROR = sum(trot_error(STANCE, math.tau * percent / 100) for percent in range(100)) / 100


def reward_terms(state: RobotState, goal: Goal, action_change: float, fell: bool) -> dict[str, float]:
    """Return each term before its weight. `action_change` is the distance from the previous action."""
    speed = state.velocity[0] * goal.heading[0] + state.velocity[1] * goal.heading[1]
    wanted_turn = max(-1.0, min(goal.bearing / FULL_TURN_BEYOND, 1.0))
    return {
        # Only nose-first progress counts, or she learns to back up to targets that are behind her.
        "speed": min(speed / TOP_SPEED, 1.0) * (max(math.cos(goal.bearing), 0) if speed > 0 else 1),
        "direction": 1 - 2 * abs(goal.bearing) / math.pi,
        "turn": abs(wanted_turn) - abs(wanted_turn - state.angular_velocity[2] / TOP_TURN_RATE),
        "height": math.exp(-((state.height - STANCE_HEIGHT) ** 2) / 0.007),
        "orientation": orientation(state),
        "mimic": 1 - trot_error(state.angles, goal.trot_phase) / STANDING_TROT_ERROR,
        "foot_lift": foot_lift(state, goal.trot_phase, FULL_CLEARANCE),
        "collision": -float(state.body_touches_ground),
        **penalties(state, action_change, fell, UNIT_POWER),
    }

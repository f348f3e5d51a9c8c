"""The reference trot: a simple controller that knows the trunk's true velocity, and that the `mimic` reward follows.

It places the feet as Raibert's robots did (Legged Robots That Balance, 1986). Its gains are scaled to the robot,
and were found with CMA-ES on Aida and five robots of `pybullet_data`.
"""

import math

import numpy as np

from canter.envs.legged.state import RobotState
from canter.envs.quadruped.commands import Command
from canter.envs.quadruped.setup import Setup
from canter.envs.quadruped.stance import GRAVITY

PHASES = 48
LEAD_SECONDS = 0.025  # for the motors' delay
LARGEST_ERROR = 0.3  # in m/s. Reacting to more at once would trip it.
# The shares that it uses of what the kinematics, a swinging leg's inertia, the weight and the trunk's tilt ask for.
STRIDE, SWING_INERTIA, LOAD, LEVELLING = 0.85, 0.3, 1.05, 0.85
# How far the feet move toward an error of speed or of turning, as a share of the stride that it would need.
SWING_SHIFT, STANCE_SHIFT, TURN_SHIFT = 2.0, 3.0, 2.0
BRACING = 0.4  # how far a standing leg stretches if the trunk is too fast toward its side
YIELDING = 0.5  # the share of the trunk's tilt that the standing legs give way to


class Trot:
    """Diagonal legs move together. The front left and rear right feet swing while sin(phase) > 0."""

    def __init__(self, setup: Setup) -> None:
        # At each phase, the action is linear in the inputs that `action` lists.
        legs = np.concatenate([_leg_table(setup, index) for index in range(4)], axis=1)
        self._table = legs / setup.action_range[:, None]
        self._standing = (setup.sag_angles / 4 / setup.action_range).clip(-1, 1).tolist()

    def action(self, state: RobotState, command: Command, phase: float | None) -> list[float]:
        """Without a phase, it stands."""
        if phase is None:
            return list(self._standing)
        forward, left, _ = state.in_body_frame(*state.velocity)
        share = LARGEST_ERROR / max(math.hypot(forward - command.forward, left - command.left), LARGEST_ERROR)
        ahead, aside = share * (forward - command.forward), share * (left - command.left)
        speeds = forward - ahead, left - aside, command.turn
        errors = ahead, aside, state.angular_velocity[2] - command.turn
        inputs = 1, *speeds, *errors, -state.forward[2], -state.left[2]
        action = self._table[int(phase / math.tau * PHASES) % PHASES].dot(inputs)
        return [1.0 if each > 1 else -1.0 if each < -1 else each for each in action.tolist()]


def _leg_table(setup: Setup, index: int) -> np.ndarray:
    """The leg's three target angles, from the stance, for each phase and each input."""
    leg, joints, period = setup.anatomy.legs[index], slice(3 * index, 3 * index + 3), setup.gait_period
    angles, length = setup.stance[joints], setup.anatomy.leg_length
    inverse, (x, y, _) = np.linalg.pinv(leg.jacobian(angles), 0.05), leg.foot_at(angles)
    level, lift_by_side = inverse[:, :2], np.outer(inverse[:, 2], (x, y))
    stride = -setup.stride_angles[joints] * period / 4

    cycle = ((np.arange(PHASES) + 0.5) / PHASES + (index in (1, 2)) / 2 + LEAD_SECONDS / period) % 1
    swings, time = cycle < 0.5, 2 * cycle % 1
    # A standing foot goes back at an even speed. It swings forward along a cubic, which leaves and lands going back.
    place = np.where(swings, -1 - time + 9 * time**2 - 6 * time**3, 1 - 2 * time)
    lift = swings * np.sin(np.pi * time)
    bears = (0.5 - 1.8 * np.sin(math.tau * cycle)).clip(0, 1)[:, None, None]
    path = np.dstack([np.outer(lift, setup.lift_angles[joints]), STRIDE * place[:, None, None] * stride])

    # A motor gives way like a spring, so it aims further by what damping, inertia and weight will take.
    step = 4 * period / PHASES
    speed = (np.roll(path, -2, 0) - np.roll(path, 2, 0)) / step
    acceleration = (np.roll(path, -4, 0) - 2 * path + np.roll(path, 4, 0)) / step**2
    torque = setup.kd[joints, None] * speed + SWING_INERTIA * (1 - bears) * (leg.mass_matrix(angles) @ acceleration)
    path += torque / setup.kp[joints, None]
    path[:, :, :1] += LOAD * bears * setup.sag_angles[joints, None] / 2

    shift = (SWING_SHIFT * (1 - bears) + STANCE_SHIFT * bears) * stride[:, :2]
    by_speed = shift - BRACING * bears * lift_by_side / math.sqrt(GRAVITY * length)
    by_turn = TURN_SHIFT * bears * stride[:, 2:]
    # A swinging foot keeps its path over the ground however the trunk tilts.
    by_tilt = (1 - bears) * (level * setup.height + LEVELLING * lift_by_side) + YIELDING * bears * lift_by_side
    return np.dstack([path, by_speed, by_turn, by_tilt])

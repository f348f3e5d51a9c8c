"""What a simulator measures of a quadruped. Legs are in the order front left, front right, rear left, rear right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from canter.envs.bullet import Vector

CONTROL_PERIOD = 0.02  # seconds
MOTORS = 12

PerMotor = Sequence[float]  # not an array, since NumPy is slower for 12 numbers


class Foot(NamedTuple):
    clearance: float  # of the sole above the ground
    ground_speed_squared: float
    touching: bool


class RobotState(NamedTuple):
    position: Vector
    quaternion: tuple[float, float, float, float]
    height: float  # of the trunk's centre above the ground
    forward: Vector  # the body's axes. They and the velocities are in the world frame.
    left: Vector
    up: Vector
    velocity: Vector
    angular_velocity: Vector
    angles: PerMotor
    joint_speeds: PerMotor
    torques: PerMotor
    feet: list[Foot]
    body_touches_ground: bool  # with anything but a foot

    @property
    def rotation(self) -> np.ndarray:
        """The rotation matrix from the body frame to the world frame."""
        return np.column_stack([self.forward, self.left, self.up])

    def in_body_frame(self, x: float, y: float, z: float) -> list[float]:
        return [a * x + b * y + c * z for a, b, c in (self.forward, self.left, self.up)]

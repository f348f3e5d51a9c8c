"""Aida in the simulator: drives her motors and measures her state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pybullet

from canter.envs.aida import model
from canter.envs.aida.terrain import Flat
from canter.envs.bullet import UPRIGHT, Bullet, Vector

CONTROL_PERIOD = 0.02  # seconds
SUBSTEPS = 3
SOLVER_ITERATIONS = 15
RACK_HEIGHT = 1.0
MOTORS = len(model.LEGS) * len(model.JOINTS)
STANCE = [joint.stance for joint in model.JOINTS.values()] * len(model.LEGS)
REACH = [joint.reach for joint in model.JOINTS.values()] * len(model.LEGS)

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


class Robot:
    def __init__(self, terrain: Flat, on_rack: bool, motor_kp: float, motor_kd: float) -> None:
        self.bullet = Bullet()
        self._terrain = terrain
        self._on_rack = on_rack
        self._start = (0.0, 0.0, RACK_HEIGHT if on_rack else model.STANCE_HEIGHT)
        self._gains = {
            "forces": [model.MAX_TORQUE] * MOTORS,
            "positionGains": [motor_kp] * MOTORS,
            "velocityGains": [motor_kd] * MOTORS,
        }
        self.rebuild_world()

    def rebuild_world(self) -> None:
        """Start from an empty world, since Bullet's contact caches outlive a change of pose."""
        bullet = self.bullet
        bullet.resetSimulation()
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=CONTROL_PERIOD / SUBSTEPS,
            numSolverIterations=SOLVER_ITERATIONS,
            deterministicOverlappingPairs=True,
        )
        for ground in self._terrain.build(bullet):
            # Bullet multiplies the two surfaces' friction, so the feet's value alone counts.
            bullet.changeDynamics(ground, -1, lateralFriction=1.0)
        self.body = model.load(bullet, self._start, fixed=self._on_rack)
        self._motors = model.link_ids(bullet, self.body, *model.JOINTS)
        self._feet = model.link_ids(bullet, self.body, "ankle")
        links = range(-1, bullet.getNumJoints(self.body))
        self._nominal_dynamics = {link: bullet.getDynamicsInfo(self.body, link) for link in links}
        bullet.changeDynamics(self.body, -1, linearDamping=0, angularDamping=0, maxJointVelocity=model.MAX_JOINT_SPEED)

    def reset(self, angles: PerMotor, mass_scale: float, friction: float) -> None:
        bullet = self.bullet
        for link, (mass, _, inertia, *_) in self._nominal_dynamics.items():
            scaled_inertia = [moment * mass_scale for moment in inertia]
            bullet.changeDynamics(self.body, link, mass=mass * mass_scale, localInertiaDiagonal=scaled_inertia)
        for foot in self._feet:
            bullet.changeDynamics(self.body, foot, lateralFriction=friction)
        bullet.resetBasePositionAndOrientation(self.body, self._start, UPRIGHT)
        bullet.resetBaseVelocity(self.body, (0, 0, 0), (0, 0, 0))
        for motor, angle in zip(self._motors, angles, strict=True):
            bullet.resetJointState(self.body, motor, angle, 0)
        bullet.performCollisionDetection()

    def drive(self, action: PerMotor) -> None:
        """Hold the action's joint targets for one control period."""
        targets = [stance + reach * each for stance, reach, each in zip(STANCE, REACH, action, strict=True)]
        self.bullet.setJointMotorControlArray(
            self.body, self._motors, pybullet.POSITION_CONTROL, targets, **self._gains
        )
        for _ in range(SUBSTEPS):
            self.bullet.stepSimulation()

    def push(self, along_x: float, along_y: float) -> None:
        """Add to the trunk's velocity, as a shove would."""
        (x, y, z), angular_velocity = self.bullet.getBaseVelocity(self.body)
        self.bullet.resetBaseVelocity(self.body, (x + along_x, y + along_y, z), angular_velocity)

    def measure(self) -> RobotState:
        bullet, ground_at = self.bullet, self._terrain.height
        position, quaternion = bullet.getBasePositionAndOrientation(self.body)
        velocity, angular_velocity = bullet.getBaseVelocity(self.body)
        angles, joint_speeds, _, torques = zip(*bullet.getJointStates(self.body, self._motors), strict=True)
        # Bullet also lists points that are merely near; only those that bear a force touch.
        touching = {contact[3] for contact in bullet.getContactPoints(self.body) if contact[9] > 0}
        feet = []
        for foot, link in zip(self._feet, bullet.getLinkStates(self.body, self._feet, True), strict=True):
            (x, y, z), (x_speed, y_speed, _) = link[0], link[6]
            feet.append(Foot(z - model.FOOT_RADIUS - ground_at(x, y), x_speed**2 + y_speed**2, foot in touching))
        matrix = pybullet.getMatrixFromQuaternion(quaternion)
        return RobotState(
            position=position,
            quaternion=quaternion,
            height=position[2] - ground_at(position[0], position[1]),
            forward=matrix[0::3],
            left=matrix[1::3],
            up=matrix[2::3],
            velocity=velocity,
            angular_velocity=angular_velocity,
            angles=angles,
            joint_speeds=joint_speeds,
            torques=torques,
            feet=feet,
            body_touches_ground=not touching.issubset(self._feet),
        )

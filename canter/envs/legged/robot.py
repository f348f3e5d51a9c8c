"""A quadruped in its own PyBullet world. A subclass loads the body and drives its motors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pybullet

from canter.envs.bullet import UPRIGHT, Bullet, Vector
from canter.envs.legged.state import CONTROL_PERIOD, Foot, PerMotor, RobotState
from canter.envs.legged.terrain import Flat

SOLVER_ITERATIONS = 15


class Parts(NamedTuple):
    """A body's id, and those of its links. A joint's id is also that of the link that it moves."""

    body: int
    motors: list[int]
    feet: list[int]  # at the feet's centres
    soles: list[int]  # with the feet's collision shapes


class BulletRobot(ABC):
    def __init__(self, terrain: Flat, start: Vector, substeps: int, foot_radii: Sequence[float]) -> None:
        self.bullet = Bullet()
        self._terrain, self._start, self._substeps, self._foot_radii = terrain, start, substeps, foot_radii
        self.rebuild_world()

    @abstractmethod
    def _load(self) -> Parts: ...

    def rebuild_world(self) -> None:
        """Start from an empty world, since Bullet's contact caches outlive a change of pose."""
        bullet = self.bullet
        bullet.resetSimulation()
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=CONTROL_PERIOD / self._substeps,
            numSolverIterations=SOLVER_ITERATIONS,
            deterministicOverlappingPairs=True,
        )
        for ground in self._terrain.build(bullet):
            # Bullet multiplies the two surfaces' friction, so the feet's value alone counts.
            bullet.changeDynamics(ground, -1, lateralFriction=1.0)
        self.body, self._motors, self._feet, self._soles = self._load()
        links = range(-1, bullet.getNumJoints(self.body))
        self._nominal_dynamics = {link: bullet.getDynamicsInfo(self.body, link) for link in links}
        bullet.changeDynamics(self.body, -1, linearDamping=0, angularDamping=0)

    def reset(self, angles: PerMotor, mass_scales: float | np.ndarray, friction: float) -> None:
        """`mass_scales` has one factor for all links, or one for each, starting with the base."""
        bullet, scales = self.bullet, np.broadcast_to(mass_scales, len(self._nominal_dynamics)).tolist()
        for (link, (mass, _, inertia, *_)), mass_scale in zip(self._nominal_dynamics.items(), scales, strict=True):
            scaled_inertia = [moment * mass_scale for moment in inertia]
            bullet.changeDynamics(self.body, link, mass=mass * mass_scale, localInertiaDiagonal=scaled_inertia)
        for sole in self._soles:
            bullet.changeDynamics(self.body, sole, lateralFriction=friction)
        bullet.resetBasePositionAndOrientation(self.body, self._start, UPRIGHT)
        bullet.resetBaseVelocity(self.body, (0, 0, 0), (0, 0, 0))
        for motor, angle in zip(self._motors, angles, strict=True):
            bullet.resetJointState(self.body, motor, angle, 0)
        bullet.performCollisionDetection()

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
        feet, links = [], bullet.getLinkStates(self.body, self._feet, True)
        for sole, radius, link in zip(self._soles, self._foot_radii, links, strict=True):
            (x, y, z), (x_speed, y_speed, _) = link[0], link[6]
            feet.append(Foot(z - radius - ground_at(x, y), x_speed**2 + y_speed**2, sole in touching))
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
            body_touches_ground=not touching.issubset(self._soles),
        )

    def close(self) -> None:
        self.bullet.close()

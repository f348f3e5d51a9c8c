"""The car in PyBullet: a rigid chassis on four driven wheels, which grip or slide by friction alone."""

import cmath
import math
from typing import NamedTuple

import pybullet

from canter.envs.bullet import NO_SHAPE, Bullet, Link, Vector

# Units are m, rad, s and kg.
CONTROL_PERIOD, SUBSTEPS = 0.05, 6
WHEELBASE, AXLE, WHEEL_RADIUS = 0.8, 0.6, 0.15
CHASSIS_MASS, WHEEL_MASS = 20.0, 1.0
TOP_SPEED = 6.0
WHEEL_TORQUE = 4.0
FULL_LOCK = 0.45  # the largest steering angle
STEERING_SPEED = 4.0
SIDES = (AXLE / 2, -AXLE / 2)  # left, then right
SIDEWAYS = (math.sqrt(0.5), 0, 0, math.sqrt(0.5))
# The half extents, centre and colour of each box.
BODYWORK = (
    ((0.55, 0.22, 0.06), (0.0, 0, 0.02), (0.86, 0.16, 0.12, 1)),
    ((0.2, 0.17, 0.07), (-0.08, 0, 0.15), (0.95, 0.95, 0.95, 1)),
    ((0.07, 0.3, 0.012), (-0.52, 0, 0.2), (0.86, 0.16, 0.12, 1)),
    ((0.02, 0.1, 0.06), (-0.5, 0, 0.13), (0.15, 0.15, 0.17, 1)),
)
TYRE = (0.1, 0.1, 0.11, 1)


class CarState(NamedTuple):
    position: complex
    heading: complex  # of length 1
    speed: float


class Car:
    def __init__(self) -> None:
        self.bullet = Bullet()

    def reset(self, position: complex, heading: complex) -> None:
        """Place the car in a new world, since cached contacts would make an episode depend on the previous one."""
        bullet = self.bullet
        bullet.resetSimulation()
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(fixedTimeStep=CONTROL_PERIOD, numSubSteps=SUBSTEPS, numSolverIterations=30)
        invisible = bullet.createVisualShape(pybullet.GEOM_SPHERE, radius=0.01, rgbaColor=(0, 0, 0, 0))
        ground = bullet.createMultiBody(0, bullet.createCollisionShape(pybullet.GEOM_PLANE), invisible)
        bullet.changeDynamics(ground, -1, lateralFriction=1.0)
        self._body = self._build((position.real, position.imag, WHEEL_RADIUS), cmath.phase(heading), invisible)
        # PyBullet renumbers links. Its names for them keep the order in which they were given.
        joints = {bullet.getJointInfo(self._body, index)[12]: index for index in range(bullet.getNumJoints(self._body))}
        links = [joints[f"link{number}".encode()] for number in range(1, 7)]
        self._hubs, self._wheels = links[:2], links[2:]
        bullet.changeDynamics(self._body, -1, linearDamping=0, angularDamping=0)
        for wheel in self._wheels:
            bullet.changeDynamics(self._body, wheel, lateralFriction=0.9)

    def drive(self, steering: float, throttle: float) -> None:
        """Simulate one control period. Steering is 1 at full right, and throttle is -1 at rest."""
        bullet = self.bullet
        speed = TOP_SPEED * (throttle + 1) / 2
        curvature = math.tan(-steering * FULL_LOCK) / WHEELBASE
        # Each wheel's velocity for a unit speed of the rear axle, so that all four turn about one centre.
        paths = [complex(1 - side * curvature, ahead * curvature) for ahead in (WHEELBASE, 0) for side in SIDES]
        for hub, path in zip(self._hubs, paths, strict=False):
            bullet.setJointMotorControl2(
                self._body, hub, pybullet.POSITION_CONTROL, cmath.phase(path), force=50, maxVelocity=STEERING_SPEED
            )
        bullet.setJointMotorControlArray(
            self._body,
            self._wheels,
            pybullet.VELOCITY_CONTROL,
            targetVelocities=[speed * abs(path) / WHEEL_RADIUS for path in paths],
            # With substeps, PyBullet allows a motor the impulse of the whole period in each of them.
            forces=[WHEEL_TORQUE / SUBSTEPS] * 4,
        )
        bullet.stepSimulation()

    def measure(self) -> CarState:
        (x, y, _), orientation = self.bullet.getBasePositionAndOrientation(self._body)
        velocity, _ = self.bullet.getBaseVelocity(self._body)
        yaw = pybullet.getEulerFromQuaternion(orientation)[2]
        return CarState(complex(x, y), cmath.rect(1, yaw), math.hypot(*velocity[:2]))

    def _build(self, position: Vector, yaw: float, invisible: int) -> int:
        bullet = self.bullet
        ball = bullet.createCollisionShape(pybullet.GEOM_SPHERE, radius=WHEEL_RADIUS)
        tyre = bullet.createVisualShape(
            pybullet.GEOM_CYLINDER, WHEEL_RADIUS, length=0.12, rgbaColor=TYRE, visualFrameOrientation=SIDEWAYS
        )
        front, rear = ([(x, side, 0) for side in SIDES] for x in (WHEELBASE / 2, -WHEELBASE / 2))
        hinge = pybullet.JOINT_REVOLUTE
        links = [Link(WHEEL_MASS, NO_SHAPE, invisible, 0, hinge, (0, 0, 1), at) for at in front]  # the steering hubs
        links += [Link(WHEEL_MASS, ball, tyre, hub, hinge, (0, 1, 0)) for hub in (1, 2)]
        links += [Link(WHEEL_MASS, ball, tyre, 0, hinge, (0, 1, 0), at) for at in rear]
        for half_extents, centre, colour in BODYWORK:
            box = bullet.createVisualShape(pybullet.GEOM_BOX, halfExtents=half_extents, rgbaColor=colour)
            links.append(Link(0, NO_SHAPE, box, 0, pybullet.JOINT_FIXED, (0, 0, 1), centre))
        chassis = bullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=BODYWORK[0][0])
        orientation = pybullet.getQuaternionFromEuler((0, 0, yaw))
        return bullet.create_body(links, CHASSIS_MASS, chassis, invisible, position, orientation)

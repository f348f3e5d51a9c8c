"""The gripper and its cubes in PyBullet. Only friction between two fingers holds a cube."""

from collections.abc import Sequence

import numpy as np
import pybullet

from canter.envs.bullet import NO_SHAPE, ORIGIN, UPRIGHT, Bullet, Link

CONTROL_PERIOD, SUBSTEPS = 0.1, 8
# Units are m, s, kg and N. The gripper's position is the point between its fingertips.
LOW, HIGH = np.array([-0.2, -0.2, 0.02]), np.array([0.2, 0.2, 0.3])
MAX_MOVE = 0.05
WIDEST_GAP = 0.09
FINGER_SPEED = 0.25
HALF_CUBE = 0.02
CUBE_MASS = 0.1
HALF_FINGER, FINGER_RISE, HALF_PALM = (0.012, 0.006, 0.035), 0.02, (0.018, 0.06, 0.01)
ARM_FORCE, FINGER_FORCE = 20.0, 5.0
CUBE_COLOURS = (0.9, 0.3, 0.15, 1), (0.2, 0.45, 0.85, 1)
STEEL, DARK = (0.8, 0.82, 0.86, 1), (0.25, 0.27, 0.32, 1)
JOINTS = range(5)  # x, y, z, and the two fingers


class World:
    def __init__(self, cubes: int) -> None:
        self.bullet = bullet = Bullet()
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=CONTROL_PERIOD, numSubSteps=SUBSTEPS, numSolverIterations=20, deterministicOverlappingPairs=1
        )
        self._invisible = bullet.createVisualShape(pybullet.GEOM_SPHERE, radius=0.001, rgbaColor=(0, 0, 0, 0))
        table = bullet.createMultiBody(0, bullet.createCollisionShape(pybullet.GEOM_PLANE), self._invisible)
        bullet.changeDynamics(table, -1, lateralFriction=0.5)
        self._gripper = self._build_gripper()
        self._cubes = [
            bullet.createMultiBody(CUBE_MASS, *self._box([HALF_CUBE] * 3, ORIGIN, colour), (index + 1, 0, 1))
            for index, colour in enumerate(CUBE_COLOURS[:cubes])
        ]
        for cube in self._cubes:
            bullet.changeDynamics(cube, -1, lateralFriction=1.0)

    def save_initial_state(self) -> None:
        """Save the state that `reset` restores. Call this once all bodies have been added."""
        self._initial_state = self.bullet.saveState()

    def reset(self, gripper: np.ndarray, gap: float, cubes: Sequence[np.ndarray]) -> None:
        """Start from a state without contacts, since cached ones would make an episode depend on the previous one."""
        self.bullet.restoreState(self._initial_state)
        self.bullet.performCollisionDetection()
        for joint, value in zip(JOINTS, [*gripper, gap / 2, gap / 2], strict=True):
            self.bullet.resetJointState(self._gripper, joint, value, 0)
        for cube, position in zip(self._cubes, cubes, strict=True):
            self.bullet.resetBasePositionAndOrientation(cube, position.tolist(), UPRIGHT)
        self._measure()

    def move(self, shift: np.ndarray, opening: float) -> None:
        """Simulate one control period. The arguments, from -1 to 1, scale MAX_MOVE and FINGER_SPEED."""
        target = (self.gripper + MAX_MOVE * shift).clip(LOW, HIGH)
        gap = self.gap + 2 * FINGER_SPEED * CONTROL_PERIOD * opening
        fingers = (min(max(gap, 0), WIDEST_GAP) / 2 - finger for finger in self._fingers)
        self.bullet.setJointMotorControlArray(
            self._gripper,
            JOINTS,
            pybullet.VELOCITY_CONTROL,
            targetVelocities=[distance / CONTROL_PERIOD for distance in (*(target - self.gripper), *fingers)],
            # With substeps, PyBullet allows a motor the impulse of the whole period in each of them.
            forces=[ARM_FORCE / SUBSTEPS] * 3 + [FINGER_FORCE / SUBSTEPS] * 2,
        )
        self.bullet.stepSimulation()
        self._measure()

    def _measure(self) -> None:
        bullet = self.bullet
        positions, velocities, *_ = zip(*bullet.getJointStates(self._gripper, JOINTS), strict=True)
        self.gripper, self._fingers = np.array(positions[:3]), positions[3:]
        self.velocity, self.gap = velocities[:3], sum(self._fingers)
        poses = [bullet.getBasePositionAndOrientation(cube) for cube in self._cubes]
        self.cubes = [np.array(position) for position, _ in poses]
        self.cube_angles = pybullet.getEulerFromQuaternion(poses[0][1])
        self.cube_velocity = bullet.getBaseVelocity(self._cubes[0])[0]

    def _box(self, half: Sequence[float], centre: Sequence[float], colour: Sequence[float]) -> tuple[int, int]:
        return (
            self.bullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=half, collisionFramePosition=centre),
            self.bullet.createVisualShape(
                pybullet.GEOM_BOX, halfExtents=half, visualFramePosition=centre, rgbaColor=colour
            ),
        )

    def _build_gripper(self) -> int:
        """Mount the gripper on three invisible prismatic joints, so that it cannot turn."""
        palm = self._box(HALF_PALM, (0, 0, FINGER_RISE + HALF_FINGER[2] + HALF_PALM[2]), DARK)
        slide = pybullet.JOINT_PRISMATIC
        links = [
            Link(0.1, NO_SHAPE, self._invisible, 0, slide, (1, 0, 0)),
            Link(0.1, NO_SHAPE, self._invisible, 1, slide, (0, 1, 0)),
            Link(0.3, *palm, 2, slide, (0, 0, 1)),
        ]
        for side in (1, -1):
            shapes = self._box(HALF_FINGER, (0, side * HALF_FINGER[1], FINGER_RISE), STEEL)
            links.append(Link(0.1, *shapes, 3, slide, (0, side, 0)))
        body = self.bullet.create_body(links, 0, NO_SHAPE, self._invisible)
        for finger in JOINTS[3:]:
            self.bullet.changeDynamics(body, finger, lateralFriction=1.0)
        # Two motors that both push at their limit would let the pair slide sideways.
        gear = self.bullet.createConstraint(body, 3, body, 4, pybullet.JOINT_GEAR, (0, 1, 0), ORIGIN, ORIGIN)
        self.bullet.changeConstraint(gear, gearRatio=-1, erp=0.5, maxForce=100)
        return body

"""The quadruped in PyBullet."""

import pybullet

from canter.envs.legged.robot import BulletRobot, Parts
from canter.envs.legged.terrain import Flat
from canter.envs.quadruped import model
from canter.envs.quadruped.motors import Motors
from canter.envs.quadruped.setup import Setup

FLAGS = pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_MAINTAIN_LINK_ORDER


class BulletQuadruped(BulletRobot):
    def __init__(self, setup: Setup, terrain: Flat) -> None:
        self._anatomy = setup.anatomy
        super().__init__(terrain, (0, 0, setup.height), setup.substeps, setup.foot_radii)

    def _load(self) -> Parts:
        with model.urdf_file(self._anatomy) as path:
            flags = FLAGS | pybullet.URDF_IGNORE_VISUAL_SHAPES | pybullet.URDF_USE_IMPLICIT_CYLINDER
            body = self.bullet.loadURDF(path, self._start, flags=flags)
        parts = Parts(body, *(self.bullet.joint_ids(body, names) for names in (model.MOTORS, model.FEET, model.CALVES)))
        # Each joint starts with a motor that holds it still. Weakened, that is the joint's dry friction.
        friction = [joint.friction for joint in self._anatomy.joints]
        self.bullet.setJointMotorControlArray(body, parts.motors, pybullet.VELOCITY_CONTROL, forces=friction)
        return parts

    def drive(self, motors: Motors) -> None:
        bullet, body, ids = self.bullet, self.body, self._motors
        for targets in motors.substeps():
            angles, speeds, _, _ = zip(*bullet.getJointStates(body, ids), strict=True)
            torques = motors.torques(targets, angles, speeds)
            bullet.setJointMotorControlArray(body, ids, pybullet.TORQUE_CONTROL, forces=torques)
            bullet.stepSimulation()

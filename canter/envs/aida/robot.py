"""Aida in the simulator, with her position motors."""

import pybullet

from canter.envs.aida import model
from canter.envs.legged.robot import BulletRobot, Parts
from canter.envs.legged.state import MOTORS, PerMotor
from canter.envs.legged.terrain import Flat

SUBSTEPS = 3
RACK_HEIGHT = 1.0
STANCE = [joint.stance for joint in model.JOINTS.values()] * len(model.LEGS)
REACH = [joint.reach for joint in model.JOINTS.values()] * len(model.LEGS)


class Robot(BulletRobot):
    def __init__(self, terrain: Flat, on_rack: bool, motor_kp: float, motor_kd: float) -> None:
        self._on_rack = on_rack
        self._gains = {
            "forces": [model.MAX_TORQUE] * MOTORS,
            "positionGains": [motor_kp] * MOTORS,
            "velocityGains": [motor_kd] * MOTORS,
        }
        start = (0.0, 0.0, RACK_HEIGHT if on_rack else model.STANCE_HEIGHT)
        super().__init__(terrain, start, SUBSTEPS, [model.FOOT_RADIUS] * len(model.LEGS))

    def _load(self) -> Parts:
        body = model.load(self.bullet, self._start, fixed=self._on_rack)
        self.bullet.changeDynamics(body, -1, maxJointVelocity=model.MAX_JOINT_SPEED)
        feet = model.link_ids(self.bullet, body, "ankle")
        return Parts(body, model.link_ids(self.bullet, body, *model.JOINTS), feet, feet)

    def drive(self, action: PerMotor) -> None:
        """Hold the action's joint targets for one control period."""
        targets = [stance + reach * each for stance, reach, each in zip(STANCE, REACH, action, strict=True)]
        self.bullet.setJointMotorControlArray(
            self.body, self._motors, pybullet.POSITION_CONTROL, targets, **self._gains
        )
        for _ in range(SUBSTEPS):
            self.bullet.stepSimulation()

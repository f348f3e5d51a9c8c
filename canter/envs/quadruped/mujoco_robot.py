"""The quadruped in MuJoCo."""

import mujoco
import numpy as np

from canter.envs.legged.state import CONTROL_PERIOD, Foot, PerMotor, RobotState
from canter.envs.quadruped import model
from canter.envs.quadruped.motors import Motors
from canter.envs.quadruped.setup import Setup

STEPS_PER_SUBSTEP = 2  # MuJoCo's soft contacts are made for about 2 ms


class MujocoQuadruped:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        with model.urdf_file(setup.anatomy) as path:
            spec = mujoco.MjSpec.from_file(path)
            spec.compiler.fusestatic = spec.strippath = False
            spec.option.timestep = CONTROL_PERIOD / setup.substeps / STEPS_PER_SUBSTEP
            for geom in spec.geoms:
                geom.contype, geom.conaffinity = 1, 0  # it touches only the floor, as in PyBullet
            spec.body("base").add_freejoint()
            spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), priority=1)
            self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self._links, self._feet, self._calves = (
            [self.model.body(name).id for name in names] for names in (model.LINKS, model.FEET, model.CALVES)
        )
        self._masses, self._inertias = self.model.body_mass[self._links], self.model.body_inertia[self._links]

    def rebuild_world(self) -> None:
        """A reset leaves nothing of an earlier episode."""

    def reset(self, angles: PerMotor, mass_scales: np.ndarray, friction: float) -> None:
        self.model.body_mass[self._links] = self._masses * mass_scales
        self.model.body_inertia[self._links] = self._inertias * mass_scales[:, None]
        self.model.geom("floor").friction[0] = friction
        mujoco.mj_setConst(self.model, self.data)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[2], self.data.qpos[7:] = self._setup.height, angles

    def drive(self, motors: Motors) -> None:
        data = self.data
        for targets in motors.substeps():
            for _ in range(STEPS_PER_SUBSTEP):
                data.qfrc_applied[6:] = motors.torques(targets, data.qpos[7:].tolist(), data.qvel[6:].tolist())
                mujoco.mj_step(self.model, data)

    def push(self, along_x: float, along_y: float) -> None:
        self.data.qvel[:2] += along_x, along_y

    def measure(self) -> RobotState:
        data, velocity = self.data, np.zeros(6)
        mujoco.mj_forward(self.model, data)
        touching, feet = set(self.model.geom_bodyid[data.contact.geom].ravel().tolist()) - {0}, []
        for foot, calf, radius in zip(self._feet, self._calves, self._setup.foot_radii, strict=True):
            mujoco.mj_objectVelocity(self.model, data, mujoco.mjtObj.mjOBJ_XBODY, foot, velocity, 0)
            feet.append(
                Foot(float(data.xpos[foot, 2]) - radius, float(velocity[3:5] @ velocity[3:5]), calf in touching)
            )
        (x, y, z, w, *vector), rotation = data.qpos[:7].tolist(), data.xmat[self._links[0]].reshape(3, 3)
        forward, left, up = map(tuple, rotation.T.tolist())
        return RobotState(
            position=(x, y, z),
            quaternion=(*vector, w),
            height=z,
            forward=forward,
            left=left,
            up=up,
            velocity=tuple(data.qvel[:3].tolist()),
            angular_velocity=tuple((rotation @ data.qvel[3:6]).tolist()),
            angles=data.qpos[7:].tolist(),
            joint_speeds=data.qvel[6:].tolist(),
            torques=data.qfrc_applied[6:].tolist(),
            feet=feet,
            body_touches_ground=not touching.issubset(self._calves),
        )

    def close(self) -> None:
        pass

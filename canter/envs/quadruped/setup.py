"""Works out a robot's stance, gains, action ranges and gait from its size, masses and limits."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from canter.common.errors import did_you_mean
from canter.envs.legged.state import MOTORS
from canter.envs.quadruped.anatomy import Anatomy, find_anatomy
from canter.envs.quadruped.arguments import RobotArguments
from canter.envs.quadruped.description import read_description
from canter.envs.quadruped.stance import GRAVITY, TROT_LOAD, centre_of_mass, find_stance, lowest_point, weight_torques
from canter.envs.quadruped.time_step import count_substeps, stable_damping
from canter.envs.quadruped.urdf import UrdfError, naming

ASSUMED_TORQUE_LIMIT = 0.4  # in units of the weight times the leg's length
TOP_SPEED = 1.0  # in m/s, which the action ranges allow for


@dataclass(frozen=True)
class Setup:
    """The arrays have one entry for each joint, leg by leg."""

    anatomy: Anatomy
    stance: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    torque_limit: np.ndarray
    action_range: np.ndarray
    gait_period: float
    step_height: float
    height: float  # of the trunk's centre of mass, in the stance
    foot_radii: list[float]  # how far each foot's point is above its sole
    stride_angles: np.ndarray  # (12, 3): how fast the joints of a standing leg turn for each commanded speed
    lift_angles: np.ndarray  # how far the joints turn to lift the feet by `step_height`
    sag_angles: np.ndarray  # how far beyond its angle a motor would aim to bear the whole weight
    substeps: int
    assumed_limits: int  # the joints whose torque limit neither the URDF nor the user gave
    sha256: str  # of the URDF and its meshes

    def mirror(self) -> tuple[list[int], list[float]] | None:
        """Each joint's counterpart on the other side and their relative sign, if the two sides are alike."""
        legs, stances, reflect = self.anatomy.legs, self.stance.reshape(4, 3), np.array([1, -1, 1])
        order, signs = [3 * (joint // 3 ^ 1) + joint % 3 for joint in range(MOTORS)], []
        for index, leg in enumerate(legs):
            other, tolerance = legs[index ^ 1], 0.06 * self.anatomy.leg_length
            signs += (-leg.axes(stances[index])[0] * reflect * other.axes(stances[index ^ 1])[0]).sum(axis=1).tolist()
            if math.dist(leg.foot_at(stances[index]) * reflect, other.foot_at(stances[index ^ 1])) > tolerance:
                return None
        masses = np.array([body.mass for leg in legs for body in leg.bodies])
        pairs = masses, self.kp, self.kd, self.torque_limit, self.action_range
        is_alike = min(map(abs, signs)) > 0.99 and all(np.allclose(each, each[order], 0.1) for each in pairs)
        return (order, np.sign(signs).tolist()) if is_alike else None


def setup_of(given: RobotArguments) -> Setup:
    complete = given.model_copy(update={"description": given.description or read_description(given.urdf)})
    with naming(given.urdf):
        return _work_out(complete.model_dump_json(include=set(RobotArguments.model_fields)))


@functools.lru_cache(maxsize=4)  # a run makes many envs
def _work_out(arguments: str) -> Setup:
    given = RobotArguments.model_validate_json(arguments)
    description = given.description
    assert description is not None
    anatomy = find_anatomy(description, given.locked_joints, given.forward, given.up, given.estimate_inertia)
    legs, length, names = anatomy.legs, anatomy.leg_length, [joint.name for joint in anatomy.joints]
    unit_torque, proportions = anatomy.mass * GRAVITY * length, description.proportions

    def overridden(name: str, found: np.ndarray | float) -> np.ndarray:
        return _per_joint(name, getattr(given, name), np.broadcast_to(found, MOTORS).round(3), names)

    efforts = np.array([joint.effort or ASSUMED_TORQUE_LIMIT * unit_torque for joint in anatomy.joints])
    torque_limit = overridden("torque_limit", efforts)
    is_whole = given.stance is not None and not (isinstance(given.stance, dict) and len(given.stance) < MOTORS)
    stance = overridden("stance", 0 if is_whole else find_stance(anatomy, torque_limit.reshape(4, 3)).ravel())
    posed = list(zip(legs, stance.reshape(4, 3), strict=True))
    loads = weight_torques(anatomy, stance.reshape(4, 3)).ravel()
    _check_stance(anatomy, stance, abs(loads) / 4, torque_limit)
    soles = [lowest_point(leg.bodies[2], leg.motions(angles)[2], anatomy.hulls) for leg, angles in posed]
    feet = [leg.foot_at(angles) for leg, angles in posed]

    kp = overridden("kp", proportions.stiffness * unit_torque)
    stable = stable_damping(anatomy, stance, least=proportions.least_damping_seconds * kp)
    kd = overridden("kd", np.minimum(proportions.damping_seconds * kp, stable))

    gait_period = given.gait_period or round(proportions.gait_period * math.sqrt(length / GRAVITY), 2)
    step_height = given.step_height or round(proportions.step_height * length, 3)
    if step_height > length / 2:
        raise UrdfError(f"step_height is {step_height:g} m, which is more than half of its legs' {length:.3g} m.")
    inverses = [np.linalg.pinv(leg.jacobian(angles), 0.05) for leg, angles in posed]
    backward = [-np.array([(1, 0, -y), (0, 1, x), (0, 0, 0)]) for x, y, _ in feet]  # a foot's velocity by command
    stride_angles = np.vstack([inverse @ each for inverse, each in zip(inverses, backward, strict=True)])
    lift_angles = np.concatenate([inverse[:, 2] * step_height for inverse in inverses])
    swing = TOP_SPEED * gait_period / 4 * np.linalg.norm(stride_angles, axis=1)
    needed = 1.3 * np.hypot(swing, lift_angles) + TROT_LOAD * abs(loads) / kp
    return Setup(
        anatomy,
        stance,
        kp,
        kd,
        torque_limit,
        overridden("action_range", np.tile(needed.reshape(4, 3).max(axis=0).clip(0.2, 1.2), 4)),
        gait_period,
        step_height,
        -min(soles),
        [float(foot[2] - sole) for foot, sole in zip(feet, soles, strict=True)],
        stride_angles,
        lift_angles,
        loads / kp,
        count_substeps(anatomy, stance, kp, kd),
        sum(
            not joint.effort
            for joint, kept in zip(anatomy.joints, torque_limit == efforts.round(3), strict=True)
            if kept
        ),
        description.sha256,
    )


def _per_joint(name: str, given: object, found: np.ndarray, joints: list[str]) -> np.ndarray:
    if isinstance(given, dict):
        if unknown := [joint for joint in given if joint not in joints]:
            raise UrdfError(
                f"{name} names '{unknown[0]}', which is no joint of a leg.{did_you_mean(unknown[0], joints)}"
            )
        given = [given.get(joint, value) for joint, value in zip(joints, found, strict=True)]
    values = np.array(found if given is None else given, float)
    if values.size not in (1, 3, MOTORS):
        raise UrdfError(f"{name} has {values.size} numbers. Give 1, 3 for the joints of each leg, or {MOTORS}.")
    if given is not None and name != "stance" and not (values >= 0 if name == "kd" else values > 0).all():
        raise UrdfError(f"{name} must be positive, not {values.min():g}.")
    return np.resize(values, MOTORS)


def _check_stance(anatomy: Anatomy, stance: np.ndarray, torques: np.ndarray, limits: np.ndarray) -> None:
    for joint, angle, torque, limit in zip(anatomy.joints, stance, torques, limits, strict=True):
        if not joint.lower <= angle <= joint.upper:
            bounds = f"{joint.lower:.3g} to {joint.upper:.3g}"
            raise UrdfError(f"stance puts the joint '{joint.name}' at {angle:g}, outside its limits of {bounds}.")
        if torque > limit:
            raise UrdfError(f"the joint '{joint.name}' needs {torque:.3g} N m to stand, and its limit is {limit:.3g}.")
    feet = np.array([leg.foot_at(angles) for leg, angles in zip(anatomy.legs, stance.reshape(4, 3), strict=True)])
    feet -= centre_of_mass(anatomy, stance.reshape(4, 3))
    if (np.sign(feet) != [(1, 1, -1), (1, -1, -1), (-1, 1, -1), (-1, -1, -1)]).any():
        raise UrdfError(
            "in this stance the robot would fall, since its feet are not around and below its centre of mass."
        )

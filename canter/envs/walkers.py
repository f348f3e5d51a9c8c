"""Steps PyBullet's walkers in less time, with the very same numbers.

pybullet_envs_gymnasium asks PyBullet about one link or joint at a time, which takes longer than the physics.
"""

import functools
import importlib.metadata
from typing import Any

import numpy as np

# A test compares these with the package's own steps, bit for bit.
KNOWN_VERSION = "0.6.0"
KNOWN_MODULE = "pybullet_envs_gymnasium.gym_locomotion_envs"
KNOWN_ENVS = "AntBulletEnv", "HalfCheetahBulletEnv", "HopperBulletEnv", "Walker2DBulletEnv"
# The methods of joints and of parts that the batched calls stand in for.
SKIPPED_TO_DRIVE = {"set_motor_torque", "set_torque"}
SKIPPED_TO_OBSERVE = {"current_relative_position", "get_state", "pose", "get_pose", "current_position"}
SKIPPED_TO_OBSERVE |= {"current_orientation", "state_fields_of_pose_of"}
BASE = -1  # in place of a link's index


def batch_walker_calls(env: Any) -> None:
    """Any other env is left as it is, and so is a subclass of these."""
    kind = type(env.unwrapped)
    is_known = kind.__module__ == KNOWN_MODULE and kind.__name__ in KNOWN_ENVS
    if is_known and importlib.metadata.version("pybullet_envs_gymnasium") == KNOWN_VERSION:
        robot = env.unwrapped.robot
        robot.apply_action = functools.partial(_drive, robot)
        robot.calc_state = functools.partial(_observe, robot)


def _is_stock(robot: Any, method: str, pieces: list[Any], skipped: set[str]) -> bool:
    """A wrapper or a callback may replace any of these methods at any time, as to cripple a joint."""
    methods = [getattr(kind, name) for kind in set(map(type, pieces)) for name in skipped if hasattr(kind, name)]
    homes = {getattr(each, "__globals__", {}).get("__package__") for each in (getattr(type(robot), method), *methods)}
    return homes == {"pybullet_envs_gymnasium"} and all(map(skipped.isdisjoint, map(vars, pieces)))


def _drive(robot: Any, action: Any) -> None:
    if not _is_stock(robot, "apply_action", robot.ordered_joints, SKIPPED_TO_DRIVE):
        type(robot).apply_action(robot, action)
        return
    assert np.isfinite(action).all()
    joints, efforts = robot.ordered_joints, np.asarray(action).ravel().tolist()
    torques = [robot.power * joint.power_coef * min(max(efforts[n], -1), 1) for n, joint in enumerate(joints)]
    indices = [joint.jointIndex for joint in joints]
    robot._p.setJointMotorControlArray(robot.objects[0], indices, robot._p.TORQUE_CONTROL, forces=torques)


def _observe(robot: Any) -> np.ndarray:
    """Also leaves on the robot what its env's reward and camera read."""
    if not _is_stock(robot, "calc_state", [*robot.ordered_joints, *robot.parts.values()], SKIPPED_TO_OBSERVE):
        return np.asarray(type(robot).calc_state(robot))
    joints = _joint_readings(robot)
    robot.joint_speeds, robot.joints_at_limit = joints[1::2], np.count_nonzero(np.abs(joints[::2]) > 0.99)
    places, torso, orientation = _poses(robot)
    x, y, height = places[:, 0].sum() / len(places), places[:, 1].sum() / len(places), torso[2]
    robot.body_xyz, robot.body_real_xyz = (x, y, height), torso
    robot.body_rpy = roll, pitch, yaw = robot._p.getEulerFromQuaternion(orientation)
    if robot.initial_z is None:
        robot.initial_z = height
    # NumPy's functions throughout, since math's can differ in the last bit.
    to_target = robot.walk_target_y - y, robot.walk_target_x - x
    robot.walk_target_theta, robot.walk_target_dist = np.arctan2(*to_target), np.linalg.norm(to_target)
    bearing, cos, sin = robot.walk_target_theta - yaw, np.cos(-yaw), np.sin(-yaw)
    velocity = 0.3 * np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]).dot(robot.robot_body.speed())
    trunk = [height - robot.initial_z, np.sin(bearing), np.cos(bearing), *velocity.tolist(), roll, pitch]
    return np.asarray(np.concatenate([np.array(trunk, np.float32), joints, robot.feet_contact]).clip(-5, 5))


def _joint_readings(robot: Any) -> np.ndarray:
    """Of each joint in turn, its angle from -1 to 1 between its limits, and a tenth of its speed."""
    joints, readings = robot.ordered_joints, list[float]()
    states = robot._p.getJointStates(robot.objects[0], [joint.jointIndex for joint in joints])
    for joint, (angle, speed, _, _) in zip(joints, states, strict=True):
        readings += 2 * (angle - joint.lowerLimit) / (joint.upperLimit - joint.lowerLimit) - 1, 0.1 * speed
    return np.array(readings, np.float32)


def _poses(robot: Any) -> tuple[np.ndarray, np.ndarray, Any]:
    """Where each part is, among which the package counts the floor. Then the torso's place and orientation."""
    bullet, body = robot._p, robot.objects[0]
    links = bullet.getLinkStates(body, range(bullet.getNumJoints(body)))

    def pose(part: Any) -> Any:
        owner, link = part.bodies[part.bodyIndex], part.bodyPartIndex
        if link == BASE:
            return bullet.getBasePositionAndOrientation(owner)
        return links[link] if owner == body else bullet.getLinkState(owner, link)

    place, orientation, *_ = pose(robot.robot_body)
    return np.array([pose(part)[0] for part in robot.parts.values()]), np.array(place), orientation

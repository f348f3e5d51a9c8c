"""Steps PyBullet's walkers faster, with bit-identical results.

pybullet_envs_gymnasium asks PyBullet about one link or joint at a time, which takes longer than the physics.
"""

import functools
import importlib.metadata
import math
from collections.abc import Collection
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

# A test compares these with the package's own steps, bit for bit.
KNOWN_VERSION = "0.6.0"
KNOWN_MODULE = "pybullet_envs_gymnasium.gym_locomotion_envs"
KNOWN_ENVS = "AntBulletEnv", "HalfCheetahBulletEnv", "HopperBulletEnv", "Walker2DBulletEnv"
# The methods of joints and body parts that the batched calls replace.
DRIVING = {"set_motor_torque", "set_torque"}
READING_JOINTS = {"current_relative_position", "get_state"}
READING_PARTS = {"pose", "get_pose", "current_position", "current_orientation", "state_fields_of_pose_of"}
AT_LIMIT = float(np.float32(0.99))  # the package compares in float32
BASE = -1  # in place of a link's index


def batch_walker_calls(env: gym.Env[Any, Any]) -> None:
    """Make a known walker batch its PyBullet calls. Any other env is left unchanged, as are subclasses."""
    kind = type(env.unwrapped)
    is_known = kind.__module__ == KNOWN_MODULE and kind.__name__ in KNOWN_ENVS
    if is_known and importlib.metadata.version("pybullet_envs_gymnasium") == KNOWN_VERSION:
        robot = env.unwrapped.get_wrapper_attr("robot")
        robot.apply_action = functools.partial(_drive, robot)
        robot.calc_state = functools.partial(_observe, robot)


def _are_stock(pieces: Collection[Any], names: set[str]) -> bool:
    """Whether none of these methods has been replaced, as a wrapper or a callback may do to disable a joint."""
    for kind in set(map(type, pieces)):
        for name in names:
            if not _is_stock_method(getattr(kind, name, None)):
                return False
    return all(map(names.isdisjoint, map(vars, pieces)))


def _is_stock_method(method: object) -> bool:
    """Check the method's globals, since `functools.wraps` would copy its `__module__` to a replacement."""
    return type(method) is FunctionType and method.__globals__.get("__package__") == "pybullet_envs_gymnasium"


def _drive(robot: Any, action: Any) -> None:
    if not (_is_stock_method(type(robot).apply_action) and _are_stock(robot.ordered_joints, DRIVING)):
        type(robot).apply_action(robot, action)
        return
    joints = robot.ordered_joints
    efforts = np.asarray(action).ravel().tolist()
    assert all(map(math.isfinite, efforts))
    torques = [robot.power * joint.power_coef * min(max(efforts[n], -1), 1) for n, joint in enumerate(joints)]
    indices = [joint.jointIndex for joint in joints]
    robot._p.setJointMotorControlArray(robot.objects[0], indices, robot._p.TORQUE_CONTROL, forces=torques)


def _observe(robot: Any) -> np.ndarray:
    """Replace `calc_state`, including the attributes that it sets for the env's reward and camera."""
    is_stock = _are_stock(robot.ordered_joints, READING_JOINTS) and _are_stock(robot.parts.values(), READING_PARTS)
    if not (is_stock and _is_stock_method(type(robot).calc_state)):
        return np.asarray(type(robot).calc_state(robot))
    joints = _joint_readings(robot)
    robot.joint_speeds = joints[1::2]
    robot.joints_at_limit = sum(abs(angle) > AT_LIMIT for angle in joints.tolist()[::2])
    positions, torso, orientation = _poses(robot)
    x, y, height = positions[:, 0].sum() / len(positions), positions[:, 1].sum() / len(positions), torso[2]
    robot.body_xyz, robot.body_real_xyz = (x, y, height), torso
    robot.body_rpy = roll, pitch, yaw = robot._p.getEulerFromQuaternion(orientation)
    if robot.initial_z is None:
        robot.initial_z = height
    # NumPy's functions throughout, since math's can differ in the last bit.
    dy, dx = robot.walk_target_y - y, robot.walk_target_x - x
    to_target = np.array([dy, dx])
    robot.walk_target_theta, robot.walk_target_dist = np.arctan2(dy, dx), np.sqrt(to_target.dot(to_target))
    bearing, cos, sin = robot.walk_target_theta - yaw, np.cos(-yaw), np.sin(-yaw)
    vx, vy, vz = np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]]).dot(robot.robot_body.speed()).tolist()
    trunk = [height - robot.initial_z, np.sin(bearing), np.cos(bearing), 0.3 * vx, 0.3 * vy, 0.3 * vz, roll, pitch]
    state = [*trunk, *joints.tolist(), *robot.feet_contact.tolist()]
    return np.array([-5 if value < -5 else 5 if value > 5 else value for value in state], np.float32)


def _joint_readings(robot: Any) -> np.ndarray:
    """Return each joint's angle, from -1 to 1 between its limits, followed by a tenth of its speed."""
    joints = robot.ordered_joints
    readings: list[float] = []
    states = robot._p.getJointStates(robot.objects[0], [joint.jointIndex for joint in joints])
    for joint, (angle, speed, _, _) in zip(joints, states, strict=True):
        readings += 2 * (angle - joint.lowerLimit) / (joint.upperLimit - joint.lowerLimit) - 1, 0.1 * speed
    return np.array(readings, np.float32)


def _poses(robot: Any) -> tuple[np.ndarray, np.ndarray, Any]:
    """Return the positions of all parts (the package counts the floor too), then the torso's pose."""
    bullet, body = robot._p, robot.objects[0]
    links = bullet.getLinkStates(body, range(bullet.getNumJoints(body)))

    def pose(part: Any) -> Any:
        owner, link = part.bodies[part.bodyIndex], part.bodyPartIndex
        if link == BASE:
            return bullet.getBasePositionAndOrientation(owner)
        return links[link] if owner == body else bullet.getLinkState(owner, link)

    position, orientation, *_ = pose(robot.robot_body)
    return np.array([pose(part)[0] for part in robot.parts.values()]), np.array(position), orientation

"""Walks a quadruped from its ONNX file, without Canter: python drive_onnx_robot.py policy.onnx my_robot.urdf

For Aida, leave out the URDF. On a real robot, replace `sense` and `move`. All else comes from the file's metadata.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pybullet
import pybullet_data

COMMAND = [0.6, 0.0, 0.0]  # forward and left in m/s, and turning left in rad/s
SECONDS, SUBSTEPS = 5, 40  # with fewer substeps, very light legs would shake


def matrix(quaternion: list[float]) -> np.ndarray:
    return np.reshape(pybullet.getMatrixFromQuaternion(quaternion), (3, 3))


session = onnxruntime.InferenceSession(sys.argv[1])
robot = json.loads(session.get_modelmeta().custom_metadata_map["canter"])["robot"]
stance, action_range, kp, kd, limit = (
    np.array(robot[name]) for name in ("stance", "action_range", "kp", "kd", "torque_limit")
)
lower, upper = np.transpose([each or [-np.inf, np.inf] for each in robot["limits"]])
forward, up = (
    np.eye(3)["xyz".index(axis[-1])] * (-1 if "-" in axis else 1) for axis in (robot["forward"], robot["up"])
)
root_to_trunk = np.array([forward, np.cross(up, forward), up])

pybullet.connect(pybullet.DIRECT)  # or GUI, to watch
pybullet.setGravity(0, 0, -9.81)
pybullet.setTimeStep(1 / robot["control_rate"] / SUBSTEPS)
floor = pybullet.createMultiBody(0, pybullet.createCollisionShape(pybullet.GEOM_PLANE))
pybullet.changeDynamics(floor, -1, lateralFriction=1)
with tempfile.TemporaryDirectory() as folder:
    if len(sys.argv) > 2:
        path = Path(sys.argv[2]) if Path(sys.argv[2]).exists() else Path(pybullet_data.getDataPath(), sys.argv[2])
    elif robot.get("urdf"):
        (path := Path(folder, "robot.urdf")).write_text(robot["urdf"])
    else:
        sys.exit(f"Give the URDF of the robot '{robot['name']}' too.")
    urdf = ElementTree.parse(path).getroot()
    if urdf.get("name", "robot") != robot["name"]:
        sys.exit(f"The policy is for the robot '{robot['name']}', and {path} holds '{urdf.get('name')}'.")
    # The turns that make the trunk level. Every orientation along the axes is among them.
    turns = (pybullet.getQuaternionFromEuler(np.multiply(each, np.pi / 2)) for each in np.ndindex(4, 4, 4))
    level = next(turn for turn in turns if np.allclose(matrix(turn), root_to_trunk, atol=1e-6))
    body = pybullet.loadURDF(str(path), (0, 0, 0), level, flags=pybullet.URDF_USE_INERTIA_FROM_FILE)
ids = {pybullet.getJointInfo(body, index)[1].decode(): index for index in range(pybullet.getNumJoints(body))}
joints = [ids[name] for name in robot["joints"]]
pybullet.setJointMotorControlArray(body, joints, pybullet.VELOCITY_CONTROL, forces=[0] * 12)  # frees them
for joint, angle in zip(joints, stance, strict=True):
    pybullet.resetJointState(body, joint, angle)
names = [pybullet.getBodyInfo(body)[0], *(pybullet.getJointInfo(body, index)[12] for index in ids.values())]
massless = [link.get("name") for link in urdf.findall("link") if link.find("inertial") is None]
for link, name in enumerate(names, -1):
    pybullet.changeDynamics(body, link, lateralFriction=1)
    if name.decode() in massless:  # PyBullet would give it 1 kg
        pybullet.changeDynamics(body, link, mass=1e-6, localInertiaDiagonal=[1e-9] * 3)
lowest = min(pybullet.getAABB(body, link)[0][2] for link in ids.values())
start, orientation = pybullet.getBasePositionAndOrientation(body)
pybullet.resetBasePositionAndOrientation(body, (0, 0, start[2] - lowest), orientation)


def encoders() -> np.ndarray:
    return np.transpose([state[:2] for state in pybullet.getJointStates(body, joints)])


def sense() -> dict[str, Any]:
    """What an IMU gives, along the trunk's forward, left and up, and what the joints' encoders give."""
    # PyBullet's orientation is that of the root link's principal axes.
    world_to_root = (
        matrix(pybullet.getDynamicsInfo(body, -1)[4]) @ matrix(pybullet.getBasePositionAndOrientation(body)[1]).T
    )
    world_to_trunk, (angles, speeds) = root_to_trunk @ world_to_root, encoders()
    return {
        "gravity": world_to_trunk @ (0, 0, -1),
        "angular_velocity": world_to_trunk @ pybullet.getBaseVelocity(body)[1],
        "joint_angles": angles,
        "joint_speeds": speeds,
    }


def move(targets: np.ndarray) -> None:
    """Run the motors' PD controllers for one control period."""
    for _ in range(SUBSTEPS):
        angles, speeds = encoders()
        torques = np.clip(kp * (targets - angles) - kd * speeds, -limit, limit)
        pybullet.setJointMotorControlArray(body, joints, pybullet.TORQUE_CONTROL, forces=torques)
        pybullet.stepSimulation()


layout = robot["observation"]
last_actions, moved_at = np.zeros(layout["parts"][-1]["size"]), -np.inf
for step in range(SECONDS * robot["control_rate"]):
    now = step / robot["control_rate"]
    phase, moved_at = 2 * np.pi * now / robot["gait_period"], now if any(COMMAND) else moved_at
    clock = [np.cos(phase), np.sin(phase)] if now - moved_at <= robot.get("seconds_to_stop", 0) else [0, 0]
    readings = sense() | {"command": COMMAND, "gait_phase": clock, "last_actions": last_actions}
    observation = (np.concatenate([readings[part["name"]] for part in layout["parts"]]) - layout["offset"]) * layout[
        "scale"
    ]
    observation = observation.clip(-layout["clip"], layout["clip"]).astype(np.float32)
    action = session.run(["action"], {"observation": observation[None]})[0][0]
    last_actions = np.concatenate([action, last_actions[:-12]])
    move(np.clip(stance + action_range * action, lower, upper))

x, y, z = pybullet.getBasePositionAndOrientation(body)[0]
print(f"It walked {np.hypot(x, y):.2f} m in {SECONDS} s, and its trunk is {z:.2f} m high.")

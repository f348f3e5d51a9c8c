"""Aida's body: dimensions, masses and joint limits, written out as URDF.

x points forward, y left and z up; units are m, kg and rad. At angle 0 a leg hangs straight down.
"""

import math
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, indent, tostring

import pybullet

from canter.envs.aida.visuals import COLOURS, shells
from canter.envs.bullet import ORIGIN, Bullet, Vector
from canter.envs.legged.urdf_writing import add

MAX_TORQUE = 40.0
MAX_JOINT_SPEED = 20.0
SHOULDER = (0.29, 0.12)
THIGH_OFFSET = 0.07
THIGH_LENGTH = CALF_LENGTH = 0.28
FOOT_RADIUS = 0.04

# Each leg's signs along x and y. The order is that of actions and observations.
LEGS = {"front_left": (1, 1), "front_right": (1, -1), "rear_left": (-1, 1), "rear_right": (-1, -1)}


class Joint(NamedTuple):
    lower: float
    upper: float
    stance: float
    reach: float  # how far an action of 1 moves the target from the stance


# Abduction is positive outward on both sides; a positive hip angle swings the knee backward.
JOINTS = {
    "abduction": Joint(lower=-0.4, upper=0.7, stance=0.08, reach=0.25),
    "hip": Joint(lower=-0.8, upper=1.8, stance=0.57, reach=0.5),
    "knee": Joint(lower=-2.6, upper=-0.2, stance=-1.1, reach=0.6),
}
_SPLAY, _HIP, _KNEE = (joint.stance for joint in JOINTS.values())
_LEG_LENGTH = THIGH_LENGTH * math.cos(_HIP) + CALF_LENGTH * math.cos(_HIP + _KNEE)
STANCE_HEIGHT = _LEG_LENGTH * math.cos(_SPLAY) - THIGH_OFFSET * math.sin(_SPLAY) + FOOT_RADIUS

ALONG_Y, ALONG_Z = (math.pi / 2, 0.0, 0.0), (0.0, 0.0, 0.0)


class Solid(NamedTuple):
    """A link's shape, for collisions and inertia."""

    mass: float
    kind: str
    size: tuple[float, ...]  # box: x, y, z; cylinder and capsule: radius, length; sphere: radius
    centre: Vector = (0.0, 0.0, 0.0)
    tilt: Vector = ALONG_Z

    @property
    def inertia(self) -> Vector:
        """The principal moments in its own frame, at uniform density. A capsule counts as a cylinder."""
        if self.kind == "box":
            x, y, z = (self.mass * side**2 / 12 for side in self.size)
            return y + z, x + z, x + y
        radius = self.size[0]
        if self.kind == "sphere":
            return (0.4 * self.mass * radius**2,) * 3
        across = self.mass * (3 * radius**2 + self.size[1] ** 2) / 12
        return across, across, self.mass * radius**2 / 2


SOLIDS = {
    "trunk": Solid(22.0, "box", (0.6, 0.22, 0.18)),
    "shoulder": Solid(1.5, "cylinder", (0.055, 0.12), tilt=ALONG_Y),
    "thigh": Solid(1.6, "capsule", (0.035, THIGH_LENGTH), (0, 0, -THIGH_LENGTH / 2)),
    "calf": Solid(0.55, "capsule", (0.02, CALF_LENGTH - 0.04), (0, 0, 0.02 - CALF_LENGTH / 2)),
    "foot": Solid(0.15, "sphere", (FOOT_RADIUS,)),
}


def link_ids(bullet: Bullet, body: int, *joints: str) -> list[int]:
    """Return the ids of the named joints, leg by leg."""
    return bullet.joint_ids(body, [f"{leg}_{joint}" for leg in LEGS for joint in joints])


def load(bullet: Bullet, position: Vector = ORIGIN, fixed: bool = True, visual: bool = False) -> int:
    """Add Aida to a world and return her body id. She has visual shapes if `visual`, and else collision shapes."""
    flags = pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_MAINTAIN_LINK_ORDER
    flags |= pybullet.URDF_IGNORE_COLLISION_SHAPES if visual else pybullet.URDF_IGNORE_VISUAL_SHAPES
    with tempfile.TemporaryDirectory() as folder:
        robot = _urdf_tree()
        path = Path(folder, "aida.urdf")
        if visual:
            _add_visuals(robot, Path(folder))
        indent(robot)  # PyBullet breaks a line of over 8,192 characters, even within a word
        ElementTree(robot).write(path)
        return int(bullet.loadURDF(str(path), position, useFixedBase=fixed, flags=flags))


def urdf_text() -> str:
    indent(robot := _urdf_tree())
    return tostring(robot, "unicode")


def _urdf_tree() -> Element:
    robot = Element("robot", name="aida")
    _add_link(robot, "trunk", SOLIDS["trunk"])
    for leg, (front, left) in LEGS.items():
        parent = "trunk"
        for name, part, origin, axis in (
            ("abduction", "shoulder", (SHOULDER[0] * front, SHOULDER[1] * left, 0), (left, 0, 0)),
            ("hip", "thigh", (0, THIGH_OFFSET * left, 0), (0, 1, 0)),
            ("knee", "calf", (0, 0, -THIGH_LENGTH), (0, 1, 0)),
            ("ankle", "foot", (0, 0, -CALF_LENGTH), None),
        ):
            _add_link(robot, f"{leg}_{part}", SOLIDS[part])
            joint = _add_joint(robot, f"{leg}_{name}", parent, f"{leg}_{part}", origin)
            if axis:
                lower, upper, *_ = JOINTS[name]
                joint.set("type", "revolute")
                add(joint, "axis", xyz=axis)
                add(joint, "limit", lower=lower, upper=upper, effort=MAX_TORQUE, velocity=MAX_JOINT_SPEED)
            parent = f"{leg}_{part}"
    return robot


def _add_visuals(robot: Element, mesh_folder: Path) -> None:
    """Add each shell as a separate link, since PyBullet's window gives a link only one colour."""
    for name in [link.attrib["name"] for link in robot.findall("link")]:
        for index, shell in enumerate(shells(name.rpartition("_")[2], THIGH_LENGTH, CALF_LENGTH)):
            shell_name = f"{name}_shell{index}"
            shell.write_obj(mesh_folder / f"{shell_name}.obj")
            visual = add(_add_link(robot, shell_name, Solid(0.0, "sphere", (0.01,))), "visual")
            add(visual, "origin", rpy=(0, shell.pitch, 0))
            add(add(visual, "geometry"), "mesh", filename=f"{shell_name}.obj")
            add(add(visual, "material", name=shell.colour), "color", rgba=(*COLOURS[shell.colour], 1))
            _add_joint(robot, shell_name, name, shell_name, shell.centre)


def _add_link(robot: Element, name: str, solid: Solid) -> Element:
    link = add(robot, "link", name=name)
    inertial, collision = add(link, "inertial"), add(link, "collision")
    for element in (inertial, collision):
        add(element, "origin", xyz=solid.centre, rpy=solid.tilt)
    xx, yy, zz = solid.inertia
    add(inertial, "mass", value=solid.mass)
    add(inertial, "inertia", ixx=xx, iyy=yy, izz=zz, ixy=0, ixz=0, iyz=0)
    size = {"size": solid.size} if solid.kind == "box" else dict(zip(("radius", "length"), solid.size, strict=False))
    add(add(collision, "geometry"), solid.kind, **size)
    return link


def _add_joint(robot: Element, name: str, parent: str, child: str, origin: Vector) -> Element:
    joint = add(robot, "joint", name=name, type="fixed")
    add(joint, "parent", link=parent)
    add(joint, "child", link=child)
    add(joint, "origin", xyz=origin)
    return joint

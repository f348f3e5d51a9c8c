"""Writes the robot as the URDF that both simulators load: 13 bodies, four foot points, and convex meshes."""

import contextlib
import math
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, indent

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from canter.envs.legged.urdf_writing import add
from canter.envs.quadruped.anatomy import LEGS, Anatomy
from canter.envs.quadruped.bodies import Body
from canter.envs.quadruped.urdf import SIZES, Shape

PARTS = ("shoulder", "thigh", "calf")
# Each joint has the name of the link that it moves.
MOTORS = [f"{leg}_{part}" for leg in LEGS for part in PARTS]
CALVES, FEET = ([f"{leg}_{part}" for leg in LEGS] for part in ("calf", "foot"))
LINKS = ["base", "trunk", *(f"{leg}_{part}" for leg in LEGS for part in (*PARTS, "foot"))]
NEGLIGIBLE = 1e-6
COLOURS = {"trunk": (1.0, 0.52, 0.1), "shoulder": (0.24, 0.26, 0.31), "thigh": (0.98,) * 3, "calf": (0.24, 0.26, 0.31)}


@contextlib.contextmanager
def urdf_file(anatomy: Anatomy, visual: bool = False, meshes: Mapping[str, Path] | None = None) -> Iterator[str]:
    """It has collision shapes, or else visual ones. Without the files of `meshes`, those are the collision shapes."""
    with tempfile.TemporaryDirectory() as name:
        folder, robot = Path(name), Element("robot", name="quadruped")

        def add_body(name: str, body: Body, pivot: np.ndarray) -> None:
            link = _add_link(robot, name, body.mass, body.centre - pivot, body.inertia)
            is_own = visual and meshes is not None and bool(body.visuals)
            for index, shape in enumerate(body.visuals if is_own else body.collisions):
                element = add(link, "visual" if visual else "collision")
                _add_origin(element, shape.pose[:3, 3] - pivot, shape.pose[:3, :3])
                if shape.kind != "mesh":
                    sizes = [shape.size] if shape.kind == "box" else shape.size
                    add(add(element, "geometry"), shape.kind, **dict(zip(SIZES[shape.kind], sizes, strict=True)))
                elif meshes and is_own:
                    add(add(element, "geometry"), "mesh", filename=_copy(meshes[shape.mesh], folder), scale=shape.size)
                else:
                    _write_hull(folder / f"{name}{index}.obj", shape, anatomy)
                    add(add(element, "geometry"), "mesh", filename=folder / f"{name}{index}.obj")
                if visual:
                    colour = (is_own and shape.colour) or (*COLOURS[name.rpartition("_")[2]], 1)
                    add(add(element, "material", name=f"{name}{index}"), "color", rgba=colour)

        # PyBullet gives a base's pose along its principal axes, so the base is a tiny body whose axes are the trunk's.
        _add_link(
            robot,
            "base",
            NEGLIGIBLE * anatomy.trunk.mass,
            np.zeros(3),
            NEGLIGIBLE * np.eye(3) * anatomy.trunk.inertia.trace(),
        )
        add_body("trunk", anatomy.trunk, np.zeros(3))
        _add_joint(robot, "fixed", "base", "trunk", np.zeros(3))
        for leg in anatomy.legs:
            parent, start = "trunk", np.zeros(3)
            for part, joint, body, pivot in zip(PARTS, leg.joints, leg.bodies, leg.pivots, strict=True):
                add_body(child := f"{leg.name}_{part}", body, pivot)
                kind = "revolute" if math.isfinite(joint.lower) else "continuous"
                element = _add_joint(robot, kind, parent, child, pivot - start)
                add(element, "axis", xyz=tuple(joint.axis))
                add(element, "dynamics", damping=joint.damping, friction=joint.friction)
                if kind == "revolute":  # the simulators apply the torque limit themselves
                    add(element, "limit", lower=joint.lower, upper=joint.upper, effort=1e9, velocity=1e9)
                parent, start = child, pivot
            _add_link(robot, f"{leg.name}_foot", 0, np.zeros(3), np.zeros((3, 3)))
            _add_joint(robot, "fixed", parent, f"{leg.name}_foot", leg.foot - start)
        indent(robot)  # PyBullet breaks a line of over 8,192 characters, even within a word
        ElementTree(robot).write(folder / "robot.urdf")
        yield str(folder / "robot.urdf")


def _add_link(robot: Element, name: str, mass: float, centre: np.ndarray, inertia: np.ndarray) -> Element:
    link = add(robot, "link", name=name)
    moments, axes = np.linalg.eigh(inertia)
    # No real body has a moment above the sum of the other two. Rounded figures often do, and PyBullet would drop them.
    moments[0] = max(moments[0], 1.001 * (moments[2] - moments[1]))
    axes = axes * np.linalg.det(axes) if np.ptp(moments) else np.eye(3)
    _add_origin(inertial := add(link, "inertial"), centre, axes)
    add(inertial, "mass", value=mass)
    add(inertial, "inertia", ixx=moments[0], iyy=moments[1], izz=moments[2], ixy=0, ixz=0, iyz=0)
    return link


def _add_joint(robot: Element, kind: str, parent: str, child: str, position: np.ndarray) -> Element:
    joint = add(robot, "joint", name=child, type=kind)
    add(joint, "parent", link=parent)
    add(joint, "child", link=child)
    add(joint, "origin", xyz=tuple(position))
    return joint


def _add_origin(element: Element, position: np.ndarray, turn: np.ndarray) -> None:
    with warnings.catch_warnings(action="ignore"):  # in gimbal lock, the angles still give the right rotation
        add(element, "origin", xyz=tuple(position), rpy=tuple(Rotation.from_matrix(turn).as_euler("xyz")))


def _write_hull(path: Path, shape: Shape, anatomy: Anatomy) -> None:
    points = np.multiply(anatomy.hulls[shape.mesh], shape.size)
    hull, lines = ConvexHull(points, qhull_options="QJ"), [f"v {x} {y} {z}" for x, y, z in points.tolist()]
    for corners, plane in zip(hull.simplices, hull.equations, strict=True):
        first, second, third = points[corners]
        is_anticlockwise = np.cross(second - first, third - first) @ plane[:3] > 0
        lines.append("f {} {} {}".format(*corners[:: 1 if is_anticlockwise else -1] + 1))
    path.write_text("\n".join(lines))


def _copy(mesh: Path, folder: Path) -> Path:
    """PyBullet takes a file's kind from a suffix in lower case."""
    return mesh if mesh.suffix.islower() else Path(shutil.copy(mesh, folder / f"{mesh.stem}{mesh.suffix.lower()}"))

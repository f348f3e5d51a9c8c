"""Joins the links that fixed joints connect into rigid bodies, all in the root's frame with every joint at 0."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from canter.envs.bullet import Vector
from canter.envs.quadruped.urdf import Joint, Link, Shape, Urdf, UrdfError

Hulls = Mapping[str, Sequence[Vector]]
CIRCLE = np.exp(2j * np.pi * np.arange(16) / 16)


@dataclass(frozen=True)
class Body:
    name: str  # of its heaviest link
    joint: Joint | None  # the one that moves it. Here its pose and its unit axis are in the root's frame.
    mass: float
    centre: np.ndarray
    inertia: np.ndarray
    collisions: list[Shape]
    visuals: list[Shape]
    children: list["Body"]

    def moved(self, pose: np.ndarray) -> "Body":
        """Express the body and its children in another frame, in which the present one has that pose."""
        turn = pose[:3, :3]
        return replace(
            self,
            joint=self.joint and self.joint._replace(pose=pose @ self.joint.pose, axis=turn @ self.joint.axis),
            centre=turn @ self.centre + pose[:3, 3],
            inertia=turn @ self.inertia @ turn.T,
            collisions=[shape._replace(pose=pose @ shape.pose) for shape in self.collisions],
            visuals=[shape._replace(pose=pose @ shape.pose) for shape in self.visuals],
            children=[child.moved(pose) for child in self.children],
        )


def rigid_bodies(urdf: Urdf, hulls: Hulls, locked: Collection[str], estimate_inertia: bool) -> Body:
    """Return the root body. The joints that `locked` names count as fixed."""

    def is_fixed(joint: Joint) -> bool:
        joins_the_world = joint.kind == "floating" and joint.parent == urdf.root
        return joint.kind == "fixed" or joint.name in locked or joins_the_world

    at_moving_joints = {link for joint in urdf.joints if not is_fixed(joint) for link in (joint.parent, joint.child)}

    def build(name: str) -> Body:
        link = urdf.links[name]
        if link.collisions and name in at_moving_joints:  # other links are often mere frames or sensors
            link = _with_inertia(link, hulls, estimate_inertia)
        parts, children = [Body(name, None, *link[1:], [])], []
        for joint in [joint for joint in urdf.joints if joint.parent == name]:
            child = build(joint.child)
            if is_fixed(joint):
                parts.append(child.moved(joint.pose))
            else:
                axis = joint.axis / (np.linalg.norm(joint.axis) or 1)
                children.append(replace(child, joint=joint._replace(pose=np.eye(4), axis=axis)).moved(joint.pose))
        return _joined(parts, children)

    return build(urdf.root)


def is_solid(mass: float, inertia: np.ndarray) -> bool:
    return mass > 0 and bool(np.linalg.eigvalsh(inertia).min() > 0)


def outline(shape: Shape, hulls: Hulls) -> tuple[np.ndarray, float]:
    """Return points and a radius. The shape is all that lies within that radius of their convex hull."""
    radius = shape.size[0] if shape.kind in ("sphere", "capsule") else 0.0
    if shape.kind == "mesh":
        points = np.multiply(hulls[shape.mesh], shape.size)
    elif shape.kind == "box":
        points = np.multiply([*itertools.product((-0.5, 0.5), repeat=3)], shape.size)
    elif shape.kind == "sphere":
        points = np.zeros((1, 3))
    else:
        rim = CIRCLE * shape.size[0] if shape.kind == "cylinder" else [0j]
        points = np.array([(each.real, each.imag, end * shape.size[1]) for each in rim for end in (-0.5, 0.5)])
    return points @ shape.pose[:3, :3].T + shape.pose[:3, 3], radius


def _with_inertia(link: Link, hulls: Hulls, estimate: bool) -> Link:
    if link.mass == 0:
        raise UrdfError(f"the link '{link.name}' has no inertia: it needs an <inertial> with a mass.")
    if is_solid(link.mass, link.inertia):
        return link
    if not estimate:
        advice = "Correct its <inertia>, or set estimate_inertia: true to work it out from the link's shape."
        raise UrdfError(f"the link '{link.name}' has no inertia, or one that no body can have. {advice}")
    outlines = [outline(shape, hulls) for shape in link.collisions]
    sides = np.ptp(np.vstack([points + side * radius for points, radius in outlines for side in (-1, 1)]), axis=0)
    return link._replace(inertia=np.diag(sides @ sides - sides**2) * link.mass / 12)  # of its bounding box


def _joined(parts: list[Body], children: list[Body]) -> Body:
    mass = sum(part.mass for part in parts)
    centre = np.average([part.centre for part in parts], axis=0, weights=[p.mass for p in parts] if mass else None)
    inertia = np.zeros((3, 3))
    for part in parts:
        offset = part.centre - centre
        inertia += part.inertia + part.mass * (offset @ offset * np.eye(3) - np.outer(offset, offset))
    return Body(
        max(parts, key=lambda part: part.mass).name,
        None,
        mass,
        centre,
        inertia,
        [shape for part in parts for shape in part.collisions],
        [shape for part in parts for shape in part.visuals],
        [*children, *(child for part in parts for child in part.children)],
    )

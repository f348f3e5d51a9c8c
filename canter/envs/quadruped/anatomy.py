"""Finds a robot's trunk, its four legs, their feet, and which way it faces."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from canter.common.errors import did_you_mean
from canter.envs.quadruped.bodies import Body, Hulls, is_solid, outline, rigid_bodies
from canter.envs.quadruped.description import Description
from canter.envs.quadruped.leg import Leg
from canter.envs.quadruped.urdf import Joint, UrdfError, parse_urdf

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
DIRECTIONS: dict[Axis, np.ndarray] = dict(zip(get_args(Axis), np.vstack([np.eye(3), -np.eye(3)]), strict=True))
# The order is that of actions and observations.
LEGS = ("front_left", "front_right", "rear_left", "rear_right")
FRONT = re.compile(r"front|(?<![a-z])(f[lr]|[lr]f)(?![a-z])", re.IGNORECASE)
NEEDED = "Canter needs four legs with three revolute joints each"


@dataclass(frozen=True)
class Anatomy:
    """All in the trunk's frame, whose origin is its centre of mass, with x forward and z up."""

    name: str
    trunk: Body
    legs: list[Leg]
    hulls: Hulls
    forward: Axis  # in the frame of the URDF's root link
    up: Axis
    locked: list[str]  # the joints that are held at 0

    @property
    def joints(self) -> list[Joint]:
        return [joint for leg in self.legs for joint in leg.joints]

    @property
    def mass(self) -> float:
        return self.trunk.mass + sum(body.mass for leg in self.legs for body in leg.bodies)

    @property
    def leg_length(self) -> float:
        return float(np.mean([leg.lengths.sum() for leg in self.legs]))


def find_anatomy(
    description: Description,
    locked_joints: Sequence[str] = (),
    forward: Axis | None = None,
    up: Axis | None = None,
    estimate_inertia: bool = False,
) -> Anatomy:
    urdf, hulls = parse_urdf(description.urdf), description.hulls
    names = [joint.name for joint in urdf.joints]
    if unknown := [name for name in locked_joints if name not in names]:
        raise UrdfError(
            f"locked_joints names '{unknown[0]}', and it has no such joint.{did_you_mean(unknown[0], names)}"
        )
    others = _other_limbs(rigid_bodies(urdf, hulls, locked_joints, estimate_inertia))
    locked = [*locked_joints, *(joint.name for limb in others for joint in _joints(limb))]
    trunk = rigid_bodies(urdf, hulls, locked, estimate_inertia)
    for body in _descendants(trunk):
        _check(body)
    hips = np.array([_joints(limb)[0].pose[:3, 3] for limb in trunk.children])
    for body in _descendants(trunk):
        _check_size(body, hulls, float(np.ptp(hips, axis=0).max()))
    feet = np.array([_foot([*_descendants(limb)][-1], hulls) for limb in trunk.children])
    up = up or _up(hips, feet)
    forward = forward or _forward(hips, [_joints(limb)[0].name for limb in trunk.children], up)
    if forward[-1] == up[-1]:
        raise UrdfError(f"forward and up are both along {up[-1]}. Set both.")
    pose = np.eye(4)
    pose[:3, :3] = DIRECTIONS[forward], np.cross(DIRECTIONS[up], DIRECTIONS[forward]), DIRECTIONS[up]
    pose[:3, 3] = -pose[:3, :3] @ trunk.centre
    trunk, legs = trunk.moved(pose), dict[str, Leg]()
    for limb, (ahead, left, _) in zip(trunk.children, (hips - hips.mean(axis=0)) @ pose[:3, :3].T, strict=True):
        name, bodies = LEGS[2 * int(ahead < 0) + int(left < 0)], [*_descendants(limb)]
        if name in legs:
            both = f"the joints '{legs[name].joints[0].name}' and '{_joints(limb)[0].name}' are both"
            advice = "Set those. If the root link's axes are askew to the trunk, add a root whose fixed joint turns it."
            raise UrdfError(f"{both} at the {name.replace('_', ' ')}, if forward is {forward} and up is {up}. {advice}")
        legs[name] = Leg(name, _joints(limb), bodies, _foot(bodies[-1], hulls))
    return Anatomy(urdf.name, replace(trunk, children=[]), [legs[name] for name in LEGS], hulls, forward, up, locked)


def _descendants(body: Body) -> Iterator[Body]:
    yield body
    for child in body.children:
        yield from _descendants(child)


def _joints(limb: Body) -> list[Joint]:
    return [body.joint for body in _descendants(limb) if body.joint]


def _is_leg(limb: Body) -> bool:
    return [len(body.children) for body in _descendants(limb)] == [1, 1, 0]


def _other_limbs(trunk: Body) -> list[Body]:
    """Return an arm, a head or a tail, if there are four legs besides."""
    legs = [f"'{_joints(limb)[0].name}'" for limb in trunk.children if _is_leg(limb)]
    others = [limb for limb in trunk.children if not _is_leg(limb)]
    if len(legs) == 4:
        return others
    if len(legs) > 4 or not others:
        found = f"{len(legs)} legs, which start at the joints {', '.join(legs)}" if legs else "no joint that moves"
        advice = " List the joints of any other limb in locked_joints." * (len(legs) > 4)
        raise UrdfError(f"the link '{trunk.name}' has {found}. {NEEDED}.{advice}")
    bodies, joints = [*_descendants(others[0])], _joints(others[0])
    if forks := [body.joint for body in bodies if body.joint and len(body.children) > 1]:
        problem = f"the joint '{forks[0].name}' carries several limbs. If it is a spine, list it in locked_joints"
    elif joints[-1].kind == "continuous" and len(joints) != 2:
        problem = f"the joint '{joints[-1].name}' turns a wheel"
    else:
        problem = f"the limb from the joint '{joints[0].name}' to '{joints[-1].name}' has {len(joints)} that move"
    raise UrdfError(f"{problem}. {NEEDED}.")


def _check(body: Body) -> None:
    if not is_solid(body.mass, body.inertia):
        raise UrdfError(f"the link '{body.name}' has no inertia: it needs an <inertial> with a mass and an <inertia>.")
    if (joint := body.joint) is None:
        return
    for is_wrong, problem in (
        (joint.kind not in ("revolute", "continuous"), f"is {joint.kind}. {NEEDED}"),
        (joint.mimics, "mimics another, and Canter needs a motor in each"),
        (not joint.axis.any(), "has an axis of length 0"),
        (joint.lower > math.tau or joint.upper < -math.tau, "has limits beyond a whole turn. Give them in radians"),
        (joint.lower >= joint.upper, "cannot move, since its <limit> has no upper above its lower"),
    ):
        if is_wrong:
            raise UrdfError(f"the joint '{joint.name}' {problem}.")


def _check_size(body: Body, hulls: Hulls, between_hips: float) -> None:
    for shape in body.collisions:
        if shape.kind == "mesh" and (size := np.ptp(outline(shape, hulls)[0], axis=0).max()) > 20 * between_hips:
            advice = 'If it is in millimetres, give it scale="0.001 0.001 0.001".'
            raise UrdfError(f"the mesh '{shape.mesh}' of the link '{body.name}' is {size:.3g} m long. {advice}")


def _foot(calf: Body, hulls: Hulls) -> np.ndarray:
    """The centre of the sphere that lies farthest from the knee, or else the middle of the calf's tip."""
    if not calf.collisions:
        raise UrdfError(f"the link '{calf.name}' has no <collision>, so it has no foot to stand on.")
    (knee,) = _joints(calf)
    outlines = [outline(shape, hulls) for shape in calf.collisions]
    points = np.vstack([points for points, _ in outlines])
    radii = np.concatenate([np.full(len(points), radius) for points, radius in outlines])
    reaches = np.linalg.norm(np.cross(points - knee.pose[:3, 3], knee.axis), axis=1) + radii
    farthest = reaches.argmax()
    tip = points[[farthest] if radii[farthest] else reaches > 0.95 * reaches[farthest]].mean(axis=0)
    if np.linalg.norm(np.cross(tip - knee.pose[:3, 3], knee.axis)) < reaches[farthest] / 2:
        raise UrdfError(f"the joint '{knee.name}' turns a wheel, since '{calf.name}' is centred on it. {NEEDED}.")
    return np.asarray(tip)


def _up(hips: np.ndarray, feet: np.ndarray) -> Axis:
    """The hips lie in a level plane, and the legs hang down. Since z is usual, only clearly raised legs make it -z."""
    index, legs = int(np.ptp(hips, axis=0).argmin()), feet - hips
    clearly = np.linalg.norm(legs, axis=1).mean() / 3 if index == 2 else 0
    return list(DIRECTIONS)[index + 3 * bool(legs[:, index].mean() > clearly)]


def _forward(hips: np.ndarray, names: list[str], up: Axis) -> Axis:
    """It is x, as in ROS, unless the trunk is clearly longer another way. Only names can tell its two ends apart."""
    spreads = np.ptp(hips, axis=0) * (1.2, 1, 1)
    index = max([index for index in range(3) if "xyz"[index] != up[-1]], key=lambda index: spreads[index])
    in_front = [bool(FRONT.search(name)) for name in names]
    return list(DIRECTIONS)[index + 3 * bool((hips - hips.mean(axis=0))[in_front, index].sum() < -1e-6)]

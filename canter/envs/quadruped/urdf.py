"""Reads a URDF's text into links and joints. Units are m, kg and rad, and a pose is a 4x4 matrix."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from canter.common.errors import CanterError

# The attributes that hold each kind of shape's size, with how many numbers each has.
SIZES = {
    "box": {"size": 3},
    "sphere": {"radius": 1},
    "cylinder": {"radius": 1, "length": 1},
    "capsule": {"radius": 1, "length": 1},
    "mesh": {"scale": 3},
}
JOINT_KINDS = ("revolute", "continuous", "prismatic", "fixed", "floating", "planar")


class UrdfError(CanterError):
    pass


@contextlib.contextmanager
def naming(file: str) -> Iterator[None]:
    try:
        yield
    except UrdfError as error:
        raise UrdfError(f"{file}: {error}") from None


class Shape(NamedTuple):
    kind: str
    size: tuple[float, ...]  # as in SIZES
    pose: np.ndarray
    mesh: str = ""  # the file's name, as the URDF has it
    colour: tuple[float, ...] | None = None


class Link(NamedTuple):
    name: str
    mass: float
    centre: np.ndarray  # of mass
    inertia: np.ndarray  # about the centre, in the link's axes
    collisions: list[Shape]
    visuals: list[Shape]


class Joint(NamedTuple):
    name: str
    kind: str
    parent: str
    child: str
    pose: np.ndarray  # in the parent's frame
    axis: np.ndarray
    lower: float
    upper: float
    effort: float  # 0 if the URDF has none
    damping: float
    friction: float
    mimics: bool


class Urdf(NamedTuple):
    name: str
    root: str
    links: dict[str, Link]
    joints: list[Joint]


def parse_urdf(text: str) -> Urdf:
    try:
        robot = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise UrdfError(f"it is not valid XML: {error}.") from None
    if robot.tag != "robot":
        raise UrdfError(f"it is not a URDF, since its root element is <{robot.tag}> and not <robot>.")
    if any("xacro" in element.tag for element in robot.iter()):
        raise UrdfError("it has xacro macros. Expand them first, with `xacro FILE -o robot.urdf`.")
    colours = {each.get("name"): each.find("color") for each in robot.iterfind(".//material[color]")}
    links = [_link(each, colours) for each in robot.findall("link")]
    joints = [_joint(each) for each in robot.findall("joint")]
    return Urdf(robot.get("name", "robot"), _root(links, joints), {link.name: link for link in links}, joints)


def _root(links: list[Link], joints: list[Joint]) -> str:
    """Check that the links form one tree."""
    names, children = [link.name for link in links], [joint.child for joint in joints]
    for problem, each in (
        ("two links are named", names),
        ("two joints are named", [joint.name for joint in joints]),
        ("a closed chain is not supported, and two joints move the link", children),
    ):
        if repeated := [name for name in each if each.count(name) > 1]:
            raise UrdfError(f"{problem} '{repeated[0]}'.")
    for joint in joints:
        if unknown := {joint.parent, joint.child}.difference(names):
            raise UrdfError(f"the joint '{joint.name}' names the link '{min(unknown)}', which does not exist.")
    roots = [name for name in names if name not in children]
    if not roots:
        raise UrdfError("it has no root link.")
    root = max(roots, key=[joint.parent for joint in joints].count)
    joined = [root]
    for name in joined:
        joined += [joint.child for joint in joints if joint.parent == name]
    if apart := [name for name in names if name not in joined]:
        raise UrdfError(f"no joint connects the link '{apart[0]}' to '{root}'.")
    return root


def _link(link: Element, colours: dict[str | None, Element | None]) -> Link:
    name, inertial = link.get("name", ""), link.find("inertial")
    owner = f"the link '{name}'"
    (mass,) = _numbers(link.find("inertial/mass"), "value", owner, [0])
    if mass < 0:
        raise UrdfError(f"{owner} has a negative mass.")
    moments = [f"i{min(row, column)}{max(row, column)}" for row in "xyz" for column in "xyz"]
    inertia = np.reshape([_numbers(link.find("inertial/inertia"), each, owner, [0]) for each in moments], (3, 3))
    pose = _pose(inertial, owner)
    collisions, visuals = (
        [_shape(each, owner, colours) for each in link.findall(tag)] for tag in ("collision", "visual")
    )
    return Link(name, mass, pose[:3, 3], pose[:3, :3] @ inertia @ pose[:3, :3].T, collisions, visuals)


def _shape(element: Element, owner: str, colours: dict[str | None, Element | None]) -> Shape:
    geometry = element.find("geometry/*")
    if geometry is None or geometry.tag not in SIZES:
        raise UrdfError(f"{owner} has a <{element.tag}> whose geometry is not one of {', '.join(SIZES)}.")
    is_mesh = geometry.tag == "mesh"
    sizes = SIZES[geometry.tag].items()
    size = tuple(number for key, count in sizes for number in _numbers(geometry, key, owner, [is_mesh] * count))
    if element.tag == "collision" and not all(each != 0 if is_mesh else each > 0 for each in size):
        raise UrdfError(f"{owner} has a {geometry.tag} without a positive {' and '.join(SIZES[geometry.tag])}.")
    material, colour = element.find("material"), element.find("material/color")
    if material is not None and colour is None:
        colour = colours.get(material.get("name"))
    rgba = None if colour is None else tuple(_numbers(colour, "rgba", owner, [1, 1, 1, 1]))
    return Shape(geometry.tag, size, _pose(element, owner), geometry.get("filename", ""), rgba)


def _joint(joint: Element) -> Joint:
    name, kind, limit = joint.get("name", ""), joint.get("type"), joint.find("limit")
    owner = f"the joint '{name}'"
    if kind not in JOINT_KINDS:
        raise UrdfError(f"{owner} has the type {kind!r}, which is not one of {', '.join(JOINT_KINDS)}.")
    parent, child = ("" if each is None else each.get("link", "") for each in map(joint.find, ("parent", "child")))
    axis = np.array(_numbers(joint.find("axis"), "xyz", owner, [1, 0, 0]))
    (lower,), (upper,), (effort,) = (_numbers(limit, key, owner, [0]) for key in ("lower", "upper", "effort"))
    (damping,), (friction,) = (_numbers(joint.find("dynamics"), key, owner, [0]) for key in ("damping", "friction"))
    if kind == "continuous":
        lower, upper = -math.inf, math.inf
    pose, mimics = _pose(joint, owner), joint.find("mimic") is not None
    return Joint(name, kind, parent, child, pose, axis, lower, upper, max(effort, 0), damping, friction, mimics)


def _pose(element: Element | None, owner: str) -> np.ndarray:
    origin, pose = None if element is None else element.find("origin"), np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", _numbers(origin, "rpy", owner, [0, 0, 0])).as_matrix()
    pose[:3, 3] = _numbers(origin, "xyz", owner, [0, 0, 0])
    return pose


def _numbers(element: Element | None, key: str, owner: str, default: list[float]) -> list[float]:
    if element is None or (text := element.get(key)) is None:
        return list(map(float, default))
    try:
        numbers = list(map(float, text.split()))
    except ValueError:
        numbers = []
    if len(numbers) != len(default) or not all(map(math.isfinite, numbers)):
        wanted = "a number" if len(default) == 1 else f"{len(default)} numbers"
        raise UrdfError(f'{owner} has <{element.tag} {key}="{text}">, which is not {wanted}.')
    return numbers

"""A robot's description: all that simulating it needs, as plain data that a checkpoint can hold."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import numpy as np
import pybullet
import pybullet_data
import pydantic

from canter.envs.aida import model as aida
from canter.envs.bullet import Bullet, Vector
from canter.envs.quadruped.urdf import Urdf, UrdfError, naming, parse_urdf

AIDA = "aida"
MESH_SUFFIXES = (".stl", ".obj", ".dae")
HULL_DIRECTIONS = 200  # a hull keeps the vertex that lies farthest in each


class Proportions(pydantic.BaseModel, frozen=True):
    """The defaults, in terms of the robot's weight W and its legs' length L, so that all sizes move alike."""

    stiffness: float = 1.0  # in W L per rad
    damping_seconds: float = 0.036  # kd over kp
    least_damping_seconds: float = 0.013  # if a light link needs a shorter time step for this much, it gets one
    gait_period: float = 1.3  # in sqrt(L / gravity)
    step_height: float = 0.13  # in L


VERSION_1_PROPORTIONS = Proportions(
    stiffness=1.3, damping_seconds=0.025, least_damping_seconds=0, gait_period=1.4, step_height=0.1
)


class Description(pydantic.BaseModel, frozen=True):
    format_version: Literal[2] = 2
    urdf: str  # its text
    hulls: dict[str, list[Vector]] = {}  # the convex hull of each collision mesh, by its name in the URDF
    digests: dict[str, str] = {}  # the SHA-256 of each mesh file
    proportions: Proportions = Proportions()  # stored, since a policy needs the motors that it was trained with

    @pydantic.model_validator(mode="before")
    @classmethod
    def _migrate(cls, data: Any) -> Any:
        is_first = isinstance(data, dict) and data.get("format_version") == 1
        return data | {"format_version": 2, "proportions": VERSION_1_PROPORTIONS} if is_first else data

    @property
    def sha256(self) -> str:
        """A digest of the URDF and its meshes. It does not depend on where they are."""
        return hashlib.sha256(self.model_dump_json(include={"urdf", "digests"}).encode()).hexdigest()


def find_urdf(name: str) -> Path | None:
    """Look in `pybullet_data` too, as PyBullet's examples do."""
    paths = Path(name).expanduser(), Path(pybullet_data.getDataPath(), name)
    return next((path.absolute() for path in paths if path.is_file()), None)


def read_description(name: str) -> Description:
    if name == AIDA:
        return Description(urdf=aida.urdf_text())
    with naming(name):
        if (path := find_urdf(name)) is None:
            raise UrdfError("there is no such file.")
        return _read(path)


def _read(path: Path) -> Description:
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UrdfError(f"it cannot be read as UTF-8 text: {error}.") from None
    urdf = parse_urdf(text)
    files, hulls = mesh_files(urdf, path), {}
    for link in urdf.links.values():
        for mesh in [shape.mesh for shape in link.collisions if shape.kind == "mesh" and shape.mesh not in hulls]:
            hulls[mesh] = _hull(files[mesh], link.name)
    return Description(urdf=text, hulls=hulls, digests={mesh: digest_of(file) for mesh, file in files.items()})


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def mesh_files(urdf: Urdf, path: Path) -> dict[str, Path]:
    """Find the file of each mesh that the URDF at `path` names."""
    files = {}
    for link in urdf.links.values():
        for mesh in [shape.mesh for shape in link.collisions + link.visuals if shape.kind == "mesh"]:
            if (file := next(filter(Path.is_file, _places(mesh, path)), None)) is None:
                raise UrdfError(f"the mesh '{mesh}' of the link '{link.name}' is missing.")
            if file.suffix.lower() not in MESH_SUFFIXES:
                raise UrdfError(f"the mesh '{mesh}' of the link '{link.name}' is not an STL, OBJ or DAE file.")
            files[mesh] = file
    return files


def _places(mesh: str, urdf: Path) -> list[Path]:
    mesh = mesh.replace("\\", "/")
    if mesh.startswith("package://"):
        # A ROS package is a folder above the URDF, perhaps renamed, or lies beside one.
        package, _, rest = mesh.removeprefix("package://").partition("/")
        return [*(folder / package / rest for folder in urdf.parents), *(folder / rest for folder in urdf.parents[:2])]
    return [urdf.parent / (unquote(mesh.removeprefix("file://")) if mesh.startswith("file://") else mesh)]


def _hull(file: Path, link: str) -> list[Vector]:
    """PyBullet reads DAE files only as part of a URDF."""
    bullet = Bullet()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"mesh{file.suffix.lower()}")
        copy.write_bytes(file.read_bytes())
        geometry = f'<collision><geometry><mesh filename="{copy.name}"/></geometry></collision>'
        inertial = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'
        (path := Path(folder, "mesh.urdf")).write_text(
            f'<robot name="a"><link name="a">{inertial}{geometry}</link></robot>'
        )
        try:
            vertices = np.reshape(bullet.getMeshData(bullet.loadURDF(str(path)))[1], (-1, 3))
        except pybullet.error:
            vertices = np.zeros((0, 3))
    bullet.close()
    if len(vertices) < 4:
        raise UrdfError(
            f"PyBullet cannot read the mesh '{file.name}' of the link '{link}'. An STL file must be binary."
        )
    height, turn = np.linspace(-1, 1, HULL_DIRECTIONS), np.arange(HULL_DIRECTIONS) * np.pi * (3 - np.sqrt(5))
    across = np.sqrt(1 - height**2)
    directions = np.vstack(
        [np.column_stack([across * np.cos(turn), across * np.sin(turn), height]), np.eye(3), -np.eye(3)]
    )
    return [(x, y, z) for x, y, z in vertices[np.unique((vertices @ directions.T).argmax(axis=0))].tolist()]

"""A separate PyBullet connection for each env, so that many envs can share a process."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pybullet

from canter.common.errors import CanterError
from canter.envs.display import has_display

Vector = tuple[float, float, float]
ORIGIN = (0, 0, 0)
UPRIGHT = (0, 0, 0, 1)  # the identity quaternion
NO_SHAPE = -1


class Link(NamedTuple):
    mass: float
    collision_shape: int
    visual_shape: int
    parent: int  # 0 is the base, and n is the nth link
    joint_type: int
    joint_axis: Vector
    position: Vector = ORIGIN  # in the parent's frame


class Bullet:
    """The `pybullet` module with every function bound to one connection.

    PyBullet's own BulletClient prints to stdout and binds the function anew at each call.
    """

    def __init__(self, window: bool = False) -> None:
        if window and not has_display():
            # PyBullet would exit the whole process.
            raise CanterError("render_mode 'human' needs a display, and DISPLAY is not set. Use 'rgb_array'.")
        self._id = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
        self._disconnect = weakref.finalize(self, _disconnect, self._id)

    def __getattr__(self, name: str) -> Any:
        function = getattr(pybullet, name)
        if not self._disconnect.alive:
            # PyBullet reuses ids, so the call would reach another env's world.
            raise RuntimeError("this env is closed")
        bound = functools.partial(function, physicsClientId=self._id)
        setattr(self, name, bound)
        return bound

    def create_body(self, links: Sequence[Link], *base: object) -> int:
        """Add a multibody and return its id. `base` holds the first arguments of `createMultiBody`."""
        return self.createMultiBody(
            *base,
            linkMasses=[link.mass for link in links],
            linkCollisionShapeIndices=[link.collision_shape for link in links],
            linkVisualShapeIndices=[link.visual_shape for link in links],
            linkPositions=[link.position for link in links],
            linkOrientations=[UPRIGHT] * len(links),
            linkInertialFramePositions=[ORIGIN] * len(links),
            linkInertialFrameOrientations=[UPRIGHT] * len(links),
            linkParentIndices=[link.parent for link in links],
            linkJointTypes=[link.joint_type for link in links],
            linkJointAxis=[link.joint_axis for link in links],
        )

    def joint_ids(self, body: int, names: Sequence[str]) -> list[int]:
        """A joint's id is also that of the link that it moves."""
        ids = {self.getJointInfo(body, index)[1].decode(): index for index in range(self.getNumJoints(body))}
        return [ids[name] for name in names]

    def render(self, *camera: object, **options: object) -> tuple[np.ndarray, np.ndarray]:
        """Call `getCameraImage` with the software renderer. Returns the RGBA image, and each pixel's body id."""
        width, height, rgba, _, bodies = self.getCameraImage(
            *camera, lightSpecularCoeff=0.0, renderer=pybullet.ER_TINY_RENDERER, **options
        )
        return np.array(rgba, np.uint8).reshape(height, width, 4), np.reshape(bodies, (height, width))

    def close(self) -> None:
        self._disconnect()
        for name in [name for name in vars(self) if not name.startswith("_")]:
            delattr(self, name)


def _disconnect(connection: int) -> None:
    if pybullet.isConnected(connection):
        pybullet.disconnect(connection)

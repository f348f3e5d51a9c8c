"""A PyBullet connection of one's own, so that many envs can share a process."""

import functools
import weakref
from typing import Any

import pybullet

from canter.common.errors import CanterError
from canter.envs.display import has_display


class Bullet:
    """The `pybullet` module with every function bound to one connection.

    PyBullet's own BulletClient prints to stdout and binds the function anew at each call.
    """

    def __init__(self, window: bool = False) -> None:
        if window and not has_display():
            # Left to itself, PyBullet would end the whole process.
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

    def close(self) -> None:
        self._disconnect()
        for name in [name for name in vars(self) if not name.startswith("_")]:
            delattr(self, name)


def _disconnect(connection: int) -> None:
    if pybullet.isConnected(connection):
        pybullet.disconnect(connection)

"""Chooses an OpenGL back end that works for MuJoCo's images. Its default, GLFW, needs a display."""

import contextlib
import functools
import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from canter.common.errors import CanterError
from canter.envs.display import has_display

HEADLESS_BACK_ENDS = ("egl", "osmesa")
PROBE = """
import os, mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100)
os._exit(0)
"""
PROBE_SECONDS = 60
ADVICE = (
    "MuJoCo cannot render here, since neither a display, EGL nor OSMesa works. "
    "On Debian or Ubuntu, run: sudo apt-get install libosmesa6"
)


def make_with_opengl(source: str | Callable[..., Any], /, **kwargs: Any) -> Any:
    """Make an env from its id or factory, with a working OpenGL back end for MuJoCo. MUJOCO_GL is always kept."""
    make = functools.partial(gym.make, source) if isinstance(source, str) else source
    if sys.platform != "linux" or kwargs.get("render_mode") in (None, "human", "ansi"):
        return make(**kwargs)
    # Choose both before and after: one env renders in its constructor, and another imports MuJoCo only there.
    is_ready = _choose_back_end()
    try:
        env = make(**kwargs)
    except Exception as error:
        if not is_ready and isinstance(error, sys.modules["mujoco"].FatalError):
            raise CanterError(ADVICE) from None
        raise
    if not _choose_back_end() and _simulates_with_mujoco(env):
        env.close()
        raise CanterError(ADVICE)
    return env


def _choose_back_end() -> bool:
    """Select a back end. Returns False if MuJoCo is imported and none works."""
    mujoco: Any = sys.modules.get("mujoco")
    if mujoco is None or os.environ.get("MUJOCO_GL"):
        return True
    if has_display() and _works("glfw"):
        return True
    if (name := next(filter(_works, HEADLESS_BACK_ENDS), None)) is None:
        return False
    os.environ["MUJOCO_GL"] = name  # Gymnasium reads it at the first frame
    # MuJoCo's own Renderer read it at import.
    renderer = sys.modules[mujoco.Renderer.__module__]
    mujoco.GLContext = renderer.gl_context.GLContext = importlib.import_module(f"mujoco.{name}").GLContext
    return True


@functools.cache
def _works(back_end: str) -> bool:
    """Try a back end in a subprocess, since PyOpenGL keeps the first one that it loads, and a driver may crash."""
    variables = os.environ | {"MUJOCO_GL": back_end, "PYTHONPATH": os.pathsep.join(sys.path)}
    with contextlib.suppress(subprocess.TimeoutExpired):
        probe = subprocess.run([sys.executable, "-c", PROBE], env=variables, capture_output=True, timeout=PROBE_SECONDS)
        return probe.returncode == 0
    return False


def _simulates_with_mujoco(env: gym.Env[Any, Any]) -> bool:
    return any(
        isinstance(value, sys.modules["mujoco"].MjModel) for value in vars(getattr(env, "unwrapped", env)).values()
    )

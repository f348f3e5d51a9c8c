"""Process-wide settings of JAX, which must be made before its first computation, and its devices."""

import importlib.metadata
import os
from typing import Any

import platformdirs

from canter.errors import CanterError


def has_gpu_support() -> bool:
    """It is answered without importing JAX."""
    return any("cuda" in plugin.name for plugin in importlib.metadata.entry_points(group="jax_plugins"))


def start(threads: int) -> None:
    import jax

    # XLA sizes its thread pool from this, once in a process.
    os.environ["PJRT_NPROC"] = str(threads)
    # Or JAX would take three quarters of a GPU's memory, and leave none for torch or for a second run.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if has_gpu_support():
        jax.config.update("jax_default_matmul_precision", "highest")  # float32, as in torch
    else:
        jax.config.update("jax_platforms", "cpu")
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("canter") / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def find_device(name: str) -> Any:
    """By torch's name for it: cpu, cuda or cuda:1."""
    import jax

    platform, _, index = name.partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        raise CanterError(f"JAX cannot use the device '{name}': {str(error).splitlines()[0]}") from None

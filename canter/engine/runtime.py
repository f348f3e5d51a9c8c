"""Process-wide settings of JAX, which must be made before its first computation, and its devices."""

import importlib.metadata
import os
from typing import Any

import platformdirs

from canter.common.allocator import keep_freed_memory
from canter.common.errors import CanterError

_platforms_before: dict[str, str | None] = {}  # JAX's setting, while a CPU run overrides it


def has_gpu_support() -> bool:
    """Tell whether JAX's CUDA plugin is installed, without importing JAX."""
    return any("cuda" in plugin.name for plugin in importlib.metadata.entry_points(group="jax_plugins"))


def start(threads: int, device: str) -> None:
    """Set JAX up for a run.

    :param threads: The size of XLA's thread pool.
    :param device: torch's name for the device: cpu, cuda or cuda:1.
    """
    import jax

    keep_freed_memory()  # XLA allocates each call's scratch memory anew
    # XLA sizes its thread pool from this, once in a process.
    os.environ["PJRT_NPROC"] = str(threads)
    # Or JAX would take three quarters of a GPU's memory, and leave none for torch or for a second run.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if device.startswith("cuda") and has_gpu_support():
        _open_the_gpu()
        jax.config.update("jax_default_matmul_precision", "highest")  # float32, as in torch
    else:
        _keep_to_the_cpu()
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("canter") / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def _keep_to_the_cpu() -> None:
    """JAX opens every platform that it has a plugin for, whichever of them is used."""
    import jax

    _platforms_before.setdefault("value", jax.config.jax_platforms)  # type: ignore[attr-defined]
    jax.config.update("jax_platforms", "cpu")
    # The CUDA plugin is loaded all the same, and its check of versions would start the driver.
    os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")


def _open_the_gpu() -> None:
    """After a CPU run in this process, JAX must look for its platforms again."""
    import jax.extend.backend

    if _platforms_before:
        jax.config.update("jax_platforms", _platforms_before.pop("value"))
        if "cuda" not in jax.extend.backend.backends():
            jax.extend.backend.clear_backends()


def find_device(name: str) -> Any:
    """Return JAX's device for torch's name of it."""
    import jax

    platform, _, index = name.partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise CanterError(f"JAX cannot use the device '{name}' ({reason}). Use --device cpu.") from None

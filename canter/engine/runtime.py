"""Process-wide settings of JAX. They must be made before its first computation."""

import os

import jax
import platformdirs


def start(threads: int) -> None:
    # XLA sizes its thread pool from this, once in a process.
    os.environ["PJRT_NPROC"] = str(threads)
    jax.config.update("jax_platforms", "cpu")
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("canter") / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)

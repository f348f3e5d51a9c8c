"""Gives the cores to the library that does the updates, and keeps the others from spinning on them."""

import contextlib
from collections.abc import Iterator

import threadpoolctl

from canter.common.threads import spinning_only_on_free_cores, torch_threads
from canter.config.spec import RunSpec
from canter.engine import runtime


@contextlib.contextmanager
def compute_threads(spec: RunSpec) -> Iterator[None]:
    assert spec.num_threads is not None
    if spec.engine == "jax":
        runtime.start(spec.num_threads, spec.device)
    blas = threadpoolctl.ThreadpoolController().select(internal_api="openblas")
    count = 1 if spec.engine == "jax" else spec.num_threads
    with torch_threads(count), blas.limit(limits=1), spinning_only_on_free_cores(count):
        yield

import functools
import os

import pytest
from parity import use_same_noise

from canter.algos.jax.weight_sync import WeightSync
from canter.engine import burst, runtime

EVERY_PROGRAM = functools.cache(burst._program.__wrapped__)


@pytest.fixture(autouse=True)
def same_noise_and_shared_programs(monkeypatch):
    use_same_noise(monkeypatch)
    monkeypatch.setattr(burst, "_program", EVERY_PROGRAM)  # a run keeps only the latest few
    # utils/gpu_check.py sets this. Stock SB3 stays on the CPU, as the reference.
    if device := os.getenv("CANTER_TEST_DEVICE"):
        runtime.start(1, device)
        start, found = WeightSync.start, runtime.find_device(device)

        def start_on_the_device(weights, *args, **kwargs):
            weights.device = found
            start(weights, *args, **kwargs)

        monkeypatch.setattr(WeightSync, "start", start_on_the_device)
        monkeypatch.setattr(runtime, "_keep_to_the_cpu", lambda: None)

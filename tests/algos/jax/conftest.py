import functools

import pytest
from parity import use_same_noise

from canter.engine import burst

EVERY_PROGRAM = functools.cache(burst._program.__wrapped__)


@pytest.fixture(autouse=True)
def same_noise_and_shared_programs(monkeypatch):
    use_same_noise(monkeypatch)
    monkeypatch.setattr(burst, "_program", EVERY_PROGRAM)  # a run keeps only the latest few

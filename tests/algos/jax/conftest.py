import pytest
from parity import use_same_noise


@pytest.fixture(autouse=True)
def same_noise(monkeypatch):
    use_same_noise(monkeypatch)

"""Fixtures for runs in the env `faults:Faulty-v0`."""

import pytest


@pytest.fixture
def run(tmp_path):
    return tmp_path / "logs/td3/Faulty-v0_1"


@pytest.fixture
def notes(tmp_path):
    """The folder in which each env says whether it is open."""
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"

import pytest


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr("canter.benchmarking.report.write_figures", lambda *_: [])

import pytest


@pytest.fixture
def heard(tmp_path_factory, monkeypatch):
    """Gives what the things in `echoes` were made with, since it was last called."""
    import echoes

    monkeypatch.setenv("ECHOES", str(tmp_path_factory.mktemp("echoes")))
    return echoes.take_notes

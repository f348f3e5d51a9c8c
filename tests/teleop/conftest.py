import pytest
from windows import follow

from canter.teleop.window import Window

KEYS = "takeover_reward: -500\nactions:\n  - {name: aim, less: a, more: d, rest: 4, axis: 0, seconds: 0.001}\n"


@pytest.fixture
def drive(cli, monkeypatch, tmp_path):
    """Runs a command whose window the script works. keys.yml is a key map for the lanes."""
    (tmp_path / "keys.yml").write_text(KEYS)

    def run(script, *words):
        with monkeypatch.context() as patch:
            ended = follow(patch, script(), Window, "show")
            result = cli(*words)
        assert ended, result
        return result

    return run

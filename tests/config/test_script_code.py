"""What a result depends on in a script or a notebook, and what it does not."""

import pickle
import sys
import types

import gymnasium as gym
import pytest

from canter.config import objects
from canter.config.own_code import own_code
from canter.config.spec import RunSpec

CELL = """
import functools, gymnasium as gym, torch
model, SCALE, WEIGHTS = 1, 2, torch.ones(2)

@functools.cache
def bonus():
    return 3

class Mine(gym.Wrapper):
    def step(self, action):
        import helper
        return self.model, SCALE, bonus(), WEIGHTS, gym.make("Inner-v0")

gym.register("Inner-v0", entry_point="gymnasium.envs.classic_control:PendulumEnv", max_episode_steps=4)
"""


@pytest.fixture
def run_cell(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "helper.py").write_text("")

    def run(source):
        gym.registry.pop("Inner-v0", None)
        monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
        main._ih = [source]
        exec(source, vars(main))
        return own_code([RunSpec.of_env("CartPole-v1", env_wrapper=["__main__.Mine"])]).digests

    yield run
    gym.registry.pop("Inner-v0", None)


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("= 1, 2", "= 5, 2", []),
        ("class Mine", "# A remark.\nunused = 1\nclass Mine", []),
        ("= 1, 2", "= 1, 5", ["__main__.Mine"]),
        ("return 3", "return 5", ["__main__.Mine"]),
        ("torch.ones", "torch.zeros", ["__main__.Mine"]),
        ("steps=4", "steps=5", ["gym.register(Inner-v0)"]),
    ],
)
def test_only_what_a_run_uses_counts(run_cell, old, new, changed):
    before, after = run_cell(CELL), run_cell(CELL.replace(old, new))
    assert list(before) == ["__main__.Mine", "gym.register(Inner-v0)", "helper"]
    assert [name for name in before if before[name] != after[name]] == changed


def test_objects_that_share_a_variable_still_share_it_in_a_worker(monkeypatch):
    shared = []
    names = [objects.name_for(lambda: shared.append(1)), objects.name_for(lambda: len(shared))]
    parcel = pickle.dumps(objects.pack(names))
    for name, empty in {"_held": {}, "_sent": set(), "_received": {}, "_unpacked": {}}.items():
        monkeypatch.setattr(objects, name, empty)
    objects.receive(pickle.loads(parcel))
    add, count = map(objects.find_object, names)
    add()
    assert (count(), shared) == (1, [])

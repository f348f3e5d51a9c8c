"""Models are refused once their skill has changed, and a skill never loses its wrappers."""

from pathlib import Path

import crates
import gymnasium as gym
import mine
import numpy as np
import pytest
from harness import small_spec, train_in

from canter.common.errors import CanterError
from canter.skills.skill_set import with_skills

SKILLS = crates.SKILLS.replace("crates:walk", "my_skills:walk")
CRATE = {"env": "crates:Crate-v0", "policy": None, "skillset": "crate.yml"}


class Halved(gym.RewardWrapper):
    def reward(self, reward):
        return reward / 2


@pytest.fixture
def fitted(cli):
    Path("my_skills.py").write_text("from crates import walk\nimport my_pay\n")
    mine.write_all()
    status, _, err = cli("skills", "fit", crates.write_skills(text=SKILLS), "-n", 150, "--updates", 3)
    assert status == 0, err
    yield
    mine.forget()


def look_ahead(**fields):
    return with_skills(small_spec(**CRATE | {"look_ahead": True} | fields))


def test_models_are_refused_after_a_change_to_code_bounds_or_commit_for(fitted):
    mine.edit("my_notes")
    look_ahead()
    with pytest.raises(CanterError, match=r"commit_for changed.*--commit-for 3"):
        look_ahead(commit_for=3)
    crates.write_skills(text=SKILLS.replace("high: 1", "high: 2"))
    with pytest.raises(CanterError, match="bounds changed"):
        look_ahead()
    crates.write_skills(text=SKILLS)
    mine.edit("my_pay")
    with pytest.raises(CanterError, match=r"\(my_pay changed\). Run: canter skills fit"):
        look_ahead()


def test_models_of_format_1_open_and_say_when_the_code_is_newer(fitted, capsys):
    arrays = {name: array for name, array in np.load("crate_models/models.npz").items() if name != "fitted_to"}
    np.savez("crate_models/models.npz", **arrays | {"format_version": np.array(1)})
    look_ahead()
    assert capsys.readouterr().err == ""
    mine.edit("my_pay")
    look_ahead()
    assert "Fit it again if a skill has changed" in capsys.readouterr().err


def test_the_shipped_models_open_for_their_own_commit_for():
    shipped = {"env": "PickPlaceBullet-v0", "skillset": "pick_place"}
    assert look_ahead(**shipped).commit_for == 10
    with pytest.raises(CanterError, match="commit_for changed"):
        look_ahead(**shipped, commit_for=4)


def test_a_skill_with_wrappers_needs_them_in_the_task_or_in_its_maps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    smoothing, halved = "canter.wrappers.ActionSmoothingWrapper", f"{__name__}.Halved"

    def skill(wrappers):
        run = train_in(tmp_path, small_spec(algo="a2c", n_timesteps=32, env_wrapper=wrappers)).run.path
        crates.write_skills(text=f"skills:\n  aim:\n    run: {run}\n")

    def task(**fields):
        return with_skills(small_spec(algo="skill_dqn", skillset="crate.yml", **fields))

    skill([halved])
    task()
    skill([halved, smoothing])
    with pytest.raises(CanterError, match=f"the run of aim: it was trained with {smoothing}, and would act without"):
        task()
    task(env_wrapper=smoothing)
    crates.write_skills(text=Path("crate.yml").read_text() + "    without_wrappers: true\n")
    task()

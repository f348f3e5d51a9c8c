"""A run starts from a zip of plain SB3, which takes no settings from the folders around it."""

import sys

import gymnasium as gym
import pytest
import torch
import toys
from stable_baselines3 import A2C, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import canter

SMALL = {"n_envs": 1, "eval_episodes": 0, "verbose": 0, "learning_rate": 0}


@pytest.fixture
def project(cli, tmp_path):
    """A user's folder, with a copy of some Hub repository in it."""
    (staged := tmp_path / "staged").mkdir()
    (staged / "args.yml").write_text("algo: ppo\nenv: Pendulum-v1\n")
    (staged / "config.yml").write_text("frame_stack: 4\n")
    (staged / "ppo-Pendulum-v1.zip").touch()
    return tmp_path


@pytest.mark.parametrize("env", ["toys:Aim-v0", lambda: gym.wrappers.TimeLimit(toys.Aim(), 10)], ids=["id", "factory"])
def test_a_run_starts_from_it(project, env):
    model = A2C("MlpPolicy", toys.Aim(), policy_kwargs={"net_arch": [7]}).learn(5)
    model.save(project / "mine.zip")
    run = canter.train("a2c", env, 5, trained_agent="mine.zip", **SMALL)
    torch.testing.assert_close(run.load().policy.state_dict(), model.policy.state_dict())
    assert run.settings["frame_stack"] is None
    assert str(project) in sys.path
    with pytest.raises(canter.CanterError, match="its env is unknown"):
        canter.evaluate("mine.zip")


def test_an_off_policy_zip_is_taken(project):
    TD3("MlpPolicy", toys.Aim(), policy_kwargs={"net_arch": [7]}, buffer_size=10).learn(5).save(project / "mine.zip")
    assert canter.train("td3", "toys:Aim-v0", 5, trained_agent="mine.zip", **SMALL).status == "finished"


def test_one_that_lacks_its_statistics_is_refused(project):
    A2C("MlpPolicy", VecNormalize(make_vec_env(toys.Aim))).learn(5).save(project / "mine.zip")
    with pytest.raises(canter.CanterError, match="trained with VecNormalize"):
        canter.train("a2c", "toys:Aim-v0", 5, trained_agent="mine.zip", **SMALL)


def test_an_agent_object_is_no_start(finished_run):
    with pytest.raises(canter.CanterError, match="or a zip, and this is of the class Agent"):
        canter.train("td3", "toys:Aim-v0", 5, trained_agent=canter.load(finished_run.path))

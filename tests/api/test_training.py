import json
import pickle
import sys

import numpy as np
import pytest
import torch
import toys
from harness import SMALL, SMALL_FLAGS

import canter
from canter.runs.checkpoint import read_checkpoint

PYTHON_CONFIG = """
import gymnasium as gym, torch, toys

class Double(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

hyperparams = {"Aim-v0": dict(
    n_timesteps=1e3, policy="MlpPolicy", env_wrapper=[Double], callback=[toys.StopAt(30)],
    policy_kwargs=dict(activation_fn=torch.nn.ELU, net_arch=(8,)),
)}
"""


def test_python_and_the_command_line_give_the_same_run(cli, tmp_path):
    run = canter.train("td3", "toys:Aim-v0", 80, seed=1, hyperparams=SMALL, gamma=0.5, env_kwargs={"offset": 1})
    cli(
        "train",
        "--algo",
        "td3",
        "--env",
        "toys:Aim-v0",
        "-n",
        80,
        "--seed",
        1,
        *SMALL_FLAGS,
        "gamma:.5",
        "--env-kwargs",
        "offset:1",
    )
    ours, typed = (read_checkpoint(tmp_path / f"logs/td3/Aim-v0_{number}/Aim-v0.zip") for number in (1, 2))
    assert ours.spec == typed.spec
    torch.testing.assert_close(ours.weights, typed.weights, rtol=0, atol=0)
    assert (run.status, run.step, run.best_score) == (
        "finished",
        80,
        np.load(run.path / "evaluations.npz")["results"].mean(),
    )
    assert canter.load(run).act(np.ones(2)) == run.load().act(np.ones(2))


def test_classes_and_callback_objects_can_be_passed(tmp_path):
    settings = {"policy_kwargs": {"activation_fn": torch.nn.ELU}, "callback": toys.StopAt(20)}
    run = canter.train("ppo", "toys:Aim-v0", log_folder=tmp_path, verbose=0, **settings)
    assert run.step == 20
    assert isinstance(run.load()._policy.mlp_extractor.policy_net[1], torch.nn.ELU)


@pytest.mark.parametrize(
    ("settings", "message"), [({"gama": 1}, "Did you mean 'gamma'"), ({"learning_rate": object()}, "is not a function")]
)
def test_a_mistake_raises(settings, message, tmp_path):
    with pytest.raises(canter.CanterError, match=message):
        canter.train("ppo", "CartPole-v1", log_folder=tmp_path, **settings)


@pytest.mark.parametrize("name", ["configs/mine.py", "configs.mine"])
def test_a_python_config(name, cli, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/mine.py").write_text(PYTHON_CONFIG)
    try:
        assert cli("train", "--algo", "td3", "--env", "Aim-v0", "-c", name, "--engine", "sb3")[0] == 0
    finally:
        for module in ("configs", "configs.mine"):
            sys.modules.pop(module, None)
    record = json.loads((tmp_path / "logs/td3/Aim-v0_1/run.json").read_text())
    assert (record["step"], record["spec"]["env_wrapper"][0]["path"]) == (30, "configs.mine.Double")


def test_a_runs_config_yml_gives_the_same_settings(finished_run, tmp_path):
    again = canter.train(
        "td3", "toys:Aim-v0", conf_file=finished_run.settings / "config.yml", seed=0, engine="sb3", log_folder=tmp_path
    )
    assert read_checkpoint(again.path / "best_model.zip").spec == read_checkpoint(finished_run.best_model).spec


def test_the_replay_buffer_carries_into_a_new_run_on_the_engine(tmp_path):
    shared = {"hyperparams": SMALL, "n_steps": 3, "save_replay_buffer": True, "log_folder": tmp_path}
    first = canter.train("td3", "toys:Aim-v0", 55, seed=0, **shared)  # it stops inside an episode
    second = canter.train("td3", "toys:Aim-v0", 45, trained_agent=first, engine="jax", **shared)
    old, new = (pickle.loads((run.path / "replay_buffer.pkl").read_bytes()) for run in (first, second))
    assert (old.pos, new.pos, old.dones[54], new.dones[54], new.timeouts[54]) == (55, 100, 0, 1, 1)
    np.testing.assert_array_equal(new.observations[:55], old.observations[:55])
    with pytest.raises(canter.CanterError, match=r"replay_buffer\.pkl does not fit"):
        canter.train("td3", "toys:Aim-v0", 45, trained_agent=first, n_envs=2, **shared)


def test_weights_never_start_with_other_statistics(finished_run, tmp_path):
    with pytest.raises(canter.CanterError, match="normalize: True"):
        canter.train("td3", "toys:Aim-v0", 10, trained_agent=finished_run.path, normalize=False, log_folder=tmp_path)

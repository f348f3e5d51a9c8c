"""What `-i` keeps from harming the agent, and what it tells the user."""

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

import canter
from canter.common.errors import CanterError
from canter.runs.checkpoint import read_checkpoint

SMALL = {"buffer_size": 100, "batch_size": 4, "eval_episodes": 1, "engine": "sb3", "seed": 0}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    return canter.train("td3", "toys:Aim-v0", 30, learning_starts=20, log_folder=folder, **SMALL)


class Actions(BaseCallback):
    def __init__(self):
        super().__init__()
        self.taken, self.own = [], []

    def _on_step(self):
        self.taken.append(self.locals["actions"])
        self.own.append(self.model.predict(self.model._last_obs, deterministic=True)[0])
        return True


@pytest.mark.parametrize("engine", ["sb3", "jax"])
@pytest.mark.parametrize("replaces", [False, True])
def test_the_agent_takes_the_steps_before_learning_starts_itself(engine, replaces, agent, tmp_path):
    settings = SMALL | {"engine": engine, "learning_starts": 50, "noise": "none", "callback": (actions := Actions())}
    canter.train(
        "td3", "toys:Aim-v0", 20, trained_agent=agent, replace_layers=replaces, log_folder=tmp_path, **settings
    )
    assert len(actions.taken) == 20
    assert np.allclose(actions.taken, actions.own, atol=1e-5) != replaces


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"scale_features": True}, "scale_features"),
        ({"policy_kwargs": {"activation_fn": "nn.Tanh"}}, "activation_fn"),
        ({"policy_kwargs": {"normalize_images": False}}, "normalize_images"),
    ],
)
def test_a_setting_that_changes_what_the_weights_compute_is_refused(change, name, agent, tmp_path):
    with pytest.raises(CanterError, match=f"was trained with another {name}, and its weights need the same"):
        canter.train("td3", "toys:Aim-v0", 1, trained_agent=agent, log_folder=tmp_path, **SMALL | change)


def test_the_user_is_told_of_a_missing_buffer_and_of_a_best_model_that_is_the_old_one(agent, cli):
    flags = "-n", 20, "--engine", "sb3", "-params", "policy_kwargs.activation_fn:nn.ReLU"  # the default, spelt out
    unchanged, changed = (cli("train", "-i", agent.path, *flags, f"learning_starts:{n}")[1] for n in (20, 5))
    assert "Without its replay buffer" in changed
    assert ["the weights that the run started from" in out for out in (unchanged, changed)] == [True, False]


def test_the_old_weights_are_recognised_where_learning_starts_is_the_classs_default(cli, tmp_path):
    run = canter.train("xqc", "toys:Aim-v0", 1, log_folder=tmp_path, **SMALL)
    assert "learning_starts" not in read_checkpoint(run.path / "best_model.zip").spec.hyperparams
    assert "the weights that the run started from" in cli("train", "-i", run.path, "-n", 1, "--engine", "sb3")[1]

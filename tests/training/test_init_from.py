import json

import numpy as np
import pytest
import torch
from harness import record_of, small_spec, train_in

import canter
from canter.runs.checkpoint import read_checkpoint

NETWORK = {"policy_kwargs": {"net_arch": [12], "activation_fn": "nn.ReLU"}}


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    spec = small_spec(
        NETWORK, algo="marwil", normalize=True, frame_stack=2, env_kwargs={"offset": 9.0}, eval_episodes=3
    )
    return train_in(tmp_path_factory.mktemp("logs"), spec)


@pytest.mark.parametrize(
    "words",
    [
        ["ppo", "--engine", "sb3"],
        ["ppo", "--engine", "jax"],
        ["a2c", "-conf", "policy-gradient", "--engine", "sb3"],
        ["marwil"],
    ],
    ids=" ".join,
)
def test_the_first_evaluation_is_the_offline_score_and_learning_goes_on(words, offline, cli, tmp_path):
    flags = ["--init-from", offline.run.path, "-n", 64, "--save-freq", 8, "-params", "n_steps:32", "n_envs:1"]
    status, out, _ = cli("train", "--algo", *words, *flags)
    assert (status, "Starting from the actor, critic, statistics" in out) == (0, True)
    assert (f"changed by hyperparams/hand_over/{words[0]}.yml" in out) == ("-conf" not in words)
    run = tmp_path / "logs" / words[0] / "Aim-v0_1"
    evaluations = np.load(run / "evaluations.npz")
    assert (evaluations["timesteps"][0], evaluations["results"][0].mean()) == (0, offline.record.best_score)

    source, early = read_checkpoint(offline.run.best_model), read_checkpoint(run / "rl_model_8_steps.zip")
    torch.testing.assert_close(early.weights, source.weights, rtol=0, atol=0)
    assert 0 < early.statistics["return/count"] - source.statistics["return/count"] <= 32
    final = read_checkpoint(run / "Aim-v0.zip")
    assert not torch.equal(final.weights["action_net.weight"], source.weights["action_net.weight"])
    assert record_of(run)["spec"]["init_from"] == str(offline.run.best_model)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-params", "policy_kwargs.net_arch:[16]"], "out_features=12"),
        (["-params", "policy_kwargs.activation_fn:nn.Tanh"], "ReLU"),
        (["-params", "normalize:false"], "Its normalize is"),
        (["-params", "frame_stack:1"], "Its frame_stack is 2"),
        (["--env", "toys:Pick-v0"], "does not fit Pick-v0"),
        (["--algo", "sac"], "--init-from works between"),
    ],
)
def test_a_network_that_does_not_match_is_refused(words, message, offline, cli, tmp_path):
    status, _, err = cli("train", "--algo", "ppo", "--engine", "sb3", "-n", 5, "--init-from", offline.run.path, *words)
    assert (status, message in err, list(tmp_path.glob("logs/*/*"))) == (2, True, [])


@pytest.mark.parametrize(
    ("env", "engine", "given", "expected"),
    [
        ("Pendulum-v1", "sb3", {}, [0.2]),
        ("Pendulum-v1", "jax", {"hand_over_std": 0.5}, [0.5]),
        ("Pendulum-v1", "jax", {"hand_over_std": 0}, [np.exp(-4)]),
        ("crates:Crate-v0", "sb3", {}, [0.05, 0.1]),  # its actions' ranges are 0.5 and 1
        ("crates:Throw-v0", "jax", {}, [0.2, 0.2]),  # with a choice
    ],
)
def test_an_imitators_narrow_gaussian_is_widened_for_exploring(env, engine, given, expected, tmp_path):
    settings, task = {"policy_kwargs": {"log_std_init": -4}}, {"env": env, "policy": None, "eval_episodes": 0}
    source = train_in(tmp_path, small_spec(settings | {"learning_rate": 1e-9}, algo="marwil", **task)).run.path
    options = {"init_from": source, "engine": engine, "save_freq": 8, "eval_episodes": 0, "log_folder": tmp_path}
    run = canter.train("ppo", env, 32, hyperparams={"n_steps": 32, "n_envs": 1, "batch_size": 32} | given, **options)
    weights = read_checkpoint(run.path / "rl_model_8_steps.zip").weights
    (log_std,) = (value for name, value in weights.items() if name.endswith("log_std"))
    assert log_std.exp().tolist() == pytest.approx(expected, rel=1e-4)
    stored = json.loads((run.path / "run.json").read_text())["spec"]
    assert stored.get("hand_over_std") == given.get("hand_over_std")  # a stored default would change every digest


def test_a_study_from_an_agent_leaves_its_network_alone(offline, cli, inline):
    words = ["--algo", "a2c", "--init-from", offline.run.path, "-n", 16, "--n-trials", 2, "--n-finalists", 0]
    status, out, _ = cli("tune", *words, "--engine", "sb3")
    assert (status, "learning_rate" in out, "net_arch" in out) == (0, True, False)

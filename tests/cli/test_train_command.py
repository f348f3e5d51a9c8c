import json
import shlex

import pytest
from harness import ROOT, SMALL_FLAGS, python

TRAIN = ["train", "--algo", "td3", "--env", "toys:Aim-v0", "-n", "60"]


def test_flags_reach_the_run(cli, tmp_path):
    flags = [
        "-f",
        "out",
        "--seed",
        "4",
        "--eval-freq",
        "20",
        "--eval-episodes",
        "3",
        "--save-freq",
        "3e1",
        "--device",
        "cpu",
        "--num-threads",
        "2",
    ]
    status, out, _ = cli(*TRAIN, *SMALL_FLAGS, "gamma=0.5", "--env-kwargs", "offset:2", *flags)
    spec = json.loads((tmp_path / "out/td3/Aim-v0_1/run.json").read_text())["spec"]
    expected = {"seed": 4, "n_timesteps": 60, "eval_freq": 20, "eval_episodes": 3, "save_freq": 30, "num_threads": 2}
    assert status == 0
    assert {name: spec[name] for name in expected} == expected
    assert (spec["env_kwargs"], spec["hyperparams"]["gamma"]) == ({"offset": 2}, 0.5)
    assert "The agent is in out/td3/Aim-v0_1/best_model.zip" in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--algo", "td4"], "no algorithm 'td4'"),
        (["--env", "AidaBulet-v0"], "Did you mean 'AidaBullet-v0'?"),
        (["--env", "nowhere:A-v0"], "cannot import 'nowhere'"),
        (["--env", "CartPole-v1"], "These can: a2c, a3c, ars, bc, dqn, marwil, ppo, ppo_lstm, qrdqn, trpo."),
        (["--algo", "ppo_mask", "--env", "CartPole-v1"], "has no action_masks()"),
        (["--algo", "her"], "HER is a replay buffer"),
        (["-params", "replay_buffer_class:HerReplayBuffer"], "HER needs a goal env"),
        (["--algo", "ppo", "-params", "noise_type:normal", "noise_std:1"], "ppo takes no action noise"),
        (
            ["-params", "callback:rl_zoo3.callbacks.ParallelTrainCallback"],
            "no stand-in for RL Zoo's rl_zoo3.callbacks.Par",
        ),
        (["--gym-packages", "my_env.py"], "not a file's path"),
        (["-i", "missing.zip"], "missing.zip is not a run"),
        (["--env", "toys:AimInDict-v0", "-params", "policy:MlpPolicy"], "MultiInputPolicy"),
        (["--env", "AidaBullet-v0", "--env-kwargs", "area:moon"], "'flat', 'step' or 'uneven'"),
        (["-n", "0"], "at least 1"),
        (["-params", "buffer_size:1e12"], "buffer_size: 1,000,000,000,000 transitions need 32,000,000,000,000 bytes"),
        (["-params", "single_env:true", "n_envs:2"], "single_env allows one env"),
        (["--resume"], "no unfinished run to resume in logs"),
        (["-conf", "missing.yml"], "cannot read missing.yml"),
        (["-params", "learning_rat:1"], "-params: td3 has no setting 'learning_rat'. Did you mean 'learning_rate'?"),
        (["-params", "n_envs:2", "train_freq:[1,episode]"], "needs n_envs: 1"),
        (["-params", "env_wrapper:toys.ScaleReward"], "missing a required argument: 'factor'"),
        (["-params", "env_wrapper:toys.Aim"], "not a subclass"),
        (["--env-kwargs", "ofset:1"], "--env-kwargs: Aim-v0 has no argument 'ofset'. Did you mean 'offset'?"),
        (
            ["--engine", "jax", "-params", "policy_kwargs.activation_fn:nn.RReLU"],
            "does not cover policy_kwargs.activation_fn",
        ),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_folder(cli, tmp_path, words, message):
    status, out, err = cli(*TRAIN, *words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ")
    assert message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words", [["--help"], ["train", "--help"], ["enjoy", "--help"], ["train", "-params", "n_envs:0"]]
)
def test_help_and_early_mistakes_do_not_import_torch(words):
    imports = python("-X", "importtime", "-m", "canter", *words, check=False).stderr
    assert "canter.cli" in imports
    assert "torch" not in imports


def test_the_printed_next_command_works(tmp_path):
    out = python(ROOT / "train.py", *TRAIN[1:], "-f", "my logs", *SMALL_FLAGS, cwd=tmp_path).stdout
    _, *words = shlex.split(out.rpartition("Next: ")[2])
    assert "Wrote my logs/td3/Aim-v0_1/videos/best_model.gif" in python(*words, cwd=tmp_path).stdout

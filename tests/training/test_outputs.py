import json
import re

import numpy as np
import pytest
from harness import python
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

TRAIN = ["train", "--algo", "a2c", "--env", "toys:Aim-v0", "-n", "60", "--eval-episodes", "3", "--seed", "0"]


def test_tensorboard_has_sb3s_tags(cli, tmp_path):
    cli(*TRAIN, "-tb", "tb", "--log-interval", "4", "-params", "callback:rl_zoo3.callbacks.RawStatisticsCallback")
    events = EventAccumulator(str(tmp_path / "tb/Aim-v0/A2C_1")).Reload()
    assert {"rollout/ep_rew_mean", "train/value_loss", "time/fps", "raw/rollouts/episodic_return"} <= set(
        events.Tags()["scalars"]
    )
    assert [event.step for event in events.Scalars("time/fps")] == [20, 40, 60]
    best = json.loads((tmp_path / "logs/a2c/Aim-v0_1/run.json").read_text())["best_score"]
    assert events.Scalars("eval/mean_reward")[0].value == pytest.approx(best)


def test_verbose_levels(cli):
    assert cli(*TRAIN, "--verbose", "0")[1] == ""
    assert "ep_rew_mean" not in cli(*TRAIN, "--log-interval", "1")[1]
    assert "ep_rew_mean" in cli(*TRAIN, "--log-interval", "1", "--verbose", "2")[1]


def test_a_uuid_run_is_numbered_and_found(cli):
    assert re.search(r"Aim-v0_1_[-0-9a-f]{36}/best_model", cli(*TRAIN, "-uuid")[1])
    assert "Aim-v0_2/" in cli(*TRAIN)[1]
    assert "Aim-v0_1_" in cli("enjoy", "--exp-id", "1", "-n", "1")[1]


def test_evaluation_has_its_own_arguments_and_any_number_of_envs(cli, tmp_path):
    for count in (1, 2):
        cli(*TRAIN, "--env-kwargs", "offset:0", "--eval-env-kwargs", "max_episode_steps:3", "--n-eval-envs", count)
    one, two = (np.load(tmp_path / f"logs/a2c/Aim-v0_{number}/evaluations.npz") for number in (1, 2))
    assert one["ep_lengths"].tolist() == [[3, 3, 3]]
    np.testing.assert_array_equal(one["results"], two["results"])
    assert ",10," in (tmp_path / "logs/a2c/Aim-v0_1/0.monitor.csv").read_text()


def test_tracking_offline_with_weights_and_biases(tmp_path):
    pytest.importorskip("wandb")
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    flags = [
        "--track",
        "--wandb-project-name",
        "a-project",
        "--wandb-group",
        "a-group",
        "-tags",
        "a-tag",
        "--log-interval",
        "1",
    ]
    python("-m", "canter", *TRAIN, *flags, cwd=tmp_path, **offline)
    (log,) = tmp_path.glob("logs/a2c/Aim-v0_1/wandb/offline-run-*/*.wandb")
    for word in (b"a-project", b"a-group", b"a-tag", b"rollout/ep_rew_mean", b"eval/mean_reward", b"n_timesteps"):
        assert word in log.read_bytes()

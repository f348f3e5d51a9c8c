"""What wrappers do to episodes and steps, as the logs and the curves show it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from harness import ROOT, small_spec, train_in
from toys import Call

import canter
from canter.runs.curves import read_clock, read_episodes, read_terms
from canter.runs.folder import RunFolder
from canter.runs.monitor_file import read_monitor
from canter.training.outputs import Outputs
from canter.training.train import train

OLD_RUNS = ROOT / "tests/fixtures/odd-spaces-2"


def odd_spec(*wrappers, **fields):
    defaults = {"algo": "ppo", "env": "odd_envs:Odd-v0", "n_timesteps": 32, "env_wrapper": list(wrappers)}
    return small_spec(**defaults | fields)


@pytest.mark.parametrize(
    ("wrapper", "length"), [({"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 4}}, 4), ("odd_envs.Lives", 10)]
)
def test_an_episode_that_a_wrapper_ends_is_logged_unless_the_game_goes_on(wrapper, length, tmp_path):
    watcher = Call(lambda _: True)
    run = train(odd_spec(wrapper), Outputs(log_folder=tmp_path), [watcher]).run
    ends = list(range(length, 33, length))
    assert [(row.step, row.score) for row in read_monitor(run.monitor(0))] == [(end, length) for end in ends]
    assert [(episode["r"], episode["l"]) for episode in watcher.model.ep_info_buffer] == [(length, length)] * len(ends)
    alive = read_terms(run)["alive"]
    assert (alive.steps.tolist(), alive.values.tolist()) == (ends, [length] * len(ends))


def test_a_borrowed_env_logs_only_the_episodes_of_training(tmp_path):
    spec = odd_spec({"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 4}}, single_env=True, eval_freq=8)
    assert read_episodes(train_in(tmp_path, spec).run).steps.tolist() == list(range(4, 33, 4))


@pytest.mark.parametrize(
    ("wrapper", "ends"),
    [
        ({"canter.wrappers.FrameSkip": {"skip": 4}}, list(range(3, 33, 3))),
        ({"odd_envs.Repeat": {"counts": [1, 1, 9]}}, [2, *range(5, 33, 3)]),
    ],
)
def test_curves_count_the_agents_steps(wrapper, ends, tmp_path):
    run = train_in(tmp_path, odd_spec(wrapper, n_envs=2, n_timesteps=64)).run
    assert read_clock(run).steps.tolist() == [2 * end for end in ends]
    for curve in (read_episodes(run), read_terms(run)["alive"]):
        assert curve.steps.tolist() == [2 * end for end in ends for _ in range(2)]


def test_the_steps_of_a_stored_run_are_worked_out_also_once_it_is_resumed(cli):
    """Its wrapper, which is not known by name, repeats each action twice."""
    run = RunFolder.open(shutil.copytree(OLD_RUNS / "joint", Path("old")))
    assert read_episodes(run).steps.tolist() == read_terms(run)["alive"].steps.tolist() == list(range(5, 31, 5))
    assert cli("train", "--resume", "old", "-n", 64)[0] == 0
    steps = read_episodes(run).steps.tolist()
    assert (steps[:6], np.diff(steps[6:]).tolist()) == (list(range(5, 31, 5)), [5] * 5)


@pytest.mark.parametrize("is_finished", [True, False])
def test_the_steps_of_an_atari_run_of_rl_zoo_are_worked_out(is_finished, tmp_path, finished_run):
    (settings := tmp_path / "PongNoFrameskip-v4").mkdir()
    config = {"n_envs": 2, "env_wrapper": ["stable_baselines3.common.atari_wrappers.AtariWrapper"]}
    (settings / "config.yml").write_text(yaml.safe_dump(config))
    (settings / "args.yml").write_text(yaml.safe_dump({"algo": "ppo", "env": settings.name}))
    shutil.copy(finished_run.final_model, tmp_path / f"{settings.name if is_finished else 'best_model'}.zip")
    # The zip is of step 200. Each game began with some frames that were no step.
    (tmp_path / "0.monitor.csv").write_text(f"#{json.dumps({'t_start': 0})}\nr,l,t\n1,220,5.0\n2,220,10.0\n")
    assert read_clock(RunFolder.open(tmp_path)).steps.tolist() == pytest.approx(
        [100, 200] if is_finished else [110, 220]
    )


@pytest.mark.parametrize("broken_from", [0, 7, 10])
def test_an_observation_of_the_wrong_shape_is_an_error_at_any_step(broken_from, tmp_path):
    with pytest.raises(canter.CanterError, match=r"it has the shape \(\), and should have the shape \(3,\)"):
        train_in(tmp_path, odd_spec(env_kwargs={"broken_from": broken_from}))

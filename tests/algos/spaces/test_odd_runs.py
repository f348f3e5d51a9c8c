"""Odd spaces and stateful wrappers, in new runs and in those that format 2 stored."""

import shutil

import numpy as np
import psutil
import pytest
from harness import ROOT, record_of, small_spec, train_in
from toys import Call

import canter
from canter.agent.evaluation import evaluate
from canter.runs.checkpoint import read_checkpoint
from canter.training.outputs import Outputs
from canter.training.train import train
from canter.vec_env.single import make_env

OLD_RUNS = ROOT / "tests/fixtures/odd-spaces-2"
VEC_NORMALIZE = "stable_baselines3.common.vec_env.VecNormalize"


def odd_spec(**fields):
    return small_spec(**{"algo": "ppo", "env": "odd_envs:Odd-v0", "n_timesteps": 32, "policy": None} | fields)


@pytest.mark.parametrize(("name", "actions"), [("joint", [1, 2, 2, 2]), ("whole", [[9, 1], [12, 7], [14, 9], [12, 6]])])
def test_a_stored_run_acts_as_it_did_but_legally_and_resumes(name, actions, cli):
    agent = canter.load(OLD_RUNS / name / "resume.zip")
    observations = np.array([[0, 0, 9], [9, 0, 0], [0, 9, 0], [3, 4, 5]])
    assert [np.asarray(agent.act(each)).tolist() for each in observations] == actions
    shutil.copytree(OLD_RUNS / name, "old")
    assert cli("train", "--resume", "old", "-n", 64)[0] == 0
    assert record_of("old")["step"] == 64


def test_an_env_with_narrower_bounds_than_in_training_gets_legal_actions():
    agent = canter.load(OLD_RUNS / "whole/resume.zip")
    evaluate(agent, [env := agent.make_env(high=3)], 1, seed=0)
    assert env.unwrapped.illegal == []


@pytest.mark.parametrize(
    "wrapper",
    [{"canter.wrappers.ActionSmoothingWrapper": {"smoothing_coef": 0.7}}, "canter.wrappers.ActionNoiseWrapper"],
)
def test_our_wrappers_send_legal_actions(wrapper):
    env = make_env(odd_spec(env_wrapper=[wrapper]))
    env.reset(seed=0)
    env.step(np.array([20, 3]))
    assert env.unwrapped.illegal == []


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_her_gives_the_env_its_goals_as_it_has_them(engine, tmp_path):
    her = {"replay_buffer_class": "HerReplayBuffer"}
    spec = odd_spec(hyperparams=her, algo="dqn", env="odd_envs:Count-v0", n_timesteps=60, engine=engine)
    assert train_in(tmp_path, spec).record.status == "finished"


def test_whole_numbers_are_not_cut_back_once_they_are_normalized(tmp_path):
    watcher = Call(lambda _: True)
    train(odd_spec(normalize=True), Outputs(log_folder=tmp_path), [watcher])
    assert (watcher.model.rollout_buffer.observations % 1).any()


@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ({"env_wrapper": "gymnasium.wrappers.NormalizeObservation"}, "env_wrapper NormalizeObservation"),
        ({"env_wrapper": "odd_envs.normalized"}, "env_wrapper NormalizeObservation"),
        ({"env_wrapper": {"odd_envs.Centre": {"over": "all"}}}, "env_wrapper Centre"),
        ({"env": "odd_envs:Normalized-v0"}, "NormalizeObservation, in Normalized-v0 itself,"),
        ({"env": "odd_envs:ScaledRewards-v0"}, "NormalizeReward, in ScaledRewards-v0 itself,"),
        ({"vec_env_wrapper": "odd_envs.VecCentre"}, "vec_env_wrapper VecCentre"),
        ({"vec_env_wrapper": VEC_NORMALIZE, "normalize": True}, "vec_env_wrapper VecNormalize"),
    ],
)
def test_statistics_that_a_checkpoint_would_lose_are_refused(fields, culprit, tmp_path):
    with pytest.raises(canter.CanterError, match=f"{culprit} keeps running statistics.*set normalize: true"):
        train_in(tmp_path, odd_spec(**fields))


def test_wrappers_that_lose_nothing_are_let_through(tmp_path, capsys):
    centred = [{"odd_envs.Centre": {"over": over}} for over in ("episode", "nothing")]
    run = train_in(tmp_path, odd_spec(env_wrapper=[*centred, "gymnasium.wrappers.NormalizeReward"])).run
    canter.load(run.path).make_env()
    assert "Warning" not in capsys.readouterr().err


def test_vec_normalize_as_a_wrapper_keeps_its_statistics_through_a_resume(tmp_path, cli):
    run = train_in(tmp_path, odd_spec(vec_env_wrapper=VEC_NORMALIZE)).run
    assert cli("train", "--resume", run.path, "-n", 64)[0] == 0
    assert read_checkpoint(run.final_model).statistics["observation/count"] == pytest.approx(66, abs=0.01)


def test_a_stored_run_that_lost_its_statistics_opens_and_says_so(cli):
    shutil.copytree(OLD_RUNS / "normalized", "old")
    for words in (["eval", "old/resume.zip"], ["train", "--resume", "old", "-n", 64]):
        status, _, err = cli(*words)
        assert (status, "scores are not those of training" in err) == (0, True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"env": "odd_envs:Heavy-v0", "n_envs": 1000}, "n_envs: 1,000 envs need about 4"),
        ({"env": "odd_envs:Heavy-v0", "n_eval_envs": 1000}, "n_eval_envs: 1,000 envs need about 4"),
        ({"n_envs": 100, "vec_env": "subproc"}, "n_envs: 100 worker processes need"),
        ({"n_envs": 100, "algo": "ars"}, "n_envs: 100 worker processes need"),
        ({"n_envs": 100, "algo": "a3c"}, "n_envs: 100 worker processes need"),
        (
            {"env": "toys:AimInImage-v0", "n_envs": 100, "frame_stack": 10_000},
            "frame_stack: 10,000 stacked frames need",
        ),
    ],
)
def test_what_memory_cannot_hold_is_refused_early(fields, message, tmp_path, monkeypatch):
    memory = psutil.Process().memory_info().rss + 2 * 10**9
    monkeypatch.setattr("canter.vec_env.memory.usable_memory", lambda: memory)
    with pytest.raises(canter.CanterError, match=message):
        train_in(tmp_path, odd_spec(**fields))

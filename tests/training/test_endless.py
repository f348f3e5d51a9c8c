"""Envs without a time limit, and runs without evaluation."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import load, record_of, small_spec, train_in

import canter
from canter.agent.evaluation import evaluate
from canter.agent.heuristics import Heuristic
from canter.runs.checkpoint import read_checkpoint
from canter.runs.evaluations import Scores, read_evaluations, write_evaluations

ENDLESS = {"algo": "ppo", "env": "faults:Endless-v0", "n_timesteps": 64}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("canter.vec_env.time_limits.MIN_EVALUATION_STEPS", 30)


def play(episodes=1, **env_kwargs):
    player = Heuristic(small_spec(**ENDLESS, env_kwargs=env_kwargs), "random")
    return evaluate(player, [player.make_env()], episodes, seed=0)


def test_a_long_episode_is_scored_whole_though_training_saw_none():
    result = play(length=35_000)
    assert (result.returns, result.is_cut) == ([35_000], False)


def test_only_an_episode_without_a_real_time_limit_is_cut(impatient):
    assert (play(2).lengths, play(2).cut) == ([30, 30], [True, True])
    assert play(length=30).cut == [False]
    assert (play(max_episode_steps=100).lengths, play(max_episode_steps=10**9).lengths) == ([100], [30])


def test_a_cut_score_is_marked_everywhere(impatient, cli):
    out = cli("train", "--algo", "a2c", "--env", "faults:Endless-v0", "-n", 20, "--eval-freq", 10)[1]
    assert "on 1 fresh episode: return 30.0 +/- 0.0, cut in 1 of 1 (no end after 30 steps)" in out
    record = record_of(run := Path("logs/a2c/Endless-v0_1"))
    assert (record["best_score"], record["best_score_cut"], record["test_score_cut"]) == (30, True, True)
    assert np.load(run / "evaluations.npz")["cut"].tolist() == [[True], [True]]
    assert "30.0 (cut)" in cli("runs")[1]
    assert json.loads(cli("runs", "--json")[1])[0]["best_score_cut"]
    assert "Mean of 5: return 30.0 +/- 0.0, cut in 5 of 5" in cli("eval")[1]
    assert canter.resume(run, 30).best_score_cut


def test_the_bound_grows_with_the_episodes_that_training_saw(impatient, tmp_path, cli):
    outcome = train_in(tmp_path, small_spec(**ENDLESS, env_kwargs={"length": 50}, eval_env_kwargs={"length": 0}))
    assert (outcome.test.lengths, outcome.test.cut) == ([200, 200], [True, True])
    assert "no end after 200 steps" in cli("eval", outcome.run.path)[1]
    assert "cut" not in cli("eval", outcome.run.path.relative_to(tmp_path), "--env-kwargs", "length:199")[1]


def test_being_cut_does_not_make_a_model_the_best():
    whole, cut = Scores(returns=[-90], lengths=[9]), Scores(returns=[-30], lengths=[30], cut=[True])
    assert whole.merit > cut.merit
    assert Scores(returns=[30], lengths=[30], cut=[True]).merit > Scores(returns=[9], lengths=[9]).merit


def test_evaluations_of_fewer_episodes_share_the_file(tmp_path):
    history = {
        1: Scores(returns=[-30], lengths=[30], cut=[True], seconds=1),
        2: Scores(returns=[1, 3], lengths=[1, 3], seconds=2),
    }
    write_evaluations(path := tmp_path / "evaluations.npz", history)
    assert read_evaluations(path) == history
    assert np.load(path)["results"].mean(axis=1).tolist() == [-30, 2]


def test_record_writes_cut_episodes_as_truncated(impatient, cli):
    assert (
        "cut in 2 of 2" in cli("record", "--env", ENDLESS["env"], "--policy", "random", "--episodes", 2, "-o", "d")[1]
    )
    assert list(load(small_spec(**ENDLESS), "d").lengths) == [30, 30]


@pytest.mark.parametrize("single_env", [False, True])
def test_the_candidates_of_ars_end(single_env, tmp_path, monkeypatch):
    monkeypatch.setattr("canter.vec_env.time_limits.MIN_EVALUATION_STEPS", 1500)
    outcome = train_in(tmp_path, small_spec(**ENDLESS | {"algo": "ars"}, single_env=single_env))
    assert (outcome.record.step, outcome.test.lengths, outcome.test.cut) == (4000, [1500], [True])


def test_a_run_that_updates_after_each_episode_ends_too(impatient, tmp_path):
    spec = small_spec({"train_freq": [1, "episode"]}, **ENDLESS | {"algo": "dqn"})
    with pytest.raises(canter.RunError, match="no update was made in 94 steps"):
        train_in(tmp_path, spec)


def test_zero_episodes_turn_evaluation_off(cli):
    words = ["--algo", "a2c", "--env", "toys:Aim-v0", "-n", 20, "--eval-freq", 5, "--eval-episodes", 0]
    status, out, _ = cli("train", *words)
    record = record_of(run := Path("logs/a2c/Aim-v0_1"))
    assert (status, record["status"], record["best_score"], record["test_score"]) == (0, "finished", None, None)
    assert f"The agent is in {run}/Aim-v0.zip" in out
    assert not (run / "evaluations.npz").exists()
    assert "Mean of 5" in cli("eval")[1]
    assert cli("train", "--algo", "a2c", "--init-from", run, "-n", 10)[0] == 0


def test_plain_eval_plays_episodes_that_the_run_never_did(finished_run, cli):
    spec = read_checkpoint(finished_run.best_model).spec
    seeds = [
        int(line.split()[0]) for line in cli("eval", finished_run.path)[1].splitlines() if line.strip()[:1].isdigit()
    ]
    assert len(seeds) == 2
    assert all(abs(seed - own) > 1000 for seed in seeds for _, own in spec.seeds)

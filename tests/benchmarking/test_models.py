"""A run's final and best model are both scored, and never stand in for each other."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from harness import ROOT, read_csv, small_spec, train_in
from stable_baselines3 import A2C

import canter
from canter.benchmarking.analysis import Analysis
from canter.benchmarking.figures import write_figures
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.scoring import Score, models_of
from canter.config import objects
from canter.runs.folder import RunFolder

pytestmark = pytest.mark.usefixtures("inline", "no_charts")
WORDS = ["benchmark", "--algos", "a2c", "--envs", "toys:Aim-v0", "--seeds", 2, "-n", 20, "--episodes", 3]
WORDS += ["--eval-episodes", 1, "--eval-freq", 10]


def returns(folder="results"):
    columns = "mean_return", "final_return", "best_return"
    return {
        (row["method"], row["seed"]): [row[name] and round(float(row[name]), 1) for name in columns]
        for row in read_csv(f"{folder}/results.csv")
    }


def test_the_choice_of_model_decides_the_ranking_without_playing_again(cli, monkeypatch):
    assert "Mean return (final model)" in cli(*WORDS)[1]
    by_final = returns()
    assert all(mean == final for mean, final, _ in by_final.values())
    assert any(final != best for _, final, best in by_final.values())
    by_best = {run: [best, final, best] for run, (_, final, best) in by_final.items()}

    monkeypatch.setattr("canter.benchmarking.jobs.score_player", lambda *_: pytest.fail("it played"))
    assert (cli("report", "results", "--model", "best")[0], returns("results/report")) == (0, by_best)
    assert "canter report results --model best" in Path("results/report/results.md").read_text()
    assert "Mean return (best model)" in cli(*WORDS, "--model", "best")[1]
    assert (returns(), cli("report", "results")[0], returns("results/report")) == (by_best, 0, by_best)


def test_a_run_that_was_never_evaluated_has_no_best_score(cli, tmp_path):
    assert "eval_episodes cannot be 0 with --model best" in cli(*WORDS, "--eval-episodes", 0, "--model", "best")[2]
    for seed, episodes in enumerate([0, 1]):
        train_in(tmp_path / "logs", small_spec(algo="a2c", seed=seed, n_timesteps=32, eval_episodes=episodes))
    status, out, _ = cli("report", "logs", "--episodes", 2, "--model", "best")
    never, once = returns("logs").values()
    assert (status, never[0], never[2], never[1] < 0, once[0] == once[2] < 0) == (0, "", "", True, True)
    assert "The best model's score is missing for 1 finished run" in out


@pytest.mark.parametrize(("normalize", "models"), [("false", ["final", "best"]), ("true", ["final"])])
def test_rl_zoos_best_model_is_scored_only_if_it_needs_no_statistics(normalize, models, tmp_path):
    (settings := tmp_path / "CartPole-v1").mkdir()
    (settings / "config.yml").write_text(f"normalize: {normalize}")
    (settings / "args.yml").write_text("{algo: ppo, env: CartPole-v1}")
    for name in ("CartPole-v1.zip", "best_model.zip"):
        (tmp_path / name).touch()
    assert models_of(RunFolder.open(tmp_path)) == models


def test_the_lines_of_an_earlier_ledger_keep_the_kind_of_their_score(cli):
    shutil.copytree(ROOT / "tests/fixtures/ledger-2", ".", dirs_exist_ok=True)
    expected = {
        ("a2c", "0"): ["", "", -956.5],
        ("unevaluated", "0"): [-1130.3, -1130.3, ""],
        ("wild", "0"): ["", "", ""],
        ("random", "0"): [-1070.0] * 3,
    }
    assert (cli("report", "results")[0], returns("results/report")) == (1, expected)
    before = Path("ledger.jsonl").read_text()
    _, out, err = cli("benchmark", "suite.yml", "--ledger", "ledger.jsonl")
    assert (returns(), Path("ledger.jsonl").read_text(), Path("results/runs").exists()) == (expected, before, False)
    assert ("--model best compares the best models" in out, "1 of 4 runs have no score" in err) == (True, True)
    assert read_csv("results/results.csv")[0]["counted_return"] == ""
    assert json.loads(Path("results/benchmark.json").read_text())["format_version"] == 3


def test_a_finished_run_that_cannot_be_played_is_left_out_and_stored_baselines_still_serve(cli, monkeypatch):
    class Mine(A2C):
        pass

    envs = {"aim": lambda: gym.make("toys:Aim-v0")}
    options = {"seeds": 1, "n_timesteps": 20, "episodes": 2, "eval_episodes": 1, "verbose": 0}
    rows = canter.benchmark(algos=["a2c", Mine], envs=envs, **options).rows
    monkeypatch.setattr(objects, "_held", {})  # as in a later process
    assert cli("report", "results")[0] == 0
    assert Path("results/report/results.md").read_text() == Path("results/results.md").read_text()

    status, _, err = cli("report", "results", "--episodes", 1)
    again = [(row["status"], row["counted_return"]) for row in read_csv("results/report/results.csv")]
    assert (status, again, "could not be scored" in err) == (1, [("not scored", "")] * len(rows), True)


def test_a_caption_says_where_random_play_has_no_score():
    run = Result("a2c", "E", 0, {}, {}, None, status="finished", score=Score(returns=[1]), method="a2c", task="E")
    assert "on 1 env, where 0 is the worst run" in Analysis(Comparison([run], 1)).about_normalisation
    assert "worst run" not in Analysis(Comparison([run], 1, baselines={"E": {"random": 0}})).about_normalisation


def test_a_method_that_fails_before_any_evaluation_is_drawn_at_the_worst_score(tmp_path):
    known = {"status": "finished", "score": Score(returns=[7]), "steps": 20, "task": "E"}
    good = Result("a", "E", 0, {}, {}, None, method="good", kept_curve=np.array([[10, 20], [1, 2], [5, 7.0]]), **known)
    bad = Result("a", "E", 0, {}, {}, None, method="bad", status="diverged", task="E")
    write_figures(Analysis(Comparison([good, bad], 1, baselines={"E": {"random": 2}})), tmp_path)
    rows = read_csv(tmp_path / "curves.csv")
    points = [(row["figure"], float(row["value"])) for row in rows if row["method"] == "bad"]
    assert points[:4] == [("curves", 2)] * 2 + [("iqm_curves", 0)] * 2

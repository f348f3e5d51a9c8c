import json
import shutil

import numpy as np
import pytest
from harness import small_spec, train_in
from PIL import Image

from canter.runs.curves import read_episodes, read_terms
from canter.runs.folder import RunFolder
from canter.runs.plot import draw


@pytest.fixture(scope="module")
def run_with_terms(tmp_path_factory):
    return train_in(
        tmp_path_factory.mktemp("logs"), small_spec(algo="ppo", env="toys:Pick-v0", n_envs=2, n_timesteps=64)
    ).run


def test_numeric_reward_terms_are_summed_per_episode(run_with_terms):
    episodes, terms = read_episodes(run_with_terms), read_terms(run_with_terms)
    assert list(terms) == ["hit"]
    assert episodes.steps.tolist() == terms["hit"].steps.tolist() == [20, 20, 40, 40, 60, 60]
    assert episodes.values.tolist() == terms["hit"].values.tolist()


def test_unlike_runs_share_a_plot(run_with_terms, finished_run, tmp_path, cli):
    bare = RunFolder.open(shutil.copytree(run_with_terms.path, tmp_path / "_$^{odd$"))
    bare.evaluations.unlink()
    with bare.monitor(0).open("a") as file:
        file.write("3.0,1")  # killed in the middle of a line
    training, evaluation, term = draw([finished_run, bare]).axes
    assert (len(training.lines), len(evaluation.lines), term.get_title()) == (4, 1, "hit, per episode")
    np.testing.assert_array_equal(
        evaluation.lines[0].get_ydata(), np.load(finished_run.evaluations)["results"].mean(axis=1)
    )
    for runs in ([bare.path], [finished_run.path, bare.path]):
        assert cli("plot", *runs, "-o", "new/curves.png")[0] == 0
        assert Image.open("new/curves.png").width == 1320
    assert "should end in .png" in cli("plot", bare.path, "-o", bare.final_model)[2]


def test_runs_are_listed_newest_first(run_with_terms, finished_run, tmp_path, cli):
    assert cli("runs", "--json")[1] == "[]\n"
    shutil.copytree(finished_run.path, tmp_path / "logs/[bold]moved")
    shutil.copytree(run_with_terms.path, tmp_path / "logs/ppo/Pick-v0_1")
    (tmp_path / "logs/broken").mkdir()
    (tmp_path / "logs/broken/run.json").write_text("{")
    _, out, err = cli("runs", "--json")
    listed = json.loads(out)
    assert {(run["path"], run["status"], run["steps"]) for run in listed} == {
        ("logs/[bold]moved", "finished", 200),
        ("logs/ppo/Pick-v0_1", "finished", 64),
    }
    assert listed[0]["started"] > listed[1]["started"]
    assert "broken/run.json is damaged" in err
    best = json.loads(finished_run.record.read_text())["best_score"]
    assert ["logs/[bold]moved", "finished", "200", f"{best:.1f}"] in [
        line.split()[:4] for line in cli("runs")[1].splitlines()
    ]

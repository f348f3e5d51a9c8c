import inspect
import pickle
import pkgutil
import shutil

import numpy as np
import pytest
import torch
import toys
from harness import ROOT, SMALL, read_csv

import canter


def test_a_run_opens_from_its_path_with_its_curves(finished_run):
    run = canter.Run(str(finished_run.path))
    assert (run.algo, run.env, run.seed, run.status, run.step) == ("td3", "Aim-v0", 0, "finished", 200)
    assert run.evaluations.steps.tolist() == [50, 100, 150, 200]
    assert run.evaluations.values.max() == run.best_score
    logged = [line for path in run.path.glob("*monitor.csv") for line in path.read_text().splitlines()[2:]]
    assert sorted(run.episodes.values) == sorted(float(line.split(",")[0]) for line in logged)
    losses = [row["train/critic_loss"] for row in read_csv(run.path / "progress.csv")]
    np.testing.assert_allclose(run.metrics["train/critic_loss"].values, [float(each) for each in losses if each])
    assert pickle.loads(pickle.dumps(run)) == run


def test_its_settings_are_plain_values_that_train_it_again(capsys):
    given = {
        "env_wrapper": {toys.ScaleReward: {"factor": 2}},
        "policy_kwargs": {"net_arch": [8], "activation_fn": torch.nn.ELU},
    }
    first = canter.train("td3", "toys:Aim-v0", 50, seed=0, train_freq=(2, "step"), eval_episodes=1, **SMALL | given)
    assert f"on 1 fresh episode: return {first.test_score:,.1f}" in capsys.readouterr().out
    assert first.settings["env_wrapper"] == [{"toys.ScaleReward": {"factor": 2}}]
    assert (first.settings["n_envs"], first.settings["batch_size"]) == (1, 32)
    again = canter.train("td3", "toys:Aim-v0", seed=first.seed, **first.settings)
    assert (again.settings, again.test_score) == (first.settings, first.test_score)


def test_a_run_of_rl_zoo_opens(finished_run, tmp_path):
    shutil.copytree(finished_run.path, tmp_path / "zoo", ignore=shutil.ignore_patterns("run.json", "progress.csv"))
    run, ours = canter.Run(tmp_path / "zoo"), canter.Run(finished_run.path)
    assert (run.algo, run.step, run.best_score, run.test_score, run.metrics) == ("td3", 200, ours.best_score, None, {})
    assert (run.settings["frame_stack"], len(run.episodes.values)) == (3, len(ours.episodes.values))


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(canter.CanterError, match="is not a run"):
        canter.Run(tmp_path)


def test_every_public_name_is_documented_and_no_submodule_can_replace_it():
    page = (ROOT / "docs/python-api.md").read_text()
    assert not {module.name for module in pkgutil.iter_modules(canter.__path__)} & set(canter.__all__)
    for name in set(canter.__all__) - {"__version__"}:
        assert f"`{name}`" in page or f"canter.{name}" in page
        if inspect.isfunction(function := getattr(canter, name)):
            assert [
                each for each in inspect.signature(function).parameters if f":param {each}:" not in function.__doc__
            ] == []
    for result in (canter.Run, canter.Study, canter.Benchmark, canter.Evaluation):
        assert [name for name in result.__annotations__ if name[0] != "_" and f"`{name}`" not in page] == []

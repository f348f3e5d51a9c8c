import functools
import pickle
import sys
from pathlib import Path

import gymnasium as gym
import optuna
import pytest
import toys
from harness import read_csv, record_of
from stable_baselines3 import A2C

import canter
from canter.cli import make_parser
from canter.tuning.options import Scoring, Search

pytestmark = pytest.mark.usefixtures("inline", "no_charts")
QUICK = {"n_timesteps": 20, "eval_episodes": 1, "engine": "sb3", "verbose": 0}
STUDY = QUICK | {"n_trials": 3, "n_finalists": 0, "n_evaluations": 1, "no_optim_plots": True, "seed": 0}
BENCHMARK = QUICK | {"seeds": 1, "episodes": 1, "eval_freq": -1}
MODULE = """
from stable_baselines3 import A2C

class Narrow(A2C):
    def __init__(self, policy, env, gamma=0.9, seed=None, device="auto", verbose=0, _init_setup_model=True):
        super().__init__(policy, env, gamma=gamma, seed=seed, device=device, _init_setup_model=_init_setup_model)

class Pickling(A2C):
    @classmethod
    def load(cls, path, *args, **kwargs):
        return super().load(path, *args, **kwargs)

    def predict(self, *args, **kwargs):
        return super().predict(*args, **kwargs)
"""


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr("canter.benchmarking.report.write_figures", lambda *_: [])


@pytest.fixture
def own_module():
    Path("own_algorithms.py").write_text(MODULE)
    yield Path("own_algorithms.py")
    sys.modules.pop("own_algorithms", None)


class Paying(gym.Wrapper):
    def __init__(self, env, pay=0.0):
        super().__init__(env)
        self.pay = pay

    def step(self, action):
        observation, _, _, _, info = super().step(action)
        return observation, self.pay, True, False, info


def paying(pay=0.0, sizes=None):
    assert isinstance(sizes, tuple | None)
    return Paying(toys.Aim(), pay)


def test_the_best_settings_train_the_winner():
    space = {
        "env_kwargs": {"pay": {"low": 1, "high": 2, "type": "float", "also_scored": True}, "sizes": [(1, 2), (3,)]}
    }
    space |= {"learning_rate": optuna.distributions.FloatDistribution(1e-4, 1e-3, log=True)}
    study = canter.tune(
        A2C, paying, space=space, learning_rate="lin_0.01", gamma=0.5, optimization_log_path="kept", **STUDY
    )
    assert study.best_score == study.best_params["env_kwargs.pay"] == max(row["value"] for row in study.trials)
    assert study.best_params["learning_rate"].startswith("lin_0.000")
    assert [row["number"] for row in study.trials] == [0, 1, 2]
    assert f"The winner is trial {study.best_trial}, with {study.best_score:.6g}." in repr(study)
    run = canter.train("a2c", paying, 20, **study.best_settings)
    assert run.settings | {"eval_freq": 20} == canter.Run(f"kept/trial_{study.best_trial}").settings
    assert run.test_score == study.best_score


def test_python_and_the_command_line_share_a_study_and_its_defaults(cli):
    Path("space.yml").write_text("gamma: [0.5, 0.9]")
    words = "--algo", "a2c", "--env", "toys:Aim-v0", "-n", 20, "--eval-episodes", 1, "--engine", "sb3"
    cli("tune", *words, "--space", "space.yml", "--n-trials", 1, "--n-evaluations", 1, "--no-optim-plots")
    study = canter.tune("a2c", "toys:Aim-v0", space={"gamma": [0.5, 0.9]}, **STUDY | {"n_trials": 1})
    assert (study.name, len(study.trials), len(study.optuna.trials)) == ("a2c-Aim-v0-1", 2, 2)
    defaults = Search().model_dump() | Scoring().model_dump()
    assert defaults.items() <= vars(make_parser().parse_args(["tune"])).items()


def test_a_class_takes_what_fits_of_its_bases_space_and_its_trial_repeats(own_module, cli):
    words = "--algo", "own_algorithms:Narrow", "--env", "toys:Aim-v0", "-n", 20, "--eval-episodes", 1
    status, _, err = cli("tune", *words, "--n-trials", 2, "--n-finalists", 0, "--no-optim-plots")
    assert (status, "learning_rate" in err, "which own_algorithms.Narrow does not take" in err) == (0, True, True)
    trial = read_csv("logs/own_algorithms.Narrow/study_own_algorithms.Narrow-Aim-v0-1/trials.csv")[1]
    assert ("gamma" in trial, "learning_rate" in trial) == (True, False)
    assert cli("train", "--algo", "Narrow", "--trial-id", 1)[0] == 0
    assert record_of("logs/own_algorithms.Narrow/Aim-v0_1")["test_score"] == float(trial["value"])


def test_a_benchmark_takes_envs_and_heuristics_as_objects(capsys):
    envs = {"low": functools.partial(paying, 1.0), "high": lambda: paying(2.0)}
    suite = {"algos": [{"name": "mine", "algo": A2C, "envs": [envs["high"]]}], "envs": envs, "targets": {"high": 2}}
    result = canter.benchmark(suite, policies=[lambda observation: [0.0]], **BENCHMARK)
    scores = [(row["method"], row["env"], row["mean_return"], row["steps_to_target"]) for row in result.rows]
    assert scores == [("lambda", "low", 1, None), ("mine", "high", 2, 20), ("lambda", "high", 2, None)]
    assert capsys.readouterr().out == ""
    assert result.report.is_file()
    assert str(result).splitlines()[0].split()[:3] == ["Env", "Method", "Seeds"]
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_ledger_is_reused_for_the_same_lambda_only():
    def rows(pay, output):
        return canter.benchmark(
            algos="a2c", envs=lambda: paying(pay), ledger="ledger.jsonl", output=output, **BENCHMARK
        ).rows

    assert [(row["mean_return"], bool(row["run"])) for row in rows(1, "a") + rows(1, "b") + rows(2, "c")] == [
        (1, True),
        (1, False),
        (2, True),
    ]


def test_an_accepted_edit_of_a_lambda_scores_the_old_run_on_the_new_env(monkeypatch):
    first = canter.benchmark(algos="a2c", envs=lambda: paying(1), **BENCHMARK).rows[0]
    monkeypatch.setattr("canter.config.objects._held", {})  # as in a later process
    second = canter.benchmark(algos="a2c", envs=lambda: paying(2), accept_code_changes=True, **BENCHMARK).rows[0]
    assert (second["run"], second["mean_return"]) == (first["run"], 2)


def test_a_run_that_was_only_found_is_unpickled_only_with_trust(own_module, cli):
    Path("suite.yml").write_text("algos: [own_algorithms:Pickling]\nenvs: [toys:Aim-v0]\nseeds: 1\nn_timesteps: 20")
    assert cli("benchmark", "suite.yml", "--episodes", 1)[0] == 0
    assert read_csv("results/results.csv")[0]["method"] == "own_algorithms:Pickling"
    assert cli("benchmark", "suite.yml", "--episodes", 1)[0] == 0  # its score is stored
    with pytest.raises(canter.RunError, match="add trust=True"):
        canter.benchmark("suite.yml", episodes=2)
    assert cli("benchmark", "suite.yml", "--episodes", 2, "--trust")[0] == 0
    assert len(list(Path("results/runs").glob("*/*"))) == 1

    own_module.write_text(f"{MODULE}\nEDITED = True")
    assert "not used: own_algorithms." in cli("benchmark", "suite.yml", "--episodes", 1)[2]


def test_only_the_run_that_train_returned_opens_without_trust(own_module):
    run = canter.train("own_algorithms:Pickling", "toys:Aim-v0", **QUICK)
    assert canter.evaluate(run, seed="test").mean_return == canter.evaluate(run.load(), seed="test").mean_return
    assert canter.resume(run, 40, verbose=0).step == 40
    with pytest.raises(canter.CanterError, match=r"add trust=True\.$"):
        canter.Run(run).load()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_jobs": 0}, "n_jobs should be from 1 to 4,096, or -1 for one per core."),
        ({"n_trials": "many"}, "n_trials: input should be a valid integer"),
        ({"n_trails": 3}, "canter.tune has no option 'n_trails'. Did you mean 'n_trials'?"),
        ({"sampler": "grid"}, "sampler: input should be 'tpe', 'random' or 'gp', not 'grid'."),
        ({"space": {"gamma": {"low": 1}}}, "space: gamma: give both low and high, or else choices."),
        ({"space": {"gamma": (0.9, 0.99)}}, "space: gamma: a tuple could be a range or choices."),
        ({"space": lambda trial: {}}, "space should be a dict or the path of a YAML file, not a function."),
        ({"gpus_per_job": 1}, "gpus_per_job is a request to Ray. Add ray, or use device."),
        ({"track": True}, "track is for a single run"),
        ({"objective": "laps"}, "objective: the env's last info of an episode has no number 'laps'."),
    ],
)
def test_a_mistake_in_a_study_gets_one_line_in_pythons_terms(options, message):
    with pytest.raises(canter.CanterError) as caught:
        canter.tune("a2c", "toys:Aim-v0", **STUDY | {"space": {"gamma": [0.5]}} | options)
    assert str(caught.value).startswith(message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"envs": None}, "name a suite, or give both algos and envs."),
        ({"envs": [lambda: paying(1), lambda: paying(2)]}, "two envs are called lambda. Name them"),
        ({"seed": 1}, "canter.benchmark has no option 'seed'. Did you mean 'seeds'?"),
        ({"log_folder": "a"}, "canter.benchmark has no option 'log_folder'."),
        ({"env_wrapper": functools.partial(Paying, pay=(n for n in ()))}, "cannot send Paying to a worker process"),
    ],
)
def test_a_mistake_in_a_benchmark_gets_one_line_before_anything_is_written(options, message):
    with pytest.raises(canter.CanterError) as caught:
        canter.benchmark(**{"algos": ["a2c"], "envs": ["toys:Aim-v0"]} | BENCHMARK | options)
    assert str(caught.value).startswith(message)
    assert not Path("results").exists()

"""Studies in which a lower score is better."""

from pathlib import Path

import numpy as np
import optuna
import pytest
import yaml
from harness import read_csv, record_of

import canter
from canter.tuning import results
from canter.tuning.sampling import comparable_trials
from canter.tuning.study import find_study
from canter.tuning.tuner import ranked

pytestmark = pytest.mark.usefixtures("inline")
KNOB = "env_kwargs.knob: {low: 0.0, high: 6, type: float, also_scored: true}"
COST = ("--objective", "cost", "--direction", "minimise")
FOLDER = Path("logs/a2c/study_a2c-Costly-v0-1")


@pytest.fixture
def tune(cli, tmp_path):
    def run(space, *words, env="costs:Costly-v0"):
        (tmp_path / "space.yml").write_text(space)
        flags = ["--algo", "a2c", "--env", env, "--space", "space.yml", "-n", 20, "--eval-episodes", 1, "--seed", 0]
        return cli("tune", *flags, "--n-finalists", 0, "--n-evaluations", 2, "--no-optim-plots", *words)

    return run


def latest():
    return find_study(Path("logs"), None, None, None, None)


def choices(*values):
    return f"env_kwargs.knob: {{choices: {list(values)}, also_scored: true}}"


def test_the_sampler_the_finalists_and_the_winner_seek_the_lowest_score(tune):
    flags = ["--pruner", "none", "--n-trials", 7, "--n-startup-trials", 3, "--n-evaluations", 1]
    tune(KNOB, *flags, env="faults:Paid-v0")  # whose return is highest where the cost is lowest
    mirrored = [trial.params for trial in latest().optuna.trials]
    status, out, _ = tune(KNOB, *COST, *flags, "--n-finalists", 2, "--n-final-seeds", 1)
    study, trials = latest(), latest().optuna.trials
    lowest = sorted(trials, key=lambda trial: trial.value)
    assert (status, study.optuna.best_trial.number) == (0, lowest[0].number)
    assert [trial.params for trial in trials] == mirrored
    finalists = {int(row["number"]) for row in read_csv(FOLDER / "trials.csv") if row["value_on_fresh_seeds"]}
    assert finalists == {0, lowest[0].number, lowest[1].number}
    assert f"The winner is trial {lowest[0].number}." in out
    best = yaml.safe_load((FOLDER / "best.yml").read_text())["Costly-v0"]
    assert best["env_kwargs"]["knob"] == lowest[0].params["env_kwargs.knob"]
    (so_far,) = (line for line in results._history(study).axes[0].lines if line.get_label() == "best so far")
    assert list(so_far.get_ydata()) == list(np.minimum.accumulate([trial.value for trial in trials]))


@pytest.mark.parametrize(
    "pruner", ["median", *(pytest.param(name, marks=pytest.mark.slow) for name in ("halving", "hyperband"))]
)
def test_a_pruner_stops_high_scores(pruner, tune):
    flags = ["--sampler", "random", "--pruner", pruner, "--n-startup-trials", 2, "--n-evaluations", 4]
    tune(KNOB, *COST, *flags, "--n-trials", 7)
    by_state = {"PRUNED": [], "COMPLETE": []}
    for trial in latest().optuna.trials[1:]:
        by_state[trial.state.name].append(trial.value)
    assert min(by_state["COMPLETE"]) < min(by_state["PRUNED"])


def test_a_diverged_trial_and_a_cut_cost_count_as_the_highest_score(tune):
    tune(choices(-1, 3, 4), *COST, "--sampler", "random", "--pruner", "none", "--n-trials", 8)
    study = latest()
    trials = study.optuna.trials
    seen = comparable_trials(study.definition, trials).trials
    assert {trial.params["env_kwargs.knob"]: trial.value for trial in seen} == {-1: 4, 3: 1, 4: 2}
    for trial in trials:
        trial.user_attrs["is_cut"] = trial.value == 1
    assert list(dict.fromkeys(trial.value for trial in ranked(trials, study.definition.sign))) == [2, 4, 1]


@pytest.mark.parametrize(("objective", "scores"), [("steps", [10, 4]), ("length", [1, 4])])
def test_failing_early_is_short_but_does_not_finish(objective, scores, tune):
    tune(choices(4), "--objective", objective, "--direction", "minimize", "--n-trials", 2)
    assert [trial.value for trial in latest().optuna.trials] == scores


def test_a_logged_metric_counts_with_its_latest_value(tune):
    flags = ["--objective", "mine/miss", "--direction", "minimize", "-params", "callback:costs.LogGamma", "gamma:1"]
    assert tune("gamma: [0.5]", *flags, "--n-trials", 2)[0] == 0
    preset, sampled = latest().optuna.trials
    assert (preset.value, sampled.value) == pytest.approx((0.5 + 1 / 20, 1 / 20))
    assert sampled.intermediate_values == pytest.approx({1: 1 / 10, 2: 1 / 20})


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        (["steps"], "costs:Costly-v0", "set --direction to minimize"),
        (["steps", "--direction", "minimize"], "toys:Aim-v0", "needs is_success"),
        (["train/value_los", "--direction", "minimize"], "toys:Aim-v0", "Did you mean 'train/value_loss'?"),
        (["cost", "--direction", "down"], "toys:Aim-v0", "invalid choice: 'down'"),
    ],
)
def test_mistakes(flags, env, message, tune):
    status, _, err = tune("gamma: [0.5]", "--objective", *flags, env=env)
    assert (status, message in err, err.count("\n")) == (2, True, 1)


def test_the_score_is_the_final_models_and_repeats(tune, cli):
    flags = ["--direction", "minimize", "--n-trials", 1, "--n-evaluations", 4, "-params", "learning_rate:0.3"]
    tune("gamma: [0.5]", *flags, env="toys:Aim-v0")
    assert "scores the final model" in cli("train", "--trial-id", 0)[1]
    final = canter.evaluate("logs/a2c/Aim-v0_1", which="final", seed="test").mean_return
    assert latest().optuna.trials[0].value == final != record_of("logs/a2c/Aim-v0_1")["test_score"]


def test_a_named_study_keeps_its_direction(tune, cli):
    flags = ["--objective", "cost", "--study-name", "thrift", "--n-trials", 1]
    tune(choices(3), *flags, "--direction", "minimize")
    assert "The winner is trial 1." in tune(choices(3), *flags)[1]
    status, _, err = tune(choices(3), *flags, "--direction", "maximize")
    assert (status, "was made to minimize" in err, len(latest().optuna.trials)) == (2, True, 2)
    assert cli("train", "--study-name", "thrift", "--direction", "maximize")[0] == 2
    assert "trial 1 had cost 1 " in cli("train", "--study-name", "thrift")[1]


def test_without_a_name_the_other_direction_is_another_study(tune):
    tune(choices(3), *COST, "--n-trials", 2)
    out = tune(choices(3), "--objective", "cost", "--n-trials", 2)[1]
    assert "Study a2c-Costly-v0-2" in out
    assert "The winner is trial 0" in out


def test_an_empty_study_of_optunas_is_taken_only_in_its_own_direction(tune):
    optuna.create_study(storage="sqlite:///plain.db", study_name="plain")  # which minimises
    flags = ["--storage", "plain.db", "--study-name", "plain", "--n-trials", 1]
    assert "was made to minimize" in tune(KNOB, *flags)[2]
    assert tune(KNOB, *flags, *COST)[0] == 0


def test_the_best_trial_of_another_tools_study_follows_its_direction(cli):
    study = optuna.create_study(storage="sqlite:///plain.db", study_name="plain")
    params = {"gamma": 0.9, "net_arch": "small", "activation_fn": "tanh"}
    distributions = {name: optuna.distributions.CategoricalDistribution([each]) for name, each in params.items()}
    report = "number,value,params_gamma,params_net_arch,params_activation_fn,state\n"
    for number, value in enumerate([5, 1, 9]):
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=value))
        report += f"{number},{value},0.9,small,tanh,COMPLETE\n"
    Path("report.csv").write_text(report)
    train = ["train", "--algo", "a2c", "--env", "CartPole-v1", "-n", 40, "--eval-episodes", 0, "--storage"]
    assert "trial 1 had a value of 1," in cli(*train, "plain.db")[1]
    assert "was made to minimize" in cli(*train, "plain.db", "--direction", "maximize")[2]
    assert "trial 1 had a value of 1," in cli(*train, "report.csv", "--direction", "minimize")[1]


def test_in_python(cli):
    space = {"env_kwargs.knob": {"choices": [3], "also_scored": True}}
    options = {"space": space, "n_trials": 2, "n_finalists": 0, "eval_episodes": 1, "no_optim_plots": True}
    study = canter.tune("a2c", "costs:Costly-v0", 20, objective="cost", direction="minimise", **options)
    assert (study.direction, study.best_trial, study.best_score) == ("minimize", 1, 1)
    assert repr(study).splitlines()[2].startswith("1 ")
    with pytest.raises(canter.CanterError, match=r"^direction: .*'maximize' or 'minimize'"):
        canter.tune("a2c", "costs:Costly-v0", 20, direction="down", **options)

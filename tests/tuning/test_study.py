"""Studies, with their jobs run in this process. tests/tuning/test_workers.py has real workers."""

import json
import shlex
from pathlib import Path

import mine
import numpy as np
import optuna
import optuna_dashboard
import pytest
import yaml
from harness import read_csv, record_of
from PIL import Image

from canter.tuning.storage import Storage
from canter.tuning.study import find_study

pytestmark = pytest.mark.usefixtures("inline")
KNOB = "env_kwargs.knob: {low: 0.0, high: 6, type: float, also_scored: true}"
FOLDER = Path("logs/a2c/study_a2c-Paid-v0-1")


@pytest.fixture
def tune(cli, tmp_path):
    def run(space, *words, env="faults:Paid-v0"):
        (tmp_path / "space.yml").write_text(space)
        flags = ["--algo", "a2c", "--env", env, "--space", "space.yml", "-n", 20, "--eval-episodes", 1, "--seed", 0]
        return cli("train", "-optimize", *flags, "--n-finalists", 0, "--n-evaluations", 2, *words)

    return run


def trials(storage=None):
    return find_study(Path("logs"), storage, None, None, None).optuna.trials


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_a_sampler_finds_a_known_optimum(sampler, tune):
    count = {"tpe": 24, "gp": 9}[sampler]
    tune(
        KNOB, "--sampler", sampler, "--pruner", "none", "--n-trials", count, "--n-startup-trials", 4, "--no-optim-plots"
    )
    misses = [abs(trial.params["env_kwargs.knob"] - 3) for trial in trials()[1:]]
    assert np.median(misses[count // 2 :]) < 0.75  # 1.5 for random draws
    assert not (FOLDER / "history.png").exists()


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_no_choice_is_repeated_until_all_were_tried(sampler, tune):
    choices = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    tune(f"gamma: {choices}", "--sampler", sampler, "--n-trials", 8, "--n-startup-trials", 2, "--no-optim-plots")
    tried = [trial.user_attrs["values"]["gamma"] for trial in trials()[1:]]  # the preset's is not among them
    assert sorted(tried[:6]) == choices
    assert len(tried) == 7


@pytest.mark.parametrize("pruner", ["median", "halving", "hyperband"])
def test_a_pruner_stops_bad_trials_early(pruner, tune):
    flags = ["--sampler", "random", "--pruner", pruner, "--n-startup-trials", 2, "--n-evaluations", 4]
    tune(KNOB, *flags, "--n-trials", 10, "--optimization-log-path", "kept", "--no-optim-plots")
    pruned = [trial for trial in trials() if trial.state.name == "PRUNED"]
    assert pruned
    assert all(record_of(f"kept/trial_{trial.number}")["step"] < 20 for trial in pruned)
    assert max(trials(), key=lambda trial: trial.value).state.name == "COMPLETE"
    assert record_of("kept/trial_0")["status"] == "finished"


def test_a_study_leaves_its_winner_a_table_and_plots(tune, cli):
    status, out, _ = tune(KNOB, "--n-trials", 6, "--n-finalists", 2, "--n-seeds", 2, "--optimization-log-path", "kept")
    rows, best = read_csv(FOLDER / "trials.csv"), max(trials(), key=lambda trial: trial.value)
    assert (status, rows[0]["env_kwargs.knob"], float(rows[0]["value"])) == (0, "default", -20)
    assert [float(row["value"]) for row in rows] == [trial.value for trial in trials()]
    assert sum(bool(row["value_on_fresh_seeds"]) for row in rows) == 3  # the best two, and the preset
    assert {record_of(path)["seed"] for path in Path("kept").glob(f"trial_{best.number}*")} == {0, 1, 2, 3}
    assert all(Image.open(FOLDER / name).width == 990 for name in ("history.png", "importance.png"))
    words = shlex.split(out.rpartition("Next: ")[2])
    assert cli(*words[words.index("train") :])[0] == 0
    assert record_of("logs/a2c/Paid-v0_1")["test_score"] == best.value


def test_fresh_seeds_decide_the_winner(tune):
    tune(KNOB, "--n-trials", 3, "--n-finalists", 2, "--no-optim-plots")
    study = find_study(Path("logs"), None, None, None, None).optuna
    runner_up = sorted(study.trials, key=lambda trial: trial.value)[1]
    study.set_user_attr(f"final score of trial {runner_up.number} on seed 1", 1000)
    out = tune(KNOB, "--n-trials", 0, "--n-finalists", 2, "--no-optim-plots")[1]
    assert f"The winner is trial {runner_up.number}" in out
    assert "again on" not in out


def test_reward_weights_cannot_raise_their_own_score(tune, cli):
    tune("env_kwargs: {bonus_weight: {low: 10, high: 100}}", "--n-trials", 3, "--optimization-log-path", "kept")
    assert [trial.value for trial in trials()] == [-20] * 3
    trained_on = float(Path("kept/trial_1/0.monitor.csv").read_text().splitlines()[2].split(",")[0])
    assert trained_on == pytest.approx(10 * (trials()[1].params["env_kwargs.bonus_weight"] - 3))
    assert "return -20.0" in cli("eval", "kept/trial_1")[1]


@pytest.mark.parametrize(("objective", "scores"), [("laps", [0, 4]), ("success_rate", [0, 1]), ("auc", [-20, 0])])
def test_objectives(objective, scores, tune):
    tune("env_kwargs.knob: {choices: [2], also_scored: true}", "--n-trials", 2, "--objective", objective)
    assert [trial.value for trial in trials()] == scores


def test_the_area_under_the_curve_is_the_mean_of_the_evaluations(tune):
    tune("gamma: [0.5]", "--n-trials", 1, "--objective", "auc", "--optimization-log-path", "kept", env="toys:Aim-v0")
    results = np.load("kept/trial_0/evaluations.npz")["results"]
    assert results[0] != results[1]
    assert trials()[0].value == pytest.approx(results.mean())


def test_an_objective_that_the_env_lacks_is_a_mistake(tune):
    status, _, err = tune(KNOB, "--objective", "lapz")
    assert (status, "no number 'lapz'" in err) == (2, True)


@pytest.mark.parametrize("storage", ["odd {a} %20?#.db", "sqlite:///study.db", "study.log"])
def test_repeating_continues_and_a_trial_retrains_to_its_score(storage, tune, cli):
    space, flags = "learning_rate: {low: 1e-3, high: 0.1, log: true}", ["--storage", storage, "--no-optim-plots"]
    for count in (2, 1):
        tune(space, "--n-trials", count, *flags, "--seed", count, env="toys:Aim-v0")
    tune(space, "--max-total-trials", 4, *flags, env="toys:Aim-v0")
    assert len({trial.value for trial in trials(storage)}) == len(trials(storage)) == 4
    assert Path(storage.removeprefix("sqlite:///")).is_file()
    for run, number in enumerate((0, 2), 1):
        assert cli("train", "--trial-id", number, "--storage", storage)[0] == 0
        assert record_of(f"logs/a2c/Aim-v0_{run}")["test_score"] == trials(storage)[number].value
    assert "has no trial 4" in cli("train", "--trial-id", 4)[2]
    cli("train", "--study-name", "a2c-Aim-v0-1", "-n", 5)
    best = yaml.safe_load(Path("logs/a2c/study_a2c-Aim-v0-1/best.yml").read_text())["Aim-v0"]
    spec = record_of("logs/a2c/Aim-v0_3")["spec"]
    assert (spec["n_timesteps"], spec["hyperparams"].get("learning_rate")) == (5, best.get("learning_rate"))


def test_other_settings_make_another_study(tune):
    for steps in (20, 30, 20):
        tune(KNOB, "--n-trials", 1, "-n", steps, "--no-optim-plots")
    assert [len(read_csv(path)) for path in sorted(Path("logs/a2c").glob("study_*/trials.csv"))] == [2, 1]
    assert "differs in n_timesteps" in tune(KNOB, "-n", 30, "--study-name", "a2c-Paid-v0-1")[2]


def test_optuna_dashboard_opens_it(tune):
    out = tune(KNOB, "--n-trials", 3, "--no-optim-plots")[1]
    app = optuna_dashboard.wsgi(optuna.storages.get_storage(shlex.split(out.split("optuna-dashboard ")[-1])[0]))
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/api/studies/1", "wsgi.errors": None, "HTTP_HOST": "localhost"}
    shown = json.loads(b"".join(app(request, lambda *_: None)))
    assert [trial["values"] for trial in shown["trials"]] == [trial.values for trial in trials()]


def test_divergence_is_recorded_and_the_study_goes_on(tune):
    status, _, err = tune("learning_rate: [1e30]", "--n-trials", 5, env="toys:Aim-v0")
    rows = read_csv("logs/a2c/study_a2c-Aim-v0-1/trials.csv")
    assert (status, [row["outcome"] for row in rows]) == (0, ["complete"] + ["diverged"] * 4)
    assert "Trial 1 diverged: " in err
    assert all("NaN" in row["error"] or "infinity" in row["error"] for row in rows[1:])


def test_a_bug_in_the_env_is_shown_and_a_study_without_results_says_so(tune):
    status, _, err = tune("gamma: [0.5]", "--env-kwargs", "fault:raise", "at:5", env="faults:Faulty-v0")
    assert (status, [trial.state.name for trial in trials()]) == (1, ["FAIL"] * 3)
    assert 'faults.py", line' in err
    assert "RuntimeError: the gearbox jammed" in err
    assert "error: no trial finished (3 error), so there is no winner." in err


def test_a_single_env_is_tuned_with_one_instance(tune):
    flags = ["--n-trials", 2, "-params", "single_env:true"]
    assert tune("gamma: [0.5]", *flags, env="faults:OnlyOne-v0")[0] == 0
    assert "--n-jobs must be 1" in tune("gamma: [0.5]", *flags, "--n-jobs", 2, env="faults:OnlyOne-v0")[2]


@pytest.mark.parametrize(
    "url", ["postgresql://me:s3cret@/db?host=/nowhere", "postgresql://me:s3@cret@/db", "nonsense://me:s3cret@/db"]
)
def test_an_error_never_shows_a_password(url, tune, cli):
    for status, out, err in (tune(KNOB, "--storage", url), cli("train", "--sotrage", url)):
        assert (status, "cret" in out + err) == (2, False)


def test_a_study_of_format_1_goes_on(tune):
    words = KNOB, "--n-trials", 1, "--no-optim-plots", "--study-name", "old"
    tune(*words)
    study = find_study(Path("logs"), None, None, None, None).optuna
    study.set_user_attr("canter", study.user_attrs["canter"] | {"format_version": 1})
    assert tune(*words)[0] == 0
    assert len(trials()) == 2


@pytest.fixture
def tune_mine(tune):
    def run(*words):
        _, out, err = tune("gamma: [0.5]", "--n-trials", 1, "--no-optim-plots", *words, env=mine.ENV)
        return [len(read_csv(path)) for path in sorted(Path("logs/a2c").glob("study_*/trials.csv"))], out + err

    mine.write_all()
    yield run
    mine.forget()


def test_trials_of_other_code_count_only_once_that_is_accepted(tune_mine, cli):
    assert [tune_mine()[0], tune_mine()[0]] == [[1], [2]]
    mine.edit("my_pay", "PAY = 2\n")
    assert "my_pay has changed since the study began" in cli("train", "--trial-id", 0)[1]
    assert "error: your code has changed since the study" in tune_mine("--study-name", "a2c-Mine-v0-1")[1]
    counts, said = tune_mine()
    assert (counts, "(my_pay), so its trials are not used" in said, trials()[0].value) == ([2, 1], True, 10)
    mine.edit("my_env")
    assert [tune_mine("--accept-code-changes")[0], tune_mine()[0]] == [[2, 2], [2, 3]]


@pytest.mark.parametrize(("is_edited", "counts"), [(False, [2]), (True, [1, 1])])
def test_a_study_without_a_digest_goes_on_while_the_code_is_older_than_it(is_edited, counts, tune_mine):
    tune_mine()
    study = find_study(Path("logs"), None, None, None, None).optuna
    stored = {name: value for name, value in study.user_attrs["canter"].items() if name != "code"}
    study.set_user_attr("canter", stored | {"format_version": 2})
    if is_edited:
        mine.edit("my_pay")
    assert tune_mine()[0] == counts


def test_any_name_of_a_study_works_and_is_found_again(tune, cli):
    names = ["Я" * 54, "../" + "x" * 600, "Big", "big", "dot."]
    for name in names * 2:
        assert tune(KNOB, "--n-trials", 1, "--study-name", name, *["--no-optim-plots"] * ("x" not in name))[0] == 0
    assert len({path.name.casefold().rstrip(".") for path in Path("logs/a2c").iterdir()}) == len(names)
    assert [len(find_study(Path("logs"), None, name, None, None).optuna.trials) for name in names] == [2] * 5


def test_a_journal_needs_no_symlinks(tune, monkeypatch):
    monkeypatch.delattr("os.symlink")
    assert tune(KNOB, "--n-trials", 1, "--storage", "study.log", "--no-optim-plots")[0] == 0


@pytest.mark.parametrize("key", ["sslpassword", "authToken", "odbc_connect"])
def test_a_storages_name_holds_no_credential(key, monkeypatch):
    monkeypatch.setattr(Storage, "_open", lambda storage, url: url)
    storage = Storage(f"mysql://me:s3cret@/db?sslmode=require&{key}=t0ken")
    assert (storage.name, storage.backend.query[key]) == ("mysql://me@/db?sslmode=require", "t0ken")


@pytest.mark.parametrize(
    ("space", "words", "message"),
    [
        (KNOB, ["--eval-episodes", 0], "eval_episodes cannot be 0"),
        ("eval_episodes: [0, 1]", [], "eval_episodes cannot be 0"),
        (KNOB, ["--n-seeds", "1e9"], "--n-seeds should be at most 1,000"),
        (KNOB, ["--n-final-seeds", "1e9"], "--n-final-seeds should be at most 1,000"),
        (KNOB, ["--storage", "dbname=a password=b"], "--storage should be a file, or a URL"),
    ],
)
def test_what_cannot_be_done_is_refused_before_there_is_a_study(space, words, message, tune):
    status, _, err = tune(space, "--n-trials", 1, *words)
    assert (status, message in err, Path("logs").exists()) == (2, True, False)

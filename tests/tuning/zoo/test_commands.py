"""`--trial-id` and `tune`, on a study that RL Zoo's own command made."""

import contextlib
import pickle
import shutil
import sqlite3
from pathlib import Path

import optuna
import pytest
import yaml
from harness import Payload, plain_python, zoo_package
from stable_baselines3 import PPO

ZOO = ["--algo", "ppo", "--env", "Pendulum-v1", "--verbose", 0, "--eval-episodes", 1, "-n", 1]
# The Zoo stores sys.orig_argv in the study, and a forked process has its server's.
ZOO_TRAIN = "import sys; sys.orig_argv = ['train.py', *sys.argv[1:]]; from rl_zoo3.train import train; train()"
STUDY = ["--storage", "sqlite:///zoo.db", "--study-name", "swing"]
SHORT = ["-n", 1, "--eval-episodes", 0, "--engine", "sb3", "-params", "n_steps:8", "batch_size:8"]
PARAMETERS = {"one_minus_gamma": 0.25, "one_minus_gae_lambda": 0.5, "net_arch": "tiny", "activation_fn": "relu"}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """The folder in which the Zoo has run two short trials, and has then trained the second with --trial-id."""
    zoo_package()
    folder = tmp_path_factory.mktemp("zoo")
    study = optuna.create_study(storage=f"sqlite:///{folder}/zoo.db", study_name="swing", direction="maximize")
    for _ in range(2):
        study.enqueue_trial({"n_steps_pow": 5, "batch_size_pow": 6, "n_epochs": 1})
    plain_python(
        "-c", ZOO_TRAIN, *ZOO, *STUDY, "-optimize", "--n-trials", 2, "--seed", 0, "--no-optim-plots", cwd=folder
    )
    plain_python("-c", ZOO_TRAIN, *ZOO, *STUDY, "--trial-id", 1, "-f", "again", cwd=folder)
    return folder


@pytest.fixture
def database(tuned, tmp_path):
    return Path(shutil.copy(tuned / "zoo.db", tmp_path))


def journal(command="train.py --algo ppo --env Pendulum-v1 -optimize", parameters=PARAMETERS, **notes):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("zoo.log"))
    study = optuna.create_study(storage=storage, study_name="swing", direction="maximize")
    for name, value in (notes | ({"command": command} if command else {})).items():
        study.set_user_attr(name, value)
    choices = {name: optuna.distributions.CategoricalDistribution([value]) for name, value in parameters.items()}
    study.add_trial(optuna.trial.create_trial(params=parameters, distributions=choices, value=-5.0))
    return Path("zoo.log")


def trained_settings():
    return yaml.safe_load(next(Path("logs").glob("*/*/*/config.yml")).read_text())


def refusal(result):
    status, _, err = result
    assert status != 0
    assert len(err.splitlines()) == 1, err
    return err


def test_the_model_is_built_as_by_the_zoos_trial_id(cli, tuned, database):
    status, out, err = cli("train", *STUDY, "--trial-id", 1, "-n", 1, "--eval-episodes", 0, "--engine", "sb3")
    assert status == 0, err
    assert "RL Zoo's ppo.yml, Pendulum-v1" in err
    assert "In RL Zoo's study swing, trial 1 had a return of -" in out
    ours, theirs = (PPO.load(next(folder.glob("*/*/Pendulum-v1.zip"))) for folder in (Path("logs"), tuned / "again"))
    names = ["n_envs", "n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda", "ent_coef", "vf_coef"]
    for name in [*names, "max_grad_norm", "use_sde", "sde_sample_freq", "policy_kwargs"]:
        assert getattr(ours, name) == getattr(theirs, name), name
    assert (ours.lr_schedule(0.5), ours.clip_range(0.5)) == (theirs.lr_schedule(0.5), theirs.clip_range(0.5))


def test_the_report_of_a_study_gives_the_same_settings(cli, tuned, database):
    assert cli("train", *STUDY, "--trial-id", 0, *SHORT)[0] == 0
    from_database = trained_settings()
    shutil.rmtree("logs")
    report = ["--storage", next(tuned.glob("logs/ppo/report_*.csv")), "--trial-id", 0]
    assert "Give --algo and --env" in refusal(cli("train", *report))
    assert cli("train", *report, "--algo", "ppo", "--env", "Pendulum-v1", *SHORT)[0] == 0
    assert trained_settings() == from_database


def test_a_pickled_study_is_not_opened(cli):
    Path("report.pkl").write_bytes(pickle.dumps(Payload("marker")))
    assert "the .csv file beside it" in refusal(cli("train", "--storage", "report.pkl", "--trial-id", 1))
    assert not Path("marker").exists()


@pytest.mark.parametrize("kind", ["database", "database of Optuna 3.1", "journal"])
def test_opening_a_study_or_trying_to_continue_it_changes_no_file(kind, cli, database, tmp_path):
    if kind == "database of Optuna 3.1":
        with contextlib.closing(sqlite3.connect(database)) as old:
            old.executescript("drop index ix_trials_study_id; update alembic_version set version_num = 'v3.0.0.d'")
    flags = ["--storage", journal() if kind == "journal" else database, "--study-name", "swing"]
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cli("train", *flags, *SHORT)[0] == 0
    err = refusal(cli("tune", *flags, "--algo", "ppo", "--env", "Pendulum-v1", "-n", 1, "--n-trials", 1))
    assert "was not made by Canter" in err
    assert "--trial-id" in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.name != "logs"} == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--trial-id", 2], "has no trial 2. It has 2"),
        (["--study-name", "swign"], "Did you mean 'swing'"),
        (["--algo", "sac"], "with sac: its parameter"),
        (["--algo", "crossq"], "RL Zoo does not tune crossq"),
    ],
)
def test_a_wrong_flag_gets_one_line(flags, message, cli, database):
    assert message in refusal(cli("train", "--storage", database, *flags))


@pytest.mark.parametrize("name", ["zoo.db", "zoo.log", "zoo.csv"])
def test_a_damaged_file_gets_one_line(name, cli):
    Path(name).write_text("not a study\n" * 100)
    assert name in refusal(cli("train", "--storage", name, "--trial-id", 0))


def test_nothing_that_the_stored_command_names_is_run(cli):
    Path("planted.py").write_text("open('marker', 'w')")
    journal("train.py --algo ppo --env planted:Pendulum-v1 --gym-packages planted -c planted.py --env-kwargs g:314 -P")
    assert "names a module in --env" in refusal(cli("train", "--storage", "zoo.log", *SHORT))
    status, _, err = cli("train", "--storage", "zoo.log", "--env", "Pendulum-v1", *SHORT)
    assert status == 0
    assert "The study's command had -conf and --env-kwargs." in err
    assert "314" not in err
    assert not Path("marker").exists()


def test_a_study_that_was_tuned_with_edited_presets_needs_them(cli):
    journal(sde_sample_freq="16", use_sde="True", gamma="0.5")
    err = refusal(cli("train", "--storage", "zoo.log", *SHORT))
    assert "tuned with sde_sample_freq: 16, but RL Zoo's ppo.yml, Pendulum-v1 has 4" in err
    Path("ppo.yml").write_text("Pendulum-v1: {n_timesteps: 10, use_sde: true, sde_sample_freq: 16, gamma: 0.5}")
    assert cli("train", "--storage", "zoo.log", "-conf", "ppo.yml", *SHORT)[0] == 0
    assert (trained_settings()["sde_sample_freq"], trained_settings()["gamma"]) == (16, 0.75)


def test_a_her_trial_trains_with_its_own_goals(cli):
    goals = {"n_sampled_goal": 2, "goal_selection_strategy": "final"}
    journal(None, {"one_minus_gamma": 0.25, "net_arch": "small"} | goals)
    flags = ["--storage", "zoo.log", "--algo", "dqn", "--env", "toys:Bits-v0", "-n", 120, "--eval-episodes", 0]
    assert "used HER, and RL Zoo's dqn.yml, default does not" in refusal(cli("train", *flags))
    assert cli("train", *flags, "-params", "replay_buffer_class:HerReplayBuffer", "buffer_size:500")[0] == 0
    assert trained_settings()["replay_buffer_kwargs"] == goals


def test_a_subclass_takes_a_trial_of_its_base(cli):
    Path("zoo_subclass.py").write_text("from stable_baselines3 import PPO\nclass Mine(PPO): pass")
    assert cli("train", "--storage", journal(), "--algo", "zoo_subclass:Mine", *SHORT)[0] == 0
    assert (trained_settings()["gamma"], trained_settings()["n_envs"]) == (0.75, 4)

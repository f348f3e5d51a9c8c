import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from faulty_runs import TD3
from harness import ROOT, record_of, small_spec, train_in, training, wait_until
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import CSVOutputFormat, HParam, Image, Logger, Video
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import canter
from canter.algos.registry import ALGOS
from canter.common.errors import RunError
from canter.runs.metrics import STEP, read_metrics
from canter.runs.metrics_file import MetricsFile
from canter.runs.monitor_file import read_monitor
from canter.training import metrics
from canter.training.outputs import Outputs
from canter.training.train import train

ENDLESS = {"env_kwargs": {"max_episode_steps": 10**6}, "eval_episodes": 0}


class Do(BaseCallback):
    def __init__(self, at_step=lambda self: None, at_start=lambda self: None):
        super().__init__()
        self.at_step, self.at_start = at_step, at_start

    def _on_training_start(self):
        self.at_start(self)

    def _on_step(self):
        self.at_step(self)
        return True


def table(run):
    """SB3's users read it with `comment`, as its `read_csv` did."""
    return pd.read_csv(run / "progress.csv", index_col=None, comment="#")


def steps_of(run, key):
    return table(run).dropna(subset=key)[STEP].tolist()


def train_with(folder, spec, *callbacks, **outputs):
    return train(spec, Outputs(log_folder=folder, verbose=0, **outputs), callbacks).run.path


@pytest.mark.parametrize(
    ("algo", "fields", "counter"),
    [
        ("ppo", {}, "train/n_updates"),
        ("ppo", {"engine": "jax"}, "train/n_updates"),
        ("td3", {}, "train/n_updates"),
        pytest.param("a3c", {"policy": "MlpLstmPolicy"}, "train/n_updates", marks=pytest.mark.slow),
        ("ars", {}, "train/iterations"),
        ("bc", {}, "train/loss"),
    ],
)
def test_a_run_writes_its_last_update_even_without_evaluations(tmp_path, algo, fields, counter):
    outcome = train_in(tmp_path, small_spec(algo=algo, eval_episodes=0, **fields), verbose=0)
    rows = table(outcome.run.path)
    assert rows[STEP].dtype == np.int64
    assert rows[STEP].is_monotonic_increasing
    assert rows.dropna(subset=counter)[STEP].iloc[-1] == outcome.record.step
    if counter == "train/n_updates":
        model = ALGOS[algo].model_class.load(outcome.run.final_model)
        assert rows[counter].max() == model._n_updates


def test_with_overlap_the_last_row_has_the_last_burst(tmp_path):
    """The one burst comes after the last step, so it is the same with and without overlap."""
    fields = {"hyperparams": {"train_freq": 100, "gradient_steps": 2}, "engine": "jax", "eval_episodes": 0}
    runs = [train_with(tmp_path, small_spec(overlap=overlap, **fields)) for overlap in (False, True)]
    plain, overlapped = (read_metrics(run)["train/critic_loss"].values.tolist() for run in runs)
    assert (len(plain), overlapped) == (1, pytest.approx(plain))


def test_the_rows_are_those_of_sb3s_own_writer(tmp_path):
    """A callback gives the model a logger of its own, which Canter's writer then follows."""
    theirs = Logger(None, [CSVOutputFormat(str(tmp_path / "sb3.csv"))])
    spec = small_spec(algo="ppo", eval_freq=40, n_timesteps=96)
    run = train_with(tmp_path, spec, Do(at_start=lambda self: self.model.set_logger(theirs)))
    theirs.close()
    ours, expected = table(run), pd.read_csv(tmp_path / "sb3.csv")
    pd.testing.assert_frame_equal(ours[:-2], expected[:-1], check_like=True)
    # SB3's last row has both the last update and the last evaluation.
    pd.testing.assert_series_equal(ours[-2:].max(), expected.iloc[-1][ours.columns], check_names=False)


def test_a_callbacks_values_are_written_as_numbers_or_as_text_or_left_out(tmp_path, cli):
    numbers = {"late": 0.25, "flag": True, "tensor": torch.ones(1, requires_grad=True) * 2, "array": np.array([[3]])}
    text = {"text": 'a, "b"\n# c', "formula": "=1+1", "=key": "x", "list": [1, 2]}
    media = {"histogram": torch.ones(3), "video": Video(torch.ones(1), 1), "image": Image("", "HW"), "none": None}

    def record(self):
        if self.num_timesteps == 70:
            for key, value in (numbers | text | media | {"hparams": HParam({}, {"a": 0})}).items():
                self.logger.record(key, value, exclude="stdout")
            self.logger.record("private", 1, exclude=("stdout", "csv"))
            self.logger.dump()

    run = train_with(tmp_path, small_spec(algo="ppo"), Do(record))
    row = table(run).dropna(subset="late").iloc[0].dropna()
    assert {key: value for key, value in row.items() if not key.startswith("train/")} == {
        STEP: 70,
        "late": 0.25,
        "flag": 1,
        "tensor": 2,
        "array": 3,
        "text": text["text"],
        "formula": "'=1+1",
        "'=key": "x",
        "list": "[1, 2]",
    }
    assert cli("plot", "--metric", "late", "train/value_loss", run)[0] == 0
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_endless_episodes_get_rows_and_nothing_else_changes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(metrics, "STEPS_BETWEEN_ROWS", 20)
    spec = small_spec(env="Pendulum-v1", **ENDLESS)

    def train_and_look(folder):
        once = Do(lambda self: self.num_timesteps == 5 and self.logger.record("once", 1.0))
        dump = Do(lambda self: self.num_timesteps == 90 and self.logger.dump(90))
        outcome = train(spec, Outputs(log_folder=folder, verbose=2, tensorboard_log=folder), [once, dump])
        events = EventAccumulator(str(folder / "Pendulum-v1/TD3_1")).Reload()
        board = {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
        tables = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
        action = canter.load(outcome.run.path).predict(np.ones(3, np.float32), deterministic=True)[0]
        return outcome.run.path, (board, tables, action.tolist())

    run, with_writer = train_and_look(tmp_path / "with")
    assert (steps_of(run, "time/fps"), steps_of(run, "once")) == ([20, 40, 60, 80, 100], [20])
    assert steps_of(run, "train/critic_loss") == [60, 80, 90, 100]
    assert with_writer[0]["once"] == [(90, 1.0)]
    monkeypatch.setattr(metrics.MetricsLog, "follow_logger", lambda self: None)
    assert train_and_look(tmp_path / "without")[1] == with_writer


def test_a_killed_run_ends_with_the_rows_of_one_that_was_not(tmp_path, monkeypatch):
    """A copy of the folder is what a kill leaves. Its rows go past the checkpoint at step 64, and end in half a row."""
    monkeypatch.setattr(metrics, "SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(metrics, "SHARE_OF_TIME", np.inf)
    run, killed = tmp_path / "ppo/Aim-v0_1", tmp_path / "killed"

    def copy(self):
        if self.num_timesteps == 70:
            shutil.copy(run / "resume.zip", tmp_path)
        if self.num_timesteps == 140:
            shutil.copytree(run, killed)
            shutil.copy(tmp_path / "resume.zip", killed)

    train_with(tmp_path, small_spec(algo="ppo", n_timesteps=160, eval_freq=50), Do(copy), resume_interval=1e-9)
    assert table(killed)[STEP].max() == 128
    with (killed / "progress.csv").open("a") as file:
        file.write("1")
    canter.resume(killed, verbose=0, callback=[])
    assert table(killed)[STEP].tolist() == table(run)[STEP].tolist()
    for key in ("train/n_updates", "train/value_loss"):
        assert steps_of(killed, key) == steps_of(run, key)
    assert read_metrics(killed)["train/n_updates"].values.tolist() == [2, 4, 6, 8, 10]
    # That of the second update, which was made before the checkpoint and logged after it.
    assert read_metrics(killed)["train/value_loss"].values[1] == read_metrics(run)["train/value_loss"].values[1]


def test_failing_in_the_test_episodes_and_training_further_double_no_row(tmp_path, monkeypatch):
    run = tmp_path / "ppo/Aim-v0_1"
    with monkeypatch.context() as patch:
        patch.setattr("canter.training.evaluation.evaluator.Evaluator.test_best_model", lambda self: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train_with(tmp_path, small_spec(algo="ppo", n_timesteps=64))
    before = (run / "progress.csv").read_bytes()
    assert canter.resume(run, verbose=0).status == "finished"
    assert (run / "progress.csv").read_bytes() == before
    canter.resume(run, 128, verbose=0)
    assert steps_of(run, "eval/mean_reward") == [64, 128]
    assert read_metrics(run)["train/n_updates"].values.tolist() == [2, 4, 6, 8]


def test_rows_that_cannot_be_written_wait_and_training_goes_on(tmp_path, monkeypatch, capsys):
    def refuse(self, rows):
        raise RunError("cannot write progress.csv: Permission denied.")

    monkeypatch.setattr(MetricsFile, "append", refuse)
    spec = small_spec(algo="ppo", eval_freq=40)
    run = train_with(tmp_path, spec, Do(lambda self: self.num_timesteps == 90 and monkeypatch.undo()))
    assert capsys.readouterr().err.count("Permission denied") == 1
    assert steps_of(run, "time/fps") == [32, 64, 96, 128]


def test_the_bar_names_the_training_return_and_the_evaluations(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("canter.common.progress._Lines.seconds_apart", 0)
    outcome = train_in(tmp_path, small_spec(algo="ppo", eval_freq=40, n_timesteps=64))
    line = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("64/64 steps"))
    curves = read_metrics(outcome.run.path)
    recent, evaluation = curves["rollout/ep_rew_mean"].values[-1], curves["eval/mean_reward"].values[0]
    assert line.endswith(f"mean return: training {recent:.1f}, last eval {evaluation:.1f}, best eval {evaluation:.1f}")


@pytest.mark.usefixtures("inline")
def test_tensorboard_names_a_studys_runs_by_trial_and_seed(cli, tmp_path):
    flags = (
        "--algo a2c --env toys:Aim-v0 -n 20 --n-trials 2 --n-seeds 2 --n-finalists 0 --no-optim-plots -tb tb --seed 0"
    )
    status, _, error = cli("tune", *flags.split(), "--study-name", "first", "--optimization-log-path", "kept")
    assert status == 0, error
    names = sorted(path.name for path in (tmp_path / "tb/Aim-v0/first").iterdir())
    assert [name.partition("_seed_")[:2] for name in names] == [
        (trial, seed) for trial in ("trial_0", "trial_1") for seed in ("", "_seed_")
    ]
    assert all("eval/mean_reward" in read_metrics(tmp_path / "kept" / name) for name in names)


def test_tensorboard_names_a_users_algorithm_by_its_class_and_never_mixes_two_runs(tmp_path):
    class Mine(PPO):
        def learn(self, total_timesteps, callback, **options):
            return super().learn(total_timesteps, callback, **options)

    options = {"n_timesteps": 8, "hyperparams": {"n_steps": 8, "batch_size": 8}, "eval_episodes": 0, "verbose": 0}
    run = canter.train(Mine, "toys:Aim-v0", log_folder=tmp_path, tensorboard_log=tmp_path / "tb", **options)
    assert "train/value_loss" in read_metrics(run.path)
    for _ in range(2):
        spec = small_spec(algo="ppo", n_timesteps=32, eval_episodes=0)
        train_with(tmp_path, spec, tensorboard_log=tmp_path / "tb", tensorboard_name="trial_0")
    assert sorted(path.name for path in tmp_path.glob("tb/Aim-v0/*")) == ["Mine_1", "trial_0", "trial_0_repeat_1"]


def test_a_run_of_an_earlier_release_starts_its_file_when_it_resumes(tmp_path, cli):
    run = shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "run")
    assert "has no progress.csv" in cli("plot", run, "--metric", "time/fps")[2]
    status, _, error = cli("train", "--resume", run, "-n", 80, "--trust")
    assert status == 0, error
    assert table(run)[STEP].min() > 60
    assert steps_of(run, "eval/mean_reward")[-1] == 80


@pytest.mark.slow
def test_real_kills_lose_and_double_no_row(tmp_path, run, cli):
    words, step = [*TD3, "--engine", "sb3", "--log-interval", "1", "--resume-interval", "0.3"], 45
    for _ in range(3):
        with training(tmp_path, *words) as process:
            wait_until(lambda after=step: record_of(run).get("resume_step", 0) > after, process)
            step = record_of(run)["resume_step"]
            wait_until(lambda after=step: table(run)[STEP].max() > after, process)
        words = ["--resume"]
    assert cli("train", "--resume", "-n", table(run)[STEP].max() + 500)[0] == 0
    episodes = table(run)["time/episodes"].dropna().tolist()
    assert episodes == list(range(1, len(read_monitor(run / "0.monitor.csv")) + 1))

"""What an earlier release stored opens, resumes and is found again.

The commit e5ccfdf wrote the fixtures, by the commands in their commands.txt. They must never be written anew.
"""

import gzip
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest
from harness import ROOT, SMALL_FLAGS, read_csv, record_of

import canter
from canter.algos.registry import ALGOS
from canter.common.spaces import leaves_of

STORED = ROOT / "tests/fixtures/e5ccfdf"
ACTIONS = json.loads((STORED / "actions.json").read_text())


@pytest.fixture
def stored(cli, monkeypatch):
    """In the current folder."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").absolute()))


def command(name):
    line = next(line for line in (STORED / "commands.txt").read_text().splitlines() if line.split()[1] == name)
    return shlex.split(line)[1:]


@pytest.mark.parametrize("name", ACTIONS)
def test_a_run_acts_as_it_did_opens_in_plain_sb3_and_resumes(name, stored):
    run = Path("runs", name)
    agent = canter.load(run / "resume.zip")
    with agent.make_env() as env:
        action = agent.act(env.reset(seed=0)[0])
        assert action in env.action_space
        numbers = np.concatenate([np.ravel(leaf.of(action)) for leaf in leaves_of(env.action_space)])
    assert numbers == pytest.approx(ACTIONS[name], abs=1e-4)

    without_hindsight = {"replay_buffer_class": None, "replay_buffer_kwargs": {}, "n_steps": 1}
    changes = without_hindsight if name == "skill_replay" else {}  # for which SB3 would need the env
    model = ALGOS[record_of(run)["algo"]].model_class.load(run / "resume.zip", **changes)
    assert model.num_timesteps >= 40

    resumed = canter.resume(run, 80, verbose=0, **{"dataset": "dataset"} if name == "offline" else {})
    assert (resumed.status, resumed.step >= 80) == ("finished", True)
    assert record_of(run)["resumes"][0]["step"] == model.num_timesteps


def test_a_saved_replay_buffer_starts_a_new_run(stored, cli):
    assert json.loads(cli("runs", "runs/buffer", "--json")[1])[0]["status"] == "finished"
    assert cli("plot", "runs/buffer")[0] == 0
    status, out, _ = cli("train", "-i", "runs/buffer", "-n", 1, "--eval-episodes", 1)
    assert (status, "statistics, replay buffer of" in out) == (0, True)


def test_a_study_is_continued_and_its_trials_repeat(stored, cli, inline):
    assert cli(*command("tune"), "--n-trials", 1)[0] == 0
    (database,) = Path("studies").glob("*/*/study.db")
    assert len(optuna.load_study(study_name=None, storage=f"sqlite:///{database}").trials) == 3
    assert "trial 1 had return" in cli("train", "-f", "studies", "--trial-id", 1)[1]


@pytest.mark.parametrize("left", ["ledger.jsonl", "benchmark"])
def test_a_benchmark_trains_nothing_that_its_ledger_or_its_folder_holds(left, stored, cli, inline, monkeypatch):
    shutil.rmtree("benchmark") if left == "ledger.jsonl" else Path("ledger.jsonl").unlink()
    monkeypatch.setattr("stable_baselines3.PPO.learn", lambda *_, **__: pytest.fail("it trained"))
    assert cli(*command("benchmark"))[0] == 0
    assert len(Path("ledger.jsonl").read_text().splitlines()) == 1
    (row,) = read_csv("benchmark/results.csv")
    assert (row["best_return"], bool(row["final_return"])) == ("9.5", left == "benchmark")
    assert row["mean_return"] == row["final_return"]
    assert len(list(Path("benchmark").rglob("run.json"))) == (left == "benchmark")


def test_a_ledgers_line_gets_its_final_score_from_the_run_if_that_is_still_there(stored, cli, inline, monkeypatch):
    monkeypatch.setattr("stable_baselines3.PPO.learn", lambda *_, **__: pytest.fail("it trained"))
    before = Path("ledger.jsonl").read_text()
    assert cli(*command("benchmark"))[0] == 0
    (row,) = read_csv("benchmark/results.csv")
    shutil.rmtree("benchmark")
    assert cli(*command("benchmark"))[0] == 0
    assert (read_csv("benchmark/results.csv"), bool(row["final_return"])) == ([row | {"run": ""}], True)
    assert Path("ledger.jsonl").read_text().removeprefix(before).count("\n") == 1


@pytest.mark.parametrize("name", ["dataset", "minari:swings-v0"])
def test_a_dataset_fits_its_env_without_a_note(name, stored, cli):
    status, out, err = cli("dataset", name, "--env", "Pendulum-v1", "--env-kwargs", "g:9", "max_episode_steps:5")
    assert (status, "3 episodes" in out, err) == (0, True, "")


def test_an_encoder_gives_the_same_code(stored, cli):
    Path("vae.safetensors").write_bytes(gzip.decompress(Path("encoder.safetensors.gz").read_bytes()))
    flags = "--algo", "sac", "--env", "lanes:Lane-v0", "-vae", "vae.safetensors", "-n", 1, "--eval-episodes", 1
    assert cli("train", *flags, *SMALL_FLAGS)[0] == 0
    code, _ = canter.load("logs/sac/Lane-v0_1").make_env().reset(seed=0)
    assert code == pytest.approx([0.1537005, -0.1098139], abs=1e-5)

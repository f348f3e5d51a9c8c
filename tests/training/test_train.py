import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
import yaml
from harness import SMALL_FLAGS, child_environment, small_spec, train_in

import canter
from canter.agent.evaluation import evaluate
from canter.config.request import Request
from canter.runs.checkpoint import read_checkpoint


def test_a_run_has_rl_zoos_files(finished_run):
    files = {str(path.relative_to(finished_run.path)) for path in finished_run.path.rglob("*") if path.is_file()}
    assert finished_run.path.parts[-2:] == ("td3", "Aim-v0_1")
    assert files == {
        *("Aim-v0.zip", "best_model.zip", "evaluations.npz", "run.json", "0.monitor.csv", "1.monitor.csv"),
        *(f"rl_model_{step}_steps.zip" for step in (50, 100, 150, 200)),
        *(f"Aim-v0/{name}" for name in ("args.yml", "config.yml", "command.txt", "vecnormalize.pkl")),
    }
    comment, header, *rows = finished_run.monitor(1).read_text().splitlines()
    assert (json.loads(comment[1:])["env_id"], header) == ("Aim-v0", "r,l,t")
    assert 90 < sum(int(row.split(",")[1]) for row in rows) <= 100
    assert yaml.safe_load((finished_run.settings / "args.yml").read_text())["env"] == "toys:Aim-v0"


def test_the_record_agrees_with_the_evaluations_and_the_best_model(finished_run):
    record, evaluations = json.loads(finished_run.record.read_text()), np.load(finished_run.evaluations)
    assert {name: evaluations[name].shape for name in evaluations} == {
        "timesteps": (4,),
        "results": (4, 2),
        "ep_lengths": (4, 2),
    }
    assert evaluations["timesteps"].tolist() == [50, 100, 150, 200]
    means = evaluations["results"].mean(axis=1)
    expected = {
        "format_version": 1,
        "status": "finished",
        "step": 200,
        "engine": "sb3",
        "seed": 0,
        "command": "canter train",
    }
    expected |= {"best_score": means.max(), "best_step": evaluations["timesteps"][means.argmax()]}
    assert {name: record[name] for name in expected} == expected
    assert record["versions"]["torch"] == torch.__version__

    agent = canter.load(finished_run.path)
    assert evaluate(agent, [agent.make_env()], 2, record["seeds"]["evaluation"]).mean_return == record["best_score"]
    assert evaluate(agent, [agent.make_env()], 2, record["seeds"]["test"]).mean_return == record["test_score"]


def test_a_run_ends_with_an_evaluation_even_with_none_before(tmp_path):
    run = train_in(tmp_path, small_spec(eval_freq=-1, env_kwargs={"reports_success": True})).run
    evaluations = np.load(run.evaluations)
    assert (evaluations["timesteps"].tolist(), evaluations["successes"].shape) == ([100], (1, 2))
    assert read_checkpoint(run.best_model).step == 100


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_the_seed_alone_decides_the_weights(engine, tmp_path):
    def weights(**fields):
        spec = small_spec(engine=engine, overlap=True, normalize=True, noise_type="normal", noise_std=0.2, **fields)
        return torch.cat(
            [w.ravel() for w in read_checkpoint(train_in(tmp_path, spec).run.final_model).weights.values()]
        )

    assert torch.equal(weights(), weights(eval_freq=15, save_freq=20))
    assert not torch.equal(weights(), weights(seed=1))


@pytest.mark.parametrize(("algo", "overlap"), [("td3", False), ("td3", True), ("ddpg", False)])
def test_the_engine_learns_a_known_optimum(algo, overlap, tmp_path):
    hyperparams = {
        "gamma": 0.5,
        "train_freq": 8,
        "gradient_steps": 16,
        "learning_starts": 400,
        "policy_kwargs": {"net_arch": [32, 32]},
    }
    fields = {"normalize": {"norm_reward": False}, "noise_type": "normal", "noise_std": 0.2, "eval_episodes": 10}
    spec = small_spec(hyperparams, algo=algo, engine="jax", overlap=overlap, n_envs=2, n_timesteps=4000, **fields)
    assert train_in(tmp_path, spec).test.mean_return > -2  # the best constant action gets -5


def test_wrappers_shape_training_and_callbacks_can_stop_it(tmp_path):
    wrapped = small_spec(
        env_wrapper={"toys.ScaleReward": {"factor": 100}}, callback={"toys.StopAt": {"step": 70}}, normalize=True
    )
    outcome = train_in(tmp_path, wrapped)
    assert (outcome.record.status, outcome.record.step) == ("finished", 70)
    assert read_checkpoint(outcome.run.final_model).statistics["return/var"] > 1000
    assert outcome.test.mean_return > -40


def test_a_crash_is_recorded(tmp_path):
    with pytest.raises(RuntimeError, match="simulator broke"):
        train_in(tmp_path, small_spec(env_kwargs={"breaks_after": 30}))
    record = json.loads((tmp_path / "td3/Aim-v0_1/run.json").read_text())
    assert (record["status"], record["step"]) == ("failed", 29)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_model(number, tmp_path):
    command = [sys.executable, "-m", "canter", "train", "--algo", "td3", "--env", "toys:Aim-v0", "--save-freq", "200"]
    run = tmp_path / "logs/td3/Aim-v0_1"
    with subprocess.Popen([*command, *SMALL_FLAGS], cwd=tmp_path, env=child_environment()) as process:
        while not (run / "rl_model_200_steps.zip").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
    record = json.loads((run / "run.json").read_text())
    assert (process.returncode, record["status"], record["engine"]) == (128 + number, "interrupted", "jax")
    assert read_checkpoint(run / "Aim-v0.zip").step == record["step"] >= 200


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["td3", "ddpg"])
def test_the_pendulum_presets_swing_up(algo, tmp_path):
    assert train_in(tmp_path, Request(algo, "Pendulum-v1").spec(seed=0)).test.mean_return > -300


@pytest.mark.slow
def test_the_aida_preset_walks(tmp_path):
    agent = canter.load(train_in(tmp_path, Request("td3", "AidaBullet-v0").spec(seed=0)).run.path)
    result = evaluate(agent, [agent.make_env()], 20, seed=0)
    assert result.mean_metrics["waypoints_reached"] >= 12
    assert sum(length < 1000 for length in result.lengths) <= 1

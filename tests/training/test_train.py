import json

import faults
import numpy as np
import pytest
import torch
import yaml
from harness import python, record_of, small_spec, train_in

import canter
from canter.agent.evaluation import evaluate
from canter.config.request import Request
from canter.runs.checkpoint import read_checkpoint


def test_a_run_has_rl_zoos_files(finished_run):
    files = {str(path.relative_to(finished_run.path)) for path in finished_run.path.rglob("[!.]*") if path.is_file()}
    assert finished_run.path.parts[-2:] == ("td3", "Aim-v0_1")
    assert files == {
        *("Aim-v0.zip", "best_model.zip", "evaluations.npz", "run.json", "0.monitor.csv", "1.monitor.csv"),
        *("progress.csv", "resume.zip", next(finished_run.path.glob("resume_buffer_200_*.npz")).name),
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
        "seconds": (4,),
    }
    assert [*evaluations["seconds"], record["seconds"]] == sorted([*evaluations["seconds"], record["seconds"]])
    assert evaluations["timesteps"].tolist() == [50, 100, 150, 200]
    means = evaluations["results"].mean(axis=1)
    expected = {
        "format_version": 3,
        "status": "finished",
        "step": 200,
        "engine": "sb3",
        "seed": 0,
        "command": "canter train",
    }
    expected |= {"best_score": means.max(), "best_step": evaluations["timesteps"][means.argmax()]}
    assert {name: record[name] for name in expected} == expected
    assert record["versions"]["torch"] in (torch.__version__, torch.__version__.partition("+")[0])  # PyPI omits +cu130

    agent = canter.load(finished_run.path)
    assert evaluate(agent, [agent.make_env()], 2, record["seeds"]["evaluation"]).mean_return == record["best_score"]
    assert evaluate(agent, [agent.make_env()], 2, record["seeds"]["test"]).mean_return == record["test_score"]


def test_a_run_ends_with_an_evaluation_even_with_none_before(tmp_path):
    run = train_in(tmp_path, small_spec(eval_freq=-1, env_kwargs={"reports_success": True})).run
    evaluations = np.load(run.evaluations)
    assert (evaluations["timesteps"].tolist(), evaluations["successes"].shape) == ([100], (1, 2))
    assert read_checkpoint(run.best_model).step == 100


NOISY = {"noise_type": "normal", "noise_std": 0.2}


@pytest.mark.parametrize(
    ("algo", "engine", "toy"),
    [
        ("td3", "sb3", NOISY),
        ("td3", "jax", NOISY),
        ("td3", "jax", NOISY | {"overlap": False, "normalize": None}),
        ("ppo", "jax", {}),
        ("dqn", "sb3", {"env": "toys:Pick-v0"}),
        ("ppo_lstm", "sb3", {"policy": None}),
        ("ppo_lstm", "jax", {"policy": None}),
    ],
)
def test_the_seed_alone_decides_the_weights(algo, engine, toy, tmp_path):
    def weights(resume_interval=None, **fields):
        spec = small_spec(algo=algo, engine=engine, **{"overlap": True, "normalize": True} | toy | fields)
        run = train_in(tmp_path, spec, resume_interval=resume_interval).run
        return torch.cat([weight.ravel() for weight in read_checkpoint(run.final_model).weights.values()])

    assert torch.equal(weights(), weights(eval_freq=15, save_freq=20, resume_interval=1e-6))
    assert not torch.equal(weights(), weights(seed=1))


def test_checkpoints_never_hold_a_burst_that_started_early(tmp_path):
    def weights(**fields):
        run = train_in(tmp_path, small_spec({"batch_size": 4}, engine="jax", save_freq=10, **fields)).run
        return [read_checkpoint(run.periodic_model(step)).weights for step in range(50, 101, 10)]

    # A callback keeps every burst after its step.
    torch.testing.assert_close(weights(), weights(callback={"toys.StopAt": {"step": 999}}), rtol=0, atol=0)


def test_the_engine_and_playing_import_neither_torchs_compiler_nor_pybullet(tmp_path):
    script = "import canter, sys; canter.train('a2c', 'toys:Aim-v0', 20, engine='jax').load(); print(*sys.modules)"
    imported = set(python("-c", script, cwd=tmp_path).stdout.split())
    assert {"torch", "torch._dynamo", "pybullet"} & imported == {"torch"}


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


def test_eval_in_a_new_process_gives_the_recorded_scores(tmp_path):
    fields = {"env": "HopperBulletEnv-v0", "normalize": True, "num_threads": 2, "eval_freq": 32}
    run = train_in(tmp_path, small_spec({"policy_kwargs": {"net_arch": [300, 300]}}, algo="ppo", **fields)).run
    results = np.load(run.evaluations)["results"]
    printed = json.loads(python("-m", "canter", "eval", run.path, "--seed", "evaluation", "--json").stdout)
    assert printed["returns"] == results[results.mean(axis=1).argmax()].tolist()


def test_eval_can_repeat_the_final_test(finished_run, cli):
    score = record_of(finished_run.path)["test_score"]
    assert f"return {score:.1f}" in cli("eval", finished_run.path, "--seed", "test")[1]
    assert f"return {score:.1f}" not in cli("eval", finished_run.path)[1]


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_a_single_env_is_lent_to_evaluation_between_episodes(engine, tmp_path, cli):
    faults.OnlyOne.built.clear()
    fields = {"env": "faults:OnlyOne-v0", "single_env": True, "eval_freq": 25, "normalize": True, "engine": engine}
    run = train_in(tmp_path / "logs", small_spec(**fields)).run
    (env,) = faults.OnlyOne.built
    assert (env.cut_short, faults.OnlyOne.live) == (0, [])
    assert np.load(run.evaluations)["timesteps"].tolist() == [29, 59, 79, 100]
    assert len(run.monitor(0).read_text().splitlines()[2:]) == 10
    assert env.starts.count(env.starts[3]) == 4  # the first evaluation episode
    assert len(set(env.starts)) == 11 + 2 + 2  # no training episode is repeated
    assert read_checkpoint(run.final_model).statistics["observation/count"] == pytest.approx(101, abs=0.01)
    assert f"return {record_of(run.path)['best_score']:.1f}" in cli("eval", "--seed", "evaluation")[1]
    assert cli("train", "--resume", run.path, "-n", "120")[0] == cli("enjoy", "--gif", "-n", "3")[0] == 0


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

"""Contracts that hold for every algorithm."""

import json
import re
import zipfile

import numpy as np
import pytest
import torch
from gymnasium import spaces
from harness import ROOT, small_spec, train_in, with_data

import canter
from canter.agent.evaluation import evaluate
from canter.algos.registry import ALGOS
from canter.runs.checkpoint import read_checkpoint
from canter.runs.trust import pickle_in

on_each_engine = pytest.mark.parametrize(
    ("algo", "engine"),
    [
        (name, engine)
        for name, algo in ALGOS.items()
        for engine in ["sb3", *["jax"] * bool(algo.engine)]
        if name != "skill_dqn"
    ],
)


def toy_for(algo):
    if ALGOS[algo].action_adapter:
        return {"env": "crates:Throw-v0", "policy": None}
    if spaces.Box in ALGOS[algo].action_spaces:
        return {"env": "toys:Aim-v0", "policy": None}
    return {"env": "toys:Pick-v0", "policy": None, "env_kwargs": {"masked": ALGOS[algo].masked}}


def documented_opener(algo):
    rows = (line.strip("| ").split(" | ") for line in (ROOT / "docs/configuration.md").read_text().splitlines())
    (opener,) = (row[-1] for row in rows if algo in row[0].split(", "))
    return opener


def names_canters_classes(path):
    with zipfile.ZipFile(path) as archive:
        fields = json.loads(archive.read("data")).values()
    return any(re.search(rb"canter\.(algos|engine|a3c|offline|skills)", pickle_in(field) or b"") for field in fields)


@on_each_engine
def test_it_trains_saves_loads_plays_and_starts_a_new_run(algo, engine, tmp_path, cli):
    spec = small_spec(
        algo=algo, engine=engine, normalize=True, frame_stack=2, save_freq=10, eval_freq=-1, **toy_for(algo)
    )
    outcome = train_in(tmp_path / "logs", spec)
    run, record = outcome.run, outcome.record
    first, final = (read_checkpoint(path) for path in (run.periodic_model(10), run.final_model))
    assert any(not torch.equal(first.weights[name], final.weights[name]) for name in final.weights)

    assert names_canters_classes(run.final_model) == (documented_opener(algo) == "nothing")
    stock = ALGOS[algo].model_class.load(run.final_model)
    torch.testing.assert_close(dict(stock.policy.state_dict()), final.weights, rtol=0, atol=0)
    agent = canter.load(run.path)
    assert evaluate(agent, [agent.make_env()], 2, record.seeds.evaluation).mean_return == record.best_score
    assert cli("enjoy", "-n", "20", "--stochastic")[1].count("Episode: return") >= 2

    flags = ["-params", "callback:{toys.StopAt: {step: 1}}", *["--env-kwargs", "masked:true"] * ALGOS[algo].masked]
    flags += ["learning_rate:0", "workers:1"] * (algo == "a3c")  # its workers do not wait for the callback
    flags += ["--dataset", *record.spec.dataset] * ALGOS[algo].offline
    assert cli("train", "-i", run.final_model, "-f", "again", "--engine", "sb3", *flags)[0] == 0
    again = read_checkpoint(next(tmp_path.glob(f"again/{algo}/*/{run.final_model.name}")))
    torch.testing.assert_close(again.weights, final.weights, rtol=0, atol=0)
    seen_since = again.statistics["observation/count"] - final.statistics["observation/count"]
    assert seen_since in ((0,) if ALGOS[algo].offline else range(1, 1003 if (algo == "a3c") else 4))


def test_a_masked_agent_asks_its_env_for_masks(tmp_path):
    agent = canter.load(train_in(tmp_path, small_spec(algo="ppo_mask", **toy_for("ppo_mask"))).run.path)
    with pytest.raises(canter.CanterError, match="needs masks"):
        agent.act(np.ones(3))
    assert [agent.act(np.ones(3), action_masks=np.eye(3, dtype=bool)[only]) for only in range(3)] == [0, 1, 2]
    env = agent.make_env()
    for seed in range(20):
        assert agent.act(env.reset(seed=seed)[0]) != env.unwrapped.forbidden


def test_a_recurrent_agent_remembers_until_it_is_reset(tmp_path):
    agent = canter.load(train_in(tmp_path, small_spec(algo="ppo_lstm", n_timesteps=32, **toy_for("ppo_lstm"))).run.path)
    first, second = agent.act(np.ones(2)), agent.act(np.ones(2))
    agent.reset()
    assert agent.act(np.ones(2)) == first != second


def test_her_reports_its_success_rate_and_its_buffer_carries_over(tmp_path, cli):
    her = {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": {"n_sampled_goal": 2}}
    run = train_in(tmp_path, small_spec(her, algo="dqn", env="toys:Bits-v0", policy=None, save_replay_buffer=True)).run
    assert np.load(run.evaluations)["successes"].shape == (1, 2)
    assert run.monitor(0).read_text().splitlines()[1] == "r,l,t,is_success"
    assert "success " in cli("eval", run.path)[1]
    out = cli(
        "train", "-i", run.path, "-n", "8", "-params", "replay_buffer_class:HerReplayBuffer", "learning_starts:0"
    )[1]
    assert "replay buffer of" in out
    assert json.loads((tmp_path / "logs/dqn/Bits-v0_1/run.json").read_text())["status"] == "finished"


@pytest.mark.cold_start
def test_ars_scores_candidates_in_worker_processes(tmp_path):
    spec = small_spec(algo="ars", n_envs=2, normalize=True, n_timesteps=200, save_freq=100)
    run = train_in(tmp_path, spec).run
    assert read_checkpoint(run.final_model).statistics["observation/mean"][0] == pytest.approx(51, abs=0.3)
    assert run.periodic_model(100).is_file()


ON_POLICY = {"n_steps": 64, "gamma": 0.5, "learning_rate": 3e-3}
OFF_POLICY = {"gamma": 0.5, "learning_rate": 3e-3, "learning_starts": 200, "policy_kwargs": {"net_arch": [32, 32]}}
Q_LEARNING = OFF_POLICY | {"target_update_interval": 100}
LESSONS = {
    **dict.fromkeys(("ppo", "ppo_lstm", "ppo_lstm_mask", "ppo_mask", "trpo"), (ON_POLICY, 6000)),
    **dict.fromkeys(("crossq", "ddpg", "sac", "skill_ddpg", "td3", "tqc", "xqc"), (OFF_POLICY, 2000)),
    **dict.fromkeys(("dqn", "qrdqn"), (Q_LEARNING, 3000)),
    **dict.fromkeys(("bc", "marwil"), ({"learning_rate": 3e-3}, 1500)),
    "a2c": ({"n_steps": 8, "gamma": 0.5, "learning_rate": 3e-3}, 6000),
    "a3c": ({"gamma": 0.5, "learning_rate": 1e-3, "policy_kwargs": {"lstm_hidden_size": 16}}, 10_000),
    "ars": ({"zero_policy": False, "n_delta": 8, "learning_rate": 0.05, "delta_std": 0.1}, 20_000),
}


@pytest.mark.slow
@on_each_engine
def test_it_learns_a_known_optimum(algo, engine, tmp_path):
    hyperparams, steps = LESSONS[algo]
    toy = toy_for(algo) | ({"noise_type": "normal", "noise_std": 0.2} if algo in ("ddpg", "td3") else {})
    toy |= {"noise": "pepsnorm_0.1_0.3"} if ALGOS[algo].action_adapter else {}
    fields = {"engine": engine, "n_timesteps": steps, "normalize": {"norm_reward": False}, "eval_episodes": 20}
    spec = small_spec(hyperparams, algo=algo, **fields, **toy)
    spec = with_data(tmp_path, spec, policy="toys:aim_well", episodes=50)
    # No policy that ignores the observation gets over -5 in Aim, 5 in Pick, or 0.4 in Throw.
    least = {"toys:Aim-v0": -2.5, "toys:Pick-v0": 9, "crates:Throw-v0": 0.75}[toy["env"]]
    assert train_in(tmp_path, spec).test.mean_return > least


@pytest.mark.slow
def test_ppo_lstm_learns_what_needs_memory(tmp_path):
    hyperparams = ON_POLICY | {"n_epochs": 5, "policy_kwargs": {"net_arch": [], "lstm_hidden_size": 16}}
    spec = small_spec(
        hyperparams, algo="ppo_lstm", env="toys:Recall-v0", policy=None, n_timesteps=6000, eval_episodes=20
    )
    assert train_in(tmp_path, spec).test.mean_return > 9  # 4 without memory


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_her_learns_a_sparse_goal(engine, tmp_path):
    hyperparams = Q_LEARNING | {
        "gamma": 0.9,
        "train_freq": 1,
        "batch_size": 64,
        "buffer_size": 10_000,
        "replay_buffer_class": "HerReplayBuffer",
    }
    fields = {"env": "toys:Bits-v0", "policy": None, "n_timesteps": 4000, "eval_episodes": 20}
    spec = small_spec(hyperparams, algo="dqn", engine=engine, **fields)
    assert train_in(tmp_path, spec).test.success_rate >= 0.9

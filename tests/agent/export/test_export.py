import json

import numpy as np
import onnxruntime
import pytest
import torch
from exporting import Player
from harness import small_spec, train_in

import canter
from canter.agent.export import check, observations, policy

CNN = {"policy_kwargs": {"net_arch": [8], "features_extractor_kwargs": {"features_dim": 8}}}
LSTM = {"policy_kwargs": {"net_arch": [8], "lstm_hidden_size": 6, "n_lstm_layers": 2}}
PICK = {"env": "toys:Pick-v0"}
POINT = {"env": "PointBullet-v0", "env_kwargs": {"camera": "depth", "moving_camera": True, "camera_size": 16}}
CASES = {
    "td3, normalised": {"normalize": True, "env_kwargs": {"offset": 5000}},
    "sac, dict, stacked": {"algo": "sac", "env": "toys:AimInDict-v0", "frame_stack": 2, "normalize": True},
    "dqn, discrete observations": {"algo": "dqn", "env": "FrozenLake-v1"},
    "ppo, image": {"algo": "ppo", "env": "toys:AimInImage-v0", "frame_stack": 2, "hyperparams": CNN},
    "ppo_lstm": {"algo": "ppo_lstm", "normalize": True, "hyperparams": LSTM},
    "beta": {"algo": "ppo", "policy": "BetaPolicy"},
    "factored, depth": {"algo": "sac", "policy": "FactoredPolicy", **POINT},
    "a3c": {"algo": "a3c", "normalize": True, "eval_freq": -1},
    "ppo_mask": {"algo": "ppo_mask", **PICK, "env_kwargs": {"masked": True, "kind": "MultiDiscrete"}},
    "ppo_lstm_mask": {"algo": "ppo_lstm_mask", **PICK, "env_kwargs": {"masked": True, "kind": "MultiBinary"}},
    "a2c, RL Zoo's order": {
        "algo": "a2c",
        "normalize": True,
        "frame_stack": 3,
        "layer_order": ["normalize", "frame_stack"],
    },
}
SLOW_CASES = {
    **{algo: {"algo": algo} for algo in ("ars", "crossq", "ddpg", "tqc", "trpo", "xqc")},
    **{f"{algo}, discrete": {"algo": algo, **PICK} for algo in ("ars", "qrdqn", "trpo")},
    "gSDE, squashed": {"algo": "ppo", "hyperparams": {"use_sde": True, "policy_kwargs": {"squash_output": True}}},
    "gSDE, off-policy": {"algo": "sac", "hyperparams": {"use_sde": True}},
    "bits": {"algo": "ppo", **PICK, "env_kwargs": {"kind": "MultiBinary"}},
    "masked bits": {"algo": "ppo_mask", **PICK, "env_kwargs": {"kind": "MultiBinary"}},
    "a3c, discrete": {"algo": "a3c", **PICK},
    **{f"factored {algo}": {"algo": algo, "policy": "FactoredPolicy", **POINT} for algo in ("ppo", "td3")},
    "fused": {"env": "PointBullet-v0", "normalize": True},
    "goal env": {"algo": "dqn", "env": "toys:Bits-v0"},
}


@pytest.mark.parametrize("case", [*CASES, *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW_CASES)])
def test_the_file_plays_the_env_as_the_agent_does(case, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(check, "DECISIONS", 100)
    run = train_in(tmp_path, small_spec(**{"policy": None} | (CASES | SLOW_CASES)[case], n_timesteps=64)).run
    status, _, err = cli("export", run.path, "-o", "policy.onnx")
    assert status == 0, err
    player, agent = Player("policy.onnx"), canter.load(run.path)
    env = agent.make_env()
    observation, done = env.reset(seed=0)[0], False
    while not done:
        if "action_masks" in player.feed:
            player.feed["action_masks"][:] = env.unwrapped.action_masks()
        actions = player.act(env.observation_space, observation)
        expected = agent.act(observation)
        np.testing.assert_allclose(actions, [expected] * 3, atol=1e-5)
        observation, _, *endings, _ = env.step(expected)
        done = any(endings)


def test_the_policy_alone_has_one_input_and_its_wrappers_are_named(tmp_path, cli):
    run = train_in(tmp_path, small_spec(env_wrapper={"rl_zoo3.wrappers.HistoryWrapper": {"horizon": 2}})).run
    assert (
        "apply it to your env: rl_zoo3.wrappers.HistoryWrapper(horizon=2)"
        in cli("export", run.path, "--policy-only")[1]
    )
    session = onnxruntime.InferenceSession(run.path / "best_model.onnx")
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("observation", ["batch", 6])]
    assert [each.name for each in session.get_outputs()] == ["action"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["canter"])["format_version"] == 2


def test_a_graph_that_differs_is_not_written(finished_run, cli, tmp_path, monkeypatch):
    normalize = observations._standardized
    monkeypatch.setattr(observations, "_standardized", lambda *args: normalize(*args) + 0.01)
    status, _, err = cli("export", finished_run.path, "-o", "policy.onnx")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "differ from the agent's" in err


def test_a_vec_env_wrapper_is_part_of_the_agent_but_not_of_a_graph(tmp_path, cli):
    spec = small_spec(n_timesteps=10)
    plain = train_in(tmp_path, spec).run
    halved = train_in(tmp_path, small_spec(n_timesteps=10, vec_env_wrapper="toys.HalveActions")).run
    assert canter.load(halved.path).act(np.ones(2)) == canter.load(plain.path).act(np.ones(2)) / 2
    assert "HalveActions cannot be put into an ONNX graph" in cli("export", halved.path)[2]


def chooser(folder, **fields):
    fields = {
        "algo": "ppo",
        "env": "exporting:Probe-v0",
        "env_kwargs": {"takes": "choice"},
        "n_timesteps": 1,
    } | fields
    return train_in(folder, small_spec(**fields)).run.path


def test_the_graph_calls_what_a_policy_overrides(tmp_path, cli):
    run = chooser(tmp_path, policy="exporting.Biased")
    assert cli("export", run, "-o", "policy.onnx")[0] == 0
    own, seen = canter.load(run)._policy, np.random.default_rng(0).uniform(-9, 9, (2000, 3)).astype(np.float32)
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": seen})
    np.testing.assert_array_equal(actions, own.predict(seen, deterministic=True)[0])
    own.__class__ = own.__class__.__base__
    assert (actions != own.predict(seen, deterministic=True)[0]).any()


@pytest.mark.parametrize(("name", "message"), [("Branching", "branches on a tensor's"), ("OwnPredict", "predict()")])
def test_an_override_that_no_graph_can_hold_is_refused(name, message, tmp_path, cli):
    status, _, err = cli("export", chooser(tmp_path, policy=f"exporting.{name}"), "-o", "policy.onnx")
    assert (status, err.count("\n"), (tmp_path / "policy.onnx").exists()) == (2, 1, False)
    assert message in err


def test_a_graph_that_is_seldom_wrong_is_not_written(tmp_path, cli, monkeypatch):
    def seldom_wrong(self, step, observation):
        is_wrong = (observation[:, 0] > 0.5) & (observation[:, 0] < 0.515)  # for under 1 in 200
        return (forward(self, step, observation) + is_wrong.long()) % 3

    forward = policy.PolicyGraph.forward
    monkeypatch.setattr(policy.PolicyGraph, "forward", seldom_wrong)
    assert "differ from the agent's" in cli("export", chooser(tmp_path))[2]


def test_a_tie_that_rounding_decides_is_no_difference(tmp_path, cli, monkeypatch):
    def tied(checkpoint):
        built = policy_of(checkpoint)
        torch.nn.init.zeros_(built.action_net.weight)
        built.action_net.bias.data = torch.tensor([0, next(nudges), -1.0])
        return built

    policy_of, nudges = check.policy_of, iter([2e-7, -2e-7])
    for module in ("graph", "check"):
        monkeypatch.setattr(f"canter.agent.export.{module}.policy_of", tied)
    monkeypatch.setattr(check, "DECISIONS", 3)
    monkeypatch.setattr(check, "PER_EPISODE", 3)
    assert "Left aside: 3 that rounding decides" in cli("export", chooser(tmp_path))[1]

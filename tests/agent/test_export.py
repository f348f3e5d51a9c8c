import json

import numpy as np
import onnxruntime
import pytest
from harness import small_spec, train_in

import canter
from canter.agent import onnx_graph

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
    "a2c, RL Zoo's order": {
        "algo": "a2c",
        "normalize": True,
        "frame_stack": 3,
        "layer_order": ["normalize", "frame_stack"],
    },
}
SLOW_CASES = {
    **{algo: {"algo": algo} for algo in ("ars", "crossq", "ddpg", "tqc", "trpo")},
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
def test_the_file_plays_the_env_as_the_agent_does(case, tmp_path, cli):
    run = train_in(tmp_path, small_spec(**{"policy": None} | (CASES | SLOW_CASES)[case], n_timesteps=64)).run
    status, _, err = cli("export", run.path, "-o", "policy.onnx")
    assert status == 0, err
    session, agent = onnxruntime.InferenceSession("policy.onnx"), canter.load(run.path)
    types = {
        "tensor(float)": np.float32,
        "tensor(uint8)": np.uint8,
        "tensor(int8)": np.int8,
        "tensor(int64)": np.int64,
        "tensor(bool)": bool,
    }
    feed = {each.name: np.zeros([3, *each.shape[1:]], types[each.type]) for each in session.get_inputs()}
    env = agent.make_env()
    observation, done = env.reset(seed=0)[0], False
    while not done:
        for name, part in (observation if isinstance(observation, dict) else {"observation": observation}).items():
            feed[name][:] = part
        if "action_masks" in feed:
            feed["action_masks"][:] = env.unwrapped.action_masks()
        actions, *state = session.run(None, feed)
        feed |= {
            output.name.removeprefix("next_"): value
            for output, value in zip(session.get_outputs()[1:], state, strict=True)
        }
        expected = agent.act(observation)
        np.testing.assert_allclose(actions, [expected] * 3, atol=1e-5)
        observation, _, *endings, _ = env.step(expected)
        done = any(endings)


def test_a_plain_policy_has_one_input_and_its_wrappers_are_named(tmp_path, cli):
    run = train_in(tmp_path, small_spec(env_wrapper={"rl_zoo3.wrappers.HistoryWrapper": {"horizon": 2}})).run
    assert "apply it to your env: rl_zoo3.wrappers.HistoryWrapper(horizon=2)" in cli("export", run.path)[1]
    session = onnxruntime.InferenceSession(run.path / "best_model.onnx")
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("observation", ["batch", 6])]
    assert [each.name for each in session.get_outputs()] == ["action"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["canter"])["format_version"] == 1


def test_a_graph_that_differs_is_not_written(finished_run, cli, tmp_path, monkeypatch):
    normalize = onnx_graph._normalize
    monkeypatch.setattr(onnx_graph, "_normalize", lambda *args: normalize(*args) + 0.01)
    status, _, err = cli("export", finished_run.path, "-o", "policy.onnx")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "differ from the agent's" in err


def test_a_vec_env_wrapper_is_part_of_the_agent_but_not_of_a_graph(tmp_path, cli):
    spec = small_spec(n_timesteps=10)
    plain = train_in(tmp_path, spec).run
    halved = train_in(tmp_path, small_spec(n_timesteps=10, vec_env_wrapper="toys.HalveActions")).run
    assert canter.load(halved.path).act(np.ones(2)) == canter.load(plain.path).act(np.ones(2)) / 2
    assert "HalveActions cannot be put into an ONNX graph" in cli("export", halved.path)[2]

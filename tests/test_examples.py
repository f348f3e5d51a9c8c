"""Runs each program of examples/ as it is written, in an empty folder."""

import os
import re

import gymnasium as gym
import nbformat
import pytest
import torch
from fork_server import Servers
from harness import ROOT, python
from nbclient import NotebookClient
from urdfs import A1, LAIKAGO, edited_aida

import canter

EXAMPLES = ROOT / "examples"
pytestmark = pytest.mark.early


def run_example(name, folder):
    """Returns what it printed, and the one run that it trained."""
    output = python(EXAMPLES / name, cwd=folder, server=Servers.with_canter).stdout
    assert [path.name for path in folder.iterdir()] == ["logs"]
    (run,) = folder.glob("logs/*/*")
    return output, canter.Run(run)


def mean_return(output, player):
    return float(re.search(rf"{player}: .*?return (\S+)", output)[1])


def test_each_example_is_listed_and_tested():
    names = {path.name for path in [*EXAMPLES.glob("*.py"), *EXAMPLES.glob("*.ipynb")]}
    assert (
        set(re.findall(r"(?m)^(?:\| )?\[.*?\]\((.*?\.(?:py|ipynb))\)", (EXAMPLES / "README.md").read_text())) == names
    )
    assert {name for name in names if f"test_{name.partition('.')[0]}" not in globals()} == set()


def test_own_env(tmp_path):
    output, run = run_example("own_env.py", tmp_path)
    assert mean_return(output, "Random actions") < 0 < 0.6 < mean_return(output, "The agent")
    assert len(list(run.path.glob("videos/*.gif"))) == 1


def test_own_vector_env(tmp_path):
    output, _ = run_example("own_vector_env.py", tmp_path)
    assert mean_return(output, "Random actions") < -20 < -5 < mean_return(output, "The agent")


def test_own_network(tmp_path):
    output, _ = run_example("own_network.py", tmp_path)
    assert "Linear(in_features=8, out_features=8" in output
    assert mean_return(output, "The agent") > 100  # random actions earn about 22


def test_own_callback(tmp_path):
    output, run = run_example("own_callback.py", tmp_path)
    start, end = map(float, re.search(r"(\d+) at the start, and (\S+) at the end", output).groups())
    assert end < start / 2
    assert len(run.metrics["cartpole/falls_per_1000_steps"].values) > 10


def test_own_algorithm(tmp_path):
    output, _ = run_example("own_algorithm.py", tmp_path)
    assert "huber_delta: 0.5" in output
    assert mean_return(output, "The agent") == 1


def test_notebook(tmp_path):
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}})
    client.execute(env=os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")})
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert {"image/png", "image/gif"} <= {kind for output in outputs for kind in output.get("data", {})}
    assert any("{'learning_rate': " in output.get("data", {}).get("text/plain", "") for output in outputs)
    printed = "".join(output.get("text", "") for output in outputs)
    assert int(re.search(r"Mean of 100\b.*success (\d+)%", printed)[1]) > 80  # random actions catch one in nine


def test_drive_onnx_robot(tmp_path):
    """Its actor is set by hand, to lower the trunk when told to go forward. So the example must place that input."""
    plain = {"layer_norm": False, "scale_features": False, "normalize": False}  # the weights below assume it
    options = {"eval_episodes": 0, "env_kwargs": {"urdf": A1}, "log_folder": tmp_path}
    run = canter.train("td3", "QuadrupedBullet-v0", 8, hyperparams=plain, **options)
    agent = run.load("final")
    first, second, last = (layer for layer in agent._policy.actor.mu if isinstance(layer, torch.nn.Linear))
    with torch.no_grad():
        for weights in agent._policy.actor.parameters():
            weights.zero_()
        first.weight[0, 6] = second.weight[0, 0] = 1
        last.weight[:, 0] = torch.tensor([0, 0.5, -0.6] * 4)
    canter.export(agent, tmp_path / "policy.onnx")
    output = python(EXAMPLES / "drive_onnx_robot.py", tmp_path / "policy.onnx", A1).stdout
    env = gym.make("QuadrupedBullet-v0", urdf=A1, randomize=False, command=(0.6, 0, 0)).unwrapped
    observation, _ = env.reset(seed=0)
    for _ in range(100):
        observation, *_ = env.step(agent.act(observation))
    assert float(re.search(r"is (\S+) m high", output)[1]) == pytest.approx(env.state.height, abs=0.015)
    assert env.state.height < env.setup.height - 0.05  # far more than it sags
    refused = python(EXAMPLES / "drive_onnx_robot.py", tmp_path / "policy.onnx", LAIKAGO, check=False)
    assert "The policy is for the robot 'a1_description'" in refused.stderr


@pytest.mark.parametrize("is_turned", [False, True])
def test_drive_onnx_robot_stands_aida_up_in_any_root_frame(is_turned, tmp_path):
    with edited_aida(path := tmp_path / "turned.urdf") as robot:
        robot.add('<link name="base"/>')
        robot.add(
            '<joint name="a" type="fixed"><parent link="base"/><child link="trunk"/><origin rpy="1.5708 0 0"/></joint>'
        )
    options = {"eval_episodes": 0, "env_kwargs": {"urdf": path} if is_turned else {}, "log_folder": tmp_path}
    agent = canter.train("td3", "QuadrupedBullet-v0", 8, n_envs=1, engine="sb3", **options).load("final")
    with torch.no_grad():
        for weights in agent._policy.actor.parameters():
            weights.zero_()
    canter.export(agent, tmp_path / "policy.onnx")
    output = python(EXAMPLES / "drive_onnx_robot.py", tmp_path / "policy.onnx", *[path] * is_turned).stdout
    assert float(re.search(r"is (\S+) m high", output)[1]) == pytest.approx(0.49, abs=0.02)

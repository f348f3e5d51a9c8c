"""Functions as arguments: where text becomes one, and which ones a run may name."""

import functools
import json
import math
import os
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import recipes
import torch
from harness import python

import canter
from canter import CanterError
from canter.config.names import find_callable
from canter.config.own_code import own_code
from canter.config.request import Request
from canter.config.settings_data import Exact
from canter.config.typed_values import from_data, to_data
from canter.vec_env.single import make_env

TINY = {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "eval_episodes": 1, "verbose": 0, "seed": 0, "engine": "sb3"}


def spec_with(settings):
    request = Request("ppo", "toys:Pick-v0")
    request.override("the test", settings)
    return request.spec(0)


def received(**kwargs):
    env = make_env(spec_with({"env_wrapper": {"recipes.Keeps": kwargs}}))
    return env.get_wrapper_attr("arguments")


def test_a_path_is_a_function_only_where_the_parameter_takes_one():
    names = ("declared", "by_default", "either", "label", "unknown")
    got = received(**dict.fromkeys(names, "recipes.falling"), several=["recipes:triple", "np.tanh"])
    assert [got[name] for name in names] == [recipes.falling] * 2 + ["recipes.falling"] * 3
    assert got["several"] == [recipes.triple, np.tanh]
    assert received(unknown={"$name": "recipes.triple"})["unknown"] is recipes.triple
    assert received(schedule="lin_4_to_2")["schedule"](0.5) == 3


def test_arithmetic_is_computed_only_for_a_number():
    got = received(level="2*3", label="2*3", unknown="1/4")
    assert [got["level"], got["label"], got["unknown"]] == [6, "2*3", "1/4"]
    assert received(level="1-2")["level"] == "1-2"


@pytest.mark.parametrize("wrapper", ["gymnasium.wrappers.TransformReward", "recipes.Transformed"])
@pytest.mark.parametrize(
    "function", ["recipes.triple", recipes.triple, lambda reward: 3 * reward, functools.partial(np.multiply, 3)]
)
def test_a_wrapper_calls_its_function(wrapper, function):
    env = make_env(spec_with(Exact(env_wrapper={wrapper: {"func": function}})))
    assert env.step(env.reset()[0].argmax())[1] == 3


@pytest.mark.parametrize(
    "function", [recipes.triple, np.tanh, np.clip, math.tanh, abs, torch.tanh, torch.nn.functional.gelu]
)
def test_a_function_that_can_be_imported_is_stored_as_its_path(function):
    data = json.loads(json.dumps(to_data(function)))
    assert not data["$name"].startswith("object:")
    assert from_data(data) is function


def test_a_function_that_a_run_may_not_name_still_arrives_from_python():
    assert (data := to_data(os.getcwd))["$name"].startswith("object:getcwd#")
    assert from_data(data) is os.getcwd


def test_a_space_is_stored_as_data():
    space = gym.spaces.Dict({"a": gym.spaces.Box(-1, np.array([1, 2])), "b": gym.spaces.Discrete(3, start=1)})
    assert from_data(json.loads(json.dumps(to_data(space)))) == space


@pytest.mark.parametrize(
    "name",
    [
        *("os.system", "builtins.eval", "builtins.exec", "builtins.open", "builtins.getattr", "pickle.loads"),
        *("subprocess.run", "subprocess.Popen", "importlib.import_module", "yaml.unsafe_load", "gymnasium.make"),
        *("torch.load", "th.save", "torch.hub.load", "torch.jit.load", "torch.from_file", "torch.compile"),
        *("numpy.load", "np.fromfile", "numpy.memmap", "numpy.lib.npyio.NpzFile", "jax.numpy.load"),
        *("torch.nn.functional.torch.load", "torch.nn.functional.handle_torch_function", "stable_baselines3.PPO.load"),
        *("recipes.np.load", "recipes.Path", "recipes:Roomy.load", "recipes:triple.__globals__.get"),
        *("canter.load", "canter.cli.main", "object:lambda#0123456789abcdef"),
    ],
)
def test_a_run_cannot_have_other_code_called(name):
    for kwargs in ({"declared": name}, {"several": [name]}, {"declared": {"$exact": {"$name": name}}}):
        with pytest.raises(CanterError, match=r"cannot call|standard library|does not have it"):
            received(**kwargs)


def test_what_a_script_has_imported_is_not_its_own(monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "run", os.system, raising=False)
    with pytest.raises(CanterError, match="cannot call"):
        find_callable("__main__:run")


def test_a_strangers_run_calls_nothing_of_its_choice(cli):
    wrapper = {"gymnasium.wrappers.TransformReward": {"func": "recipes.triple"}}
    run = canter.train("ppo", "toys:Pick-v0", 4, env_wrapper=wrapper, learning_rate=recipes.falling, **TINY).path
    (run / "planted.py").write_text("open('ran', 'w')\ndef triple(x): return x\nfalling = triple")
    record = (run / "run.json").read_text()
    for old, new, message in [
        ("recipes.triple", "os.system", "cannot call os.system"),
        ("recipes.falling", "builtins.eval", "cannot call builtins.eval"),
        ("recipes.triple", "planted.triple", "code in its own folder"),
        ("recipes.falling", "planted.falling", "code in its own folder"),
    ]:
        (run / "run.json").write_text(record.replace(old, new))
        status, _, error = cli("train", "--resume", run, "-n", 8)
        assert (status, message in error) == (2, True)
    assert not Path("ran").exists()


def test_a_functions_module_counts_as_the_users_code():
    for settings in ({"learning_rate": "recipes.falling"}, {"learning_rate": recipes.falling}):
        assert "recipes" in own_code([spec_with(settings)]).digests
    wrapper = {"gymnasium.wrappers.TransformReward": {"func": "recipes.triple"}}
    assert "recipes" in own_code([spec_with({"env_wrapper": wrapper})]).digests
    assert "recipes" not in own_code([spec_with({"learning_rate": "cos_0.1"})]).digests


def test_a_network_takes_functions(cli):
    extractor = {"features_extractor_class": "recipes.Squashing", "features_extractor_kwargs": {"squash": "th.tanh"}}
    kwargs = {"activation_fn": "recipes.leaky", "net_arch": [4], **extractor}
    run = canter.train("ppo", "toys:Pick-v0", 4, policy_kwargs=kwargs, **TINY)
    policy = run.load().policy
    assert policy.features_extractor.squash is torch.tanh
    assert policy.mlp_extractor.policy_net[1].negative_slope == 0.25


def test_a_zoo_config_imports_its_names_without_rl_zoo(tmp_path):
    (tmp_path / "zoo.py").write_text(
        "from rl_zoo3 import linear_schedule\n"
        "from rl_zoo3.utils import SimpleLinearSchedule\n"
        "from rl_zoo3.wrappers import FrameSkip\n"
        "hyperparams = {'default': dict(n_timesteps=2**3, learning_rate=linear_schedule(1e-3),\n"
        "    clip_range=SimpleLinearSchedule('0.2'), env_wrapper=FrameSkip)}\n"
    )
    script = """
import sys, importlib.machinery as machinery, pathlib
find = machinery.PathFinder.find_spec
machinery.PathFinder.find_spec = lambda name, *rest: None if name == "rl_zoo3" else find(name, *rest)
from canter.config.request import Request
spec = Request("ppo", "CartPole-v1", pathlib.Path("zoo.py")).spec(0)
print(spec.hyperparams, spec.env_wrapper[0].path, [name for name in sys.modules if "rl_zoo3" in name])
"""
    printed = python("-c", script, cwd=tmp_path).stdout
    assert printed == "{'learning_rate': 'lin_0.001', 'clip_range': 'lin_0.2'} canter.wrappers.actions.FrameSkip []\n"

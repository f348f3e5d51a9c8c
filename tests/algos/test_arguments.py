import copy
import functools
import importlib.util
import inspect
import re

import gymnasium as gym
import pytest
import torch
from harness import small_spec, zoo_package
from stable_baselines3.common.utils import LinearSchedule

from canter import CanterError
from canter.algos.arguments import constructor_arguments
from canter.algos.registry import ALGOS
from canter.config.classes import find_class
from canter.config.presets import PRESETS, preset_algos
from canter.config.request import Request
from canter.config.yaml_file import read_yaml
from canter.hub.zoo_files import ZOO_ALGOS


def test_plain_data_becomes_what_sb3_expects():
    given = {"learning_rate": "lin_1e-3", "buffer_size": 1e5, "train_freq": [1, "episode"], "tau": "0.5"}
    given["policy_kwargs"] = {"activation_fn": "nn.ELU", "optimizer_class": "th.optim.SGD", "net_arch": [64.0]}
    arguments = constructor_arguments(small_spec(given))
    assert type(arguments["learning_rate"]) is LinearSchedule
    assert [arguments["learning_rate"](left) for left in (1, 0.25, -0.1)] == pytest.approx([1e-3, 2.5e-4, 0])
    assert repr([arguments[name] for name in ("buffer_size", "train_freq", "tau")]) == "[100000, (1, 'episode'), 0.5]"
    assert arguments["policy_kwargs"] == {
        "activation_fn": torch.nn.ELU,
        "optimizer_class": torch.optim.SGD,
        "net_arch": [64],
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"learning_rat": 1}, "td3 has no setting 'learning_rat'. Did you mean 'learning_rate'?"),
        ({"n_env": 1}, "Did you mean 'n_envs'"),
        ({"learning_rate": "exp_0.1"}, "'exp_0.1' is not a schedule"),
        ({"learning_rate": -1}, "learning_rate: .*0"),
        ({"gamma": 99}, "gamma: .*1"),
        ({"batch_size": 0}, "batch_size: .*greater than 0"),
        ({"train_freq": [1, "epoch"]}, "train_freq"),
        ({"seed": 1}, "Use --seed"),
        ({"policy_kwargs": {"net_ach": [1]}}, "Did you mean 'net_arch'"),
        ({"policy_kwargs": {"activation_fn": "nn.Relu"}}, "Did you mean 'ReLU'"),
        ({"policy_kwargs": {"activation_fn": "os.getcwd"}}, "not a subclass of"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(CanterError, match=message):
        constructor_arguments(small_spec(given))


def test_every_algorithm_has_presets():
    assert preset_algos() == sorted(ALGOS)


@pytest.mark.parametrize("algo", ALGOS)
def test_every_preset_fits_its_algorithm(algo):
    entries = read_yaml(PRESETS / f"{algo}.yml")
    assert "default" in entries
    for env, entry in entries.items():
        if not env.startswith("MiniGrid-") or importlib.util.find_spec("minigrid"):
            check_entry(algo, env.removesuffix("+vae"), entry)


@pytest.mark.parametrize("algo", ALGOS)
def test_every_preset_names_its_source(algo):
    headings = [line for line in (PRESETS / f"{algo}.yml").read_text().splitlines() if line[:1].isalpha()]
    assert len(headings) == len(read_yaml(PRESETS / f"{algo}.yml"))
    assert [line for line in headings if not re.search(r"  # (un)?measured\b", line)] == []


@pytest.mark.parametrize("algo", sorted(ZOO_ALGOS))
def test_every_entry_of_rl_zoos_files_is_read(algo):
    entries = read_yaml(zoo_package() / "hyperparams" / f"{algo}.yml")
    refused = {}
    for env, entry in entries.items():
        try:
            check_entry(algo, env.removesuffix("+vae"), entry)
        except CanterError as error:
            refused[env] = str(error)
    assert len(entries) > 5
    assert {env: why for env, why in refused.items() if not re.search("no module '(ae|minigrid).wrapper", why)} == {}


@functools.cache
def blank_request(algo):
    request = Request(algo, "toys:Aim-v0")
    request._settings.clear()
    return request


def check_entry(algo, env, entry):
    """On a stand-in env, since most families are not installed."""
    request = copy.deepcopy(blank_request(algo))
    request.override(env, entry)
    spec = request.spec()
    constructor_arguments(spec.model_copy(update={"policy": spec.policy or ALGOS[algo].policy_for("Mlp")}))
    for call in spec.env_wrapper:
        inspect.signature(find_class("env_wrapper", call.path, gym.Wrapper)).bind(None, **call.kwargs)
